"""Label cells: checked as they are read, given a type once all are known, and then turned into numbers."""
