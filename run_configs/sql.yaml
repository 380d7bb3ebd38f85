# The rows of a query. The last day is the test set, and each class gives a fifth of the rest to validation.
name: sql
input:
  sql:
    url: sqlite:///sample/reviews.db    # or postgresql://user@host/database
    query: SELECT id, review, sentiment, day FROM reviews ORDER BY id
  text: review
  label: sentiment
  splits:
    test: {where: "day >= '2026-03-06'"}
    validation: {share: 0.2, stratify: sentiment}
sequence:
  max_length: 32
output:
  path: ../datasets
