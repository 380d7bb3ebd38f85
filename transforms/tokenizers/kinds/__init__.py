"""One module or folder for each kind of tokenizer. `registry` lists them."""
