"""`task: chat`: conversations in a tokenizer's template, with loss on the assistant's turns."""
