# The ids of an existing model. Its tokenizer is downloaded from the Hugging Face hub.
name: pretrained
input:
  paths: sample/*.txt
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased   # or a tokenizer.json, vocab.txt or folder
sequence:
  max_length: 48
output:
  path: ../datasets
