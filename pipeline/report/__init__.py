"""The files that describe a version to people and catalogues: the report, the dataset card and the Croissant record."""
