# Sentence pairs with a score, for regression. KorSTS has these very columns.
name: sts
input:
  paths: sample/sts.tsv
  text: sentence1
  text_pair: sentence2
  label: score
  label_type: float
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 128
output:
  path: ../datasets
