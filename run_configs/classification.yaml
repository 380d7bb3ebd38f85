# One text and a class a row. For NSMC, set text: document and label: label, and leave label_names out.
name: classification
input:
  splits:
    train: sample/reviews.tsv
    validation: 0.2         # a share of train, chosen by a hash of the text
  text: review
  label: sentiment
  label_names: [negative, positive]   # in id order
  keep: [id]
clean:
  deduplicate: true
tokenizer:
  kind: morph
sequence:
  max_length: 32
output:
  path: ../datasets
  shuffle_seed: 1
