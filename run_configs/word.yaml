# Words, split at white space, numbered and padded as Keras does by default.
name: word
input:
  paths: sample/*.txt
clean:
  lowercase: true
  strip_punctuation: true
tokenizer:
  kind: word
vocabulary:
  oov: drop                 # words from 1, and unknown ones are left out
sequence:
  max_length: longest       # or a number, or a percentile such as p99
  padding: pre
  truncating: pre
output:
  path: ../datasets
