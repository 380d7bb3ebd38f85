"""`kind: pretrained`: an existing tokenizer, from the Hugging Face hub or from files."""
