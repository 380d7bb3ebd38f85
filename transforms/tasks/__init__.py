"""Tasks: what is read for each kind of model, and how it becomes rows."""
