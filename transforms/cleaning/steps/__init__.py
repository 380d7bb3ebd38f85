"""The cleaning steps. `cleaner.py` lists them in their order."""
