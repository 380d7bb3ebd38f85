"""Reading a dataset version."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.core.arrays import Array, innermost, to_numpy
from malmoi.transforms.core.columns import ATTENTION_MASK, DOCUMENT_IDS, TARGET
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.padding import pad_to_longest
from malmoi.transforms.settings import CODE_FOLDER
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..printable import printable
from ..versions.folder import locate
from ..versions.manifest import VOCABULARY, DamagedError, Manifest
from .encoder import Encoder
from .loading import Shards, feature_spec, load_batches

if TYPE_CHECKING:
    from os import PathLike

    from malmoi.transforms.functions.function import Function

_BATCH_FORMATS = ("arrow", "numpy")


class Dataset:
    """One version. It needs only its own folder, wherever that is now, and any shards that it shares in a store."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.manifest = Manifest.read(path, checks_config=False)

    def __repr__(self) -> str:
        return printable(f"Dataset {self.manifest.describe()}")

    @classmethod
    def open(cls, dataset: "str | PathLike[str]") -> "Dataset":
        """Open a version's folder, or `<output.path>/<name>` with an optional `@version` or `@tag`."""
        return cls(locate(str(dataset)))

    @property
    def splits(self) -> list[str]:
        return list(self.manifest.splits)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """`tokens` and `counts`, both by id."""
        return Vocabulary.from_parquet(self._read_checked(VOCABULARY))

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        """The vocabulary of `text`, and of each feature: its own, or else the shared one."""
        return self.manifest.preprocessor.vocabularies(
            lambda folder: (
                Vocabulary.from_parquet(self._read_checked(folder + VOCABULARY)) if folder else self.vocabulary
            )
        )

    @property
    def target_vocabulary(self) -> Vocabulary:
        """The vocabulary of `labels` for sequence to sequence."""
        return self.vocabularies.get(TARGET.name, self.vocabulary)

    def missing_value(self, column: str = "labels") -> int:
        """The number that NumPy batches and `feature_spec` give a missing integer: -1, unless that is a real one."""
        return self.manifest.missing_values.get(column, -1)

    def encoder(self, trust_code: bool = False) -> Encoder:
        """An encoder that gives new text the ids and rows of this version.

        `trust_code` allows it to run the user's functions that are stored in the version.
        """
        if not self.manifest.vocabulary_size:
            raise UserError(f"{self.path} holds cleaned text and no ids, so it has no encoder")
        preprocessor = self.manifest.preprocessor
        if any(file.path.startswith(f"{CODE_FOLDER}/") for file in self.manifest.files):
            from malmoi.transforms.functions.function import functions_of, with_stored_code

            preprocessor = with_stored_code(
                preprocessor, self.stored_code(functions_of(preprocessor.encoder), trust_code)
            )
        names, columns = self.manifest.label_names or [], self.manifest.row_columns
        return Encoder(preprocessor.reading_from(self.path), self.vocabularies, names, columns)

    def stored_code(self, needed_by: Sequence["Function"], trust_code: bool) -> dict[str, bytes]:
        """The files of the user's functions, by their paths. If any function is to be run, the user must trust them."""
        if needed_by and not trust_code:
            raise UserError(
                f"this would run the code in {storage.join(self.path, CODE_FOLDER)}, of the functions "
                f"{', '.join(each.name for each in needed_by)}; if you trust it, pass trust_code=True, or "
                "--trust-code to the command"
            )
        paths = [file.path for file in self.manifest.files if file.path.startswith(f"{CODE_FOLDER}/")]
        return {path: self._read_checked(path) for path in paths}

    def files(self, split: str = "train", format: str = "parquet") -> list[str]:
        """A split's shards, in order."""
        if split not in self.splits:
            raise UserError(f"{self.path} has no split {split}; it has {', '.join(self.splits)}")
        if format not in self.manifest.config["output"]["formats"]:
            raise UserError(f"{self.path} has no {format} shards; build it with {format} in output.formats")
        return [self.manifest.locate(self.path, shard.path) for shard in self.manifest.shards(split, format)]

    def table(self, split: str = "train", columns: Sequence[str] | None = None) -> pa.Table:
        """A whole split, in memory."""
        shards = self._shards(split, columns)
        return pa.Table.from_batches(shards.read(0, shards.rows), shards.schema)

    def batches(
        self,
        split: str = "train",
        batch_size: int = 256,
        *,
        format: Literal["arrow", "numpy"] = "arrow",
        columns: Sequence[str] | None = None,
        rank: int = 0,
        world_size: int = 1,
        shuffle_seed: int | None = None,
        epoch: int = 0,
        skip: int = 0,
        pad: bool = False,
    ) -> Iterator[Any]:
        """Record batches, or dicts of arrays: in order, or with `shuffle_seed` in a new order for each `epoch`.

        Each rank gets its own rows, in the same number of batches. `skip` resumes after so many. `pad` pads ragged rows
        to their batch's longest. In NumPy a padded column has the shape (rows, length), a ragged one holds an array a
        row, and a missing label is NaN or `missing_value()`.
        """
        _check_least(1, batch_size=batch_size, world_size=world_size)
        _check_least(0, rank=rank, epoch=epoch, skip=skip, shuffle_seed=shuffle_seed or 0)
        if rank >= world_size or format not in _BATCH_FORMATS or (epoch and shuffle_seed is None):
            raise UserError(
                "expected a rank below world_size, the format arrow or numpy, and with epoch a shuffle_seed"
            )
        wanted = self._shards(split, columns).schema.names
        first = self.manifest.preprocessor.task.id_columns[0].name
        pads = pad and self._is_ragged(first)
        shards = self._shards(split, list(dict.fromkeys([*wanted, *[first] * pads])))
        seed = None if shuffle_seed is None else (int(shuffle_seed), int(epoch))
        for batch in load_batches(shards, batch_size, rank, world_size, seed, skip):
            batch = (self._pad_to_longest(batch) if pads else batch).select(wanted)
            if format == "numpy":
                yield {name: _to_ndarray(batch[name], self.missing_value(name)) for name in wanted}
            else:
                yield batch

    def feature_spec(self) -> dict[str, Any]:
        """The features with which `tf.io.parse_example` reads the TFRecord shards. Imports TensorFlow."""
        return feature_spec(self.manifest.arrow, self.missing_value)

    def _shards(self, split: str, columns: Sequence[str] | None) -> Shards:
        schema, columns = self.manifest.arrow, [columns] if isinstance(columns, str) else columns
        if unknown := set(columns or ()).difference(schema.names):
            raise UserError(f"{self.path} has no column {min(unknown)}; it has {', '.join(schema.names)}")
        rows = [shard.rows or 0 for shard in self.manifest.shards(split)]
        return Shards(self.files(split), rows, pa.schema(map(schema.field, columns or schema.names)))

    def _is_ragged(self, ids: str) -> bool:
        """Whether the rows still need padding. Refuses those in which no column would tell where that is."""
        if not any(name.endswith((ATTENTION_MASK.name, DOCUMENT_IDS.name)) for name in self.manifest.columns):
            raise UserError("these rows have no attention mask to show their padding; leave it to the trainer")
        return not pa.types.is_fixed_size_list(innermost(pa.nulls(0, self.manifest.arrow.field(ids).type)).type)

    def _pad_to_longest(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [each for each in self.manifest.row_columns if each.name not in self.manifest.config["input"]["keep"]]
        return pad_to_longest(batch, self.manifest.preprocessor.padding(self.vocabularies), columns)

    def _read_checked(self, name: str) -> bytes:
        path = storage.join(self.path, name)
        data = storage.read(path) if storage.exists(path) else b""
        if hashlib.sha256(data).hexdigest() != self.manifest.file(name).sha256:
            raise DamagedError(f"{path} is missing or damaged; see `malmoi verify`, and Repairs in docs/versions.md")
        return data


def _check_least(least: int, **numbers: Any) -> None:
    for name, number in numbers.items():
        if not isinstance(number, Integral) or int(number) < least:
            raise UserError(f"{name} is {number!r}, and must be a whole number of {least} or more")


def _to_ndarray(column: pa.Array, missing: int = -1) -> Array:
    if pa.types.is_fixed_size_list(column.type):
        values = _to_ndarray(column.flatten())
        return values.reshape(len(column), column.type.list_size, *values.shape[1:])
    # A copy, as PyTorch wants arrays that it may write to.
    return to_numpy(column.fill_null(missing) if pa.types.is_signed_integer(column.type) else column).copy()
