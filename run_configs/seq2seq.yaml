# Korean morphemes to English words, each with a vocabulary of its own. Without `target` they share one.
name: seq2seq
input:
  paths: sample/translation.tsv
  text: korean
  target: english
tokenizer:
  kind: morph
sequence:
  max_length: 16
target:
  max_length: 12
  clean: {lowercase: true, strip_punctuation: true}
  tokenizer: {kind: word}
output:
  path: ../datasets
