"""Stored versions: their manifests, and publishing, checking, comparing, tagging and pruning them."""
