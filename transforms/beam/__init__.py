"""The Beam transforms, and what they are made of. No other part of `transforms` imports Beam."""

from . import internals
from .cleaning import CleanText, Deduplicate
from .context import WorkerContext, worker_context
from .grouping import Grouping, GroupRows
from .keying import KeyBatches, Keyed, UpdateBatches
from .reading import ListRejects, ReadCorpus
from .sequences import Arrange, Pack, Pad
from .steps import ArrowRows, Barrier, Gather, Restart, Start, Step, WorkItems
from .tokenizing import Tokenize
from .vocabulary import BuildVocabulary, CountTokens, Encode
from .writing import PackAndWrite, Shuffle, ShuffleNumbered, WriteShards

__all__ = [
    "Arrange",
    "ArrowRows",
    "Barrier",
    "BuildVocabulary",
    "CleanText",
    "CountTokens",
    "Deduplicate",
    "Encode",
    "Gather",
    "GroupRows",
    "Grouping",
    "KeyBatches",
    "Keyed",
    "ListRejects",
    "Pack",
    "PackAndWrite",
    "Pad",
    "ReadCorpus",
    "Restart",
    "Shuffle",
    "ShuffleNumbered",
    "Start",
    "Step",
    "Tokenize",
    "UpdateBatches",
    "WorkItems",
    "WorkerContext",
    "WriteShards",
    "internals",
    "worker_context",
]
