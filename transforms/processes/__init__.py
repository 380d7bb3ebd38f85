"""Child processes for the work that cannot share one with Beam's threads: analyzers, and users' functions."""
