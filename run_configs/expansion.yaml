# Korean tokens for an English model's tokenizer, and packed rows to go on pretraining it with.
name: expansion
task: causal_lm
input:
  paths: sample/wiki
  document_separator: '^</?doc'
tokenizer:
  kind: pretrained
  source: HuggingFaceTB/SmolLM2-135M-Instruct
vocabulary:
  expand: 200               # 8000 or so for a real corpus
sequence:
  max_length: 128           # your model's
  overflow: pack
output:
  path: ../datasets
