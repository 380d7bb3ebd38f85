"""`malmoi init`: suggesting a commented config for some input files, and showing what it will read."""
