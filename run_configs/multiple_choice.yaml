# Questions with their choices, for AutoModelForMultipleChoice.
name: multiple_choice
input:
  paths: sample/exam.csv
  text: question
  choices: [A, B, C, D]     # or one column that holds a list
  label: answer             # an index from 0, a letter, or a choice's text
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 48
output:
  path: ../datasets
