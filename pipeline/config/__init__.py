"""The config: its model, and loading it from YAML files and overrides."""
