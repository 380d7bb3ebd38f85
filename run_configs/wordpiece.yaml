# Train a WordPiece vocabulary on the corpus. The output folder loads as a Hugging Face tokenizer.
name: wordpiece
input:
  paths: sample/*.txt
tokenizer:
  kind: wordpiece
vocabulary:
  max_size: 800             # about 32000 for a real corpus
  min_frequency: 2
sequence:
  max_length: 48
output:
  path: ../datasets
