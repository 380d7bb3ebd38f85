"""`malmoi inspect --rows`: rows of the shards as text, with what is learned marked."""

from collections.abc import Iterator
from itertools import compress, groupby, islice
from typing import Any

import pyarrow as pa

from malmoi.transforms.core.columns import ATTENTION_MASK, DOCUMENT_IDS, INPUT_IDS, LABELS, TEXT
from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizers.tokenizer import Tokenizer
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...dataset.dataset import Dataset
from ...versions.samples import Word, sequences_of, show_row, to_sample
from ...versions.statistics import Sample
from ..console import print_json, say, say_marked

Stretch = tuple[str, bool]
"""Some text, and whether the model is trained on it."""


def print_rows(dataset: Dataset, split: str, numbers: range, as_json: bool) -> None:
    own = (each for each in dataset.manifest.row_columns if each.feature or each.holds_text)
    shown = [ATTENTION_MASK, LABELS, DOCUMENT_IDS, *own]
    columns = [name for name in dataset.manifest.columns if any(each.name == name for each in shown)]
    batches = islice(dataset.batches(split, 1, columns=columns, skip=numbers.start), len(numbers))
    rows = [{"row": number, **_read_row(batch, dataset)} for number, batch in zip(numbers, batches, strict=False)]
    if not rows:
        raise UserError(f"{split} has {dataset.manifest.splits[split].rows:,} rows, which are numbered from 0")
    if as_json:
        print_json({"path": dataset.path, "split": split, "rows": rows})
        return

    if any(stretch["learned"] for row in rows for document in row["documents"] for stretch in document):
        say("the model is trained on the text inside ⟦ ⟧")
    for row in rows:
        label, documents = "" if row["label"] is None else f", label {row['label']}", row["documents"]
        for name, document in zip(row["names"], documents, strict=True):
            say(f"── row {row['row']} of {split}{label}" + f", {name}" * (len(documents) > 1))
            say_marked(((stretch["text"], stretch["learned"]) for stretch in document), between="")


def _read_row(batch: pa.RecordBatch, dataset: Dataset) -> dict[str, Any]:
    """A row's label, and the stretches of each document in it."""
    preprocessor, vocabularies = dataset.manifest.preprocessor.reading_from(dataset.path), dataset.vocabularies
    tokenizers = {name: preprocessor.encoder_of(name).tokenizer for name in vocabularies}
    label, documents, samples = None, [], dict(_without_padding(batch, dataset))
    for sample in samples.values():
        label, words, features = show_row(sample, dataset.manifest, vocabularies)
        stretches = list(_stretches(words, tokenizers[TEXT.name], vocabularies[TEXT.name]))
        for name, own in features.items():
            stretches += [(" → ", False), *_stretches(own, tokenizers[name], vocabularies[name])]
        documents.append([{"text": text, "learned": is_learned} for text, is_learned in stretches])
    return {"label": label, "names": list(samples), "documents": documents}


def _without_padding(batch: pa.RecordBatch, dataset: Dataset) -> Iterator[tuple[str, Sample]]:
    """Each of a row's documents, choices or answers, with what to call it."""
    task, row = dataset.manifest.preprocessor.task, batch.to_pylist()[0]
    whole = to_sample(batch, 0, task)
    labels, features = whole.labels, {}
    for feature in task.features:
        ids = row[feature.ids.name]
        mask = row.get(feature.field.column(ATTENTION_MASK.name)) or [index >= 0 for index in ids]
        features[feature.ids.name] = list(compress(ids, mask))
    goes_by_token = task.is_causal or task.labels_words
    for name, ids, places in _documents(batch, [each.name for each in task.id_columns]):
        own = [labels[place] for place in places] if labels and goes_by_token else labels
        yield name, whole.model_copy(update={"input_ids": [ids[place] for place in places], "labels": own} | features)


def _documents(batch: pa.RecordBatch, names: list[str]) -> Iterator[tuple[str, list[int], list[int]]]:
    """Each document's name, the ids among which it stands, and its places among those."""
    sequences = {name: ids.to_pylist() for name, ids in sequences_of(batch, 0, names).items()}
    if DOCUMENT_IDS.name in batch.schema.names:
        [ids], documents = sequences.values(), batch[DOCUMENT_IDS.name][0].as_py()
        runs = (list(places) for document, places in groupby(range(len(ids)), documents.__getitem__) if document >= 0)
        yield from ((f"document {number}", ids, places) for number, places in enumerate(runs, 1))
        return
    mask = names[0].replace(INPUT_IDS.name, ATTENTION_MASK.name)
    masks = iter(sequences_of(batch, 0, [mask]).values() if mask != names[0] else ())
    for name, ids in sequences.items():
        own = next(masks, None)
        yield name, ids, list(range(len(ids)) if own is None else compress(range(len(ids)), own.to_pylist()))


def _stretches(words: list[Word], tokenizer: Tokenizer, vocabulary: Vocabulary) -> Iterator[Stretch]:
    """Each stretch is decoded behind the word before it, which decides whether a space stands between."""

    def decode(ids: list[int]) -> str:
        return str(tokenizer.join(vocabulary.spell(ids)))

    before: list[int] = []
    for tag, group in groupby(words, lambda word: word.trained):
        own = [word.ids for word in group]
        ids = [index for each in own for index in each]
        text, context = decode(before + ids), decode(before)
        text = text.removeprefix(context) if text.startswith(context) else decode(ids)
        yield f"{text}/{tag}" if tag else text, tag is not None
        before = own[-1]
