# Any number of classes for a text. For columns of 0 and 1, list them in `label`.
name: several_labels
input:
  paths: sample/emotions.tsv
  text: comment
  label: emotions
  label_type: multi
tokenizer:
  kind: morph
sequence:
  max_length: 16
output:
  path: ../datasets
