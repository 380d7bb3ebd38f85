"""`kind: wordpiece`: subword pieces learnt from the corpus, as BERT's are."""
