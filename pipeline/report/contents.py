"""What the dataset card and the Croissant record both say of a version."""

import pyarrow as pa

from malmoi.transforms.batches.columns import shard_columns

from ..versions import Manifest


def loadable_splits(manifest: Manifest) -> dict[str, str]:
    """Each split's Parquet shards, as a pattern. `datasets` fails on a split with no rows."""
    splits = [split for split, counts in manifest.splits.items() if counts.rows and manifest.shards(split)]
    return {split: f"parquet/{split}-*.parquet" for split in splits}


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
    return next(
        (each.meaning for each in shard_columns(manifest.settings.chosen_task.columns) if each.name == name), ""
    )


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
