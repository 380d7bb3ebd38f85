# Whole documents, joined by [SEP] and cut into full rows. No token is lost.
name: language_modelling
task: causal_lm             # without it the rows have no labels, as a masked-LM collator takes them
input:
  paths: sample/*.txt
  document_separator: '^\s*$'   # blank lines; for WikiExtractor's output, '^</?doc'
tokenizer:
  kind: wordpiece
vocabulary:
  max_size: 800             # about 32000 for a real corpus
sequence:
  max_length: 64
  overflow: pack
output:
  path: ../datasets
  shuffle_seed: 1
