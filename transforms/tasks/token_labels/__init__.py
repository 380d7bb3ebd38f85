"""`task: token_labels`: a tag for each token, from tags by word or from spans of characters."""
