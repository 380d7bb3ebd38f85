"""One module or folder for each kind of tokenizer. `tokenizer.py` lists them."""
