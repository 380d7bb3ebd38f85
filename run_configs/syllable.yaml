# One token a character: 도서관 -> 도 서 관
name: syllable
input:
  paths: sample/korean.txt
tokenizer:
  kind: syllable
sequence:
  max_length: 64
output:
  path: ../datasets
