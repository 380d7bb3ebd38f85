# Hangul syllables taken apart into their letters: 말 -> ㅁ ㅏ ㄹ
name: jaso
input:
  paths: sample/korean.txt
tokenizer:
  kind: jaso
sequence:
  max_length: 128
output:
  path: ../datasets
  one_hot: true             # affordable with so few ids
