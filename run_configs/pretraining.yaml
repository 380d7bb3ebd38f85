# From WikiExtractor's output to packed rows, with a tokenizer that is trained on the way.
name: pretraining
task: causal_lm
input:
  paths: sample/wiki        # the folder that holds AA/wiki_00 and so on
  document_separator: '^</?doc'
clean:
  strip_html: true
  mask: [rrn, phone, email, card]
  min_chars: 100
  min_hangul_rate: 0.3
  quality: ko
  near_duplicates: 0.8
tokenizer:
  kind: bpe
vocabulary:
  max_size: 600             # 32000 or more for a real corpus
sequence:
  max_length: 128           # your model's
  overflow: pack
  add_special_tokens: false # each document only ends in [SEP]
output:
  path: ../datasets
  shuffle_seed: 1
