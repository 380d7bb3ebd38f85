# The usual recipe for Korean reviews. Okt needs Java.
# For NSMC, set text: document and label: label.
name: nsmc
input:
  paths: sample/reviews.tsv
  format: tsv
  text: review
  label: sentiment
clean:
  replace: [['[^ㄱ-ㅎㅏ-ㅣ가-힣 ]', '']]
  deduplicate: true
  stopwords: [의, 가, 이, 은, 는, 들, 을, 를, 과, 와, 도, 에, 으로, 하다]
  min_tokens: 1
tokenizer:
  kind: morph
  analyzer: okt
  stem: true
vocabulary:
  max_size: null
  min_frequency: 3
sequence:
  max_length: 30
  padding: pre
  truncating: pre
output:
  path: ../datasets
