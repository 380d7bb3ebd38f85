# A query, a passage that answers it and one that does not, for an embedding model.
name: retrieval
input:
  paths: sample/passages.jsonl
  text: query
  positive: positive
  negative: negatives       # a list gives a row for each
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 32
positive:
  max_length: 64
negative:
  max_length: 64
output:
  path: ../datasets
  text: true                # for sentence-transformers, which tokenizes by itself
