"""`output.append`: keeping the shards of the latest version, and building only what is new."""
