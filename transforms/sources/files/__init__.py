"""Finding the input's files, opening them, and cutting them into ranges."""
