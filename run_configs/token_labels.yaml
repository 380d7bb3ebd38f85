# A tag for each word, as for named entities. For KLUE-NER, add format: conll and join: "".
name: token_labels
input:
  paths: sample/entities.conll
  token_labels: tags
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 32
output:
  path: ../datasets
