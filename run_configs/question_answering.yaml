# Extractive question answering, from SQuAD 1.1 or 2.0, KorQuAD 1.0 or KLUE-MRC.
name: question_answering
input:
  paths: sample/questions.json
  format: squad             # question and context as a pair, in windows, with the answer's positions
  keep: [context, answers]  # what evaluation needs; leave out for training
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 384
  stride: 128               # tokens that neighbouring windows share
output:
  path: ../datasets
