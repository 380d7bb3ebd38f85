"""A further pass over train, which counts its words and learns new tokens for a pretrained tokenizer from them."""

import uuid
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms import storage
from malmoi.transforms.beam.steps import Gather, Step, WorkItems
from malmoi.transforms.beam.text import CleanText
from malmoi.transforms.beam.vocabulary import CountTokens
from malmoi.transforms.core import Batch, deserialize, serialize
from malmoi.transforms.core.columns import TOKEN_SEPARATOR, TRAIN, TextField
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.tokenizers.kinds.pretrained.expanding import Expansion, expand
from malmoi.transforms.tokenizers.kinds.pretrained.files import read_stored
from malmoi.transforms.tokenizers.sampling import Sample, thin_out
from malmoi.transforms.tokenizers.tokenizer import Tokenizer
from malmoi.transforms.vocabulary.counting import NO_COUNTS

from ..exchange import TaskResults, WorkList
from ..job import Job, labelled
from ..plan import Plan
from ..results import check_equal
from ..workspace import Workspace
from .tokens import ChunkTokens, ReadChunks

_SPLIT = TaskResults("split", int)  # words
_EXPANDED = TaskResults("expand", tuple[int, Expansion])  # counted words, and what was learnt
_MOST_PARTITIONS = 256


def learn_expansion(job: Job, plan: Plan, chunks: list[Chunk]) -> Expansion:
    workspace, size = job.workspace, plan.config.vocabulary.expand or 0
    of_train = [chunk for chunk in chunks if chunk.split == TRAIN]
    if not of_train:
        raise UserError("vocabulary.expand learns from the split train, which has no records")
    for name, data in plan.tokenizer_files.items():
        storage.write(workspace.path("original", name), data)
    items = WorkList.write(workspace.path("work", "expand"), Chunk, of_train)
    job.run_pipeline(
        "expand", partial(expand_graph, job, plan, items, sum(each.size for each in of_train)), _SPLIT, len(items)
    )
    [(counted, expansion)], split = _EXPANDED.read(workspace, range(1)), list(_SPLIT.read_all(workspace))
    check_equal("chunks to count", len(items), len(split))
    check_equal("counted words", sum(split), counted)
    if not expansion.old_ids:
        raise UserError("vocabulary.expand learns only tokens with Hangul, and train has none that the tokenizer lacks")
    if (learnt := len(expansion.old_ids)) < size:
        job.warn([f"vocabulary.expand learnt only {learnt:,} of {size:,} tokens, as no other stands twice in train"])
    return expansion


def expand_graph(job: Job, plan: Plan, items: WorkItems, size: int, pipeline: beam.Pipeline) -> None:
    """`size` is the input's, in bytes."""
    config, workspace = plan.config, job.workspace
    preprocessor, own_steps = (
        config.preprocessor,
        {title: each.cleaner for title, each in config.source.members.items()},
    )
    fields, counting = preprocessor.vocabulary_encoders[0].fields, job.grouping(size // 2)
    flow = pipeline | ReadChunks(items, preprocessor.task, ChunkTokens.of(plan, workspace).read_records, ())
    for encoder in preprocessor.encoders[::-1]:
        flow |= labelled(CleanText(encoder.cleaner, texts=encoder.fields, compares=False, by_source=own_steps), encoder)
    (
        flow
        | Step(_split_words, fields, workspace)
        | CountTokens((TRAIN,), replace(counting, partitions=min(counting.partitions, _MOST_PARTITIONS)), fields)
        | Step(_store_sample, workspace, output=Any)
        | Gather()
        | Step(_learn, config.vocabulary.expand, workspace, output=Any)
    )


def _split_words(batch: Batch, fields: tuple[TextField, ...], workspace: Workspace) -> Batch:
    """Cut each text before its spaces, as for a BPE that the job trains itself."""
    words, of_train = 0, batch.select(dict(batch.by_split()).get(TRAIN, np.zeros(len(batch), bool)))
    for field in (each for each in fields if each.text in of_train):
        tokens = Tokenizer(kind="bpe").split(pc.replace_substring(of_train[field.text], TOKEN_SEPARATOR, " "), False)
        of_train, words = of_train.with_columns({field.tokens: tokens.column()}), words + len(tokens.indices)
    _SPLIT.write(workspace, batch.order, words)
    return of_train


def _store_sample(counts: pa.RecordBatch, workspace: Workspace) -> tuple[str, int]:
    """Store the words of one partition that training may need. Gives the file, and the count of all its words."""
    path = workspace.path("words", uuid.uuid4().hex)
    storage.write(path, serialize(thin_out(counts)))
    return path, pc.sum(counts["count"]).as_py() or 0


def _learn(stored: list[tuple[str, int]], size: int, workspace: Workspace) -> None:
    counts = NO_COUNTS
    for path, _ in stored:
        counts = thin_out(pa.concat_batches([counts, deserialize(storage.read(path))]))
    expansion = expand(read_stored(workspace.path("original")), Sample.of(counts), size)
    _EXPANDED.write(workspace, 0, (sum(words for _, words in stored), expansion))
