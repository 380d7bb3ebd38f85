# Sentence pairs with a class: [CLS] premise [SEP] hypothesis [SEP]
# For KorNLI, the columns are sentence1, sentence2 and gold_label.
name: nli
input:
  splits:
    train: sample/nli_train.tsv
    validation: sample/nli_validation.tsv
  text: premise
  text_pair: hypothesis
  label: label
  label_names: [entailment, neutral, contradiction]
tokenizer:
  kind: pretrained
  source: google-bert/bert-base-multilingual-cased
sequence:
  max_length: 128
  pair_truncation: longest_first
output:
  path: ../datasets
  shuffle_seed: 1
