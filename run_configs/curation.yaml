# Cleaned text for another tool, and all that was left out. Nothing is tokenized.
name: curation
input:
  paths: sample/wiki
  document_separator: '^</?doc'
clean:
  strip_html: true
  mask: [rrn, phone, email, card]
  min_chars: 100
  quality: ko
  near_duplicates: 0.8
output:
  path: ../datasets
  formats: [jsonl]
  filtered: true
