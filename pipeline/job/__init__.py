"""The job that builds a version. `run` lists its stages, and each has a module here."""
