"""What the dataset card and the Croissant record both say of a version."""

from ..versions import Manifest


def summary(manifest: Manifest) -> str:
    return (
        f"Token ids made by malmoi with a {manifest.settings.tokenizer.kind} tokenizer. "
        f"The vocabulary has {manifest.vocabulary_size:,} ids"
        + (f", and a row has at most {manifest.max_length:,}." if manifest.max_length else ".")
    )


def meaning(manifest: Manifest, name: str) -> str:
    """What a column holds."""
    if name in manifest.settings.input.keep:
        return "Copied from the input"
    return next((each.meaning for each in manifest.settings.chosen_task.shard_columns if each.name == name), "")
