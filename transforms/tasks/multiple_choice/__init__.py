"""`task: multiple_choice`: a text, its choices, and which of them is right."""
