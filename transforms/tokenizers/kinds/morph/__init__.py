"""`kind: morph`: Korean morphemes, as an analyzer finds them."""
