# Korean morphemes: 도서관은 -> 도서관/NNG 은/JX
name: morph
input:
  paths: sample/korean.txt
tokenizer:
  kind: morph
  analyzer: mecab           # okt, komoran, kkma and hannanum need Java
  pos_tags: true
sequence:
  max_length: 32
output:
  path: ../datasets
  tokens: true              # the tokens beside their ids
