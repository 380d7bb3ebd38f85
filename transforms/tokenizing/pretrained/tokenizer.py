"""A pretrained tokenizer: BERT-style WordPiece as array work, any other through the tokenizers library."""

import json
import os
import threading
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from ... import storage
from ...batches import Tokens
from ...batches.arrays import bounds_of, distinct_indices
from ...errors import UserError
from ..huggingface import CONFIG_JSON, TOKENIZER_JSON, VOCAB_TXT
from ..wordpiece import BertRules, PieceMatcher, Trie
from .files import fetch

_TEXTS_AT_ONCE = 1000
_loading = threading.Lock()


class LoadedTokenizer:
    """A pretrained tokenizer, ready to split.

    Text that spells a special token is tokenized as text, as with transformers' `split_special_tokens=True`.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        self.config: dict[str, Any] = json.loads(files[CONFIG_JSON])
        try:
            self.library = Tokenizer.from_buffer(files[TOKENIZER_JSON])
        except Exception as error:  # the library raises nothing narrower
            raise UserError(f"tokenizer.source is not a tokenizer that the tokenizers library reads: {error}") from None
        if not self.library.get_vocab_size(with_added_tokens=False):
            raise UserError("tokenizer.source has no tokens; save the tokenizer after it is trained")
        self.padding = self.library.padding or {}
        self.library.no_padding()
        self.library.no_truncation()
        self.library.encode_special_tokens = True
        if isinstance(self.library.model, models.BPE):
            self.library.model.dropout = None
        self._follow_config()

    @cached_property
    def pieces(self) -> pa.StringArray:
        """All tokens, by id. An id that the tokenizer skips gets a placeholder."""
        vocabulary = self.library.get_vocab()
        ids = np.fromiter(vocabulary.values(), np.int64)
        skipped = np.flatnonzero(np.bincount(ids) == 0)
        places = np.empty(ids.max() + 1, np.int64)
        places[np.concatenate([ids, skipped])] = np.arange(len(ids) + len(skipped))
        return pa.array([*vocabulary, *(f"[no token {index}]" for index in skipped)], pa.string()).take(places)

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        with _loading:
            fast_path, pieces = self._fast_path, self.pieces
        if fast_path:
            return fast_path[0].split_texts(texts, offsets, fast_path[1])
        encode = self.library.encode_batch if offsets else self.library.encode_batch_fast
        lengths: list[int] = []
        ids, spans = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):  # an Encoding takes far more memory than its ids
            encodings = encode(texts[start : start + _TEXTS_AT_ONCE].to_pylist(), add_special_tokens=False)
            lengths += map(len, encodings)
            ids.append(np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32))
            if offsets:
                spans.append(np.fromiter(chain.from_iterable(chain(*(each.offsets for each in encodings))), np.int32))
        used, indices = distinct_indices(np.concatenate(ids))
        located = np.concatenate(spans).reshape(-1, 2) if offsets else None
        return Tokens(bounds_of(np.array(lengths, np.int64)), indices, pieces.take(used), located)

    @cached_property
    def _fast_path(self) -> tuple[PieceMatcher, BertRules] | None:
        library, model, normalizer = self.library, self.library.model, self.library.normalizer
        added = library.get_added_tokens_decoder().values()
        if not (
            isinstance(model, models.WordPiece)
            and isinstance(normalizer, normalizers.BertNormalizer)
            and isinstance(library.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and all(token.special and model.token_to_id(token.content) is not None for token in added)
        ):
            return None
        strip_accents = normalizer.lowercase if normalizer.strip_accents is None else normalizer.strip_accents
        rules = BertRules(normalizer.clean_text, normalizer.handle_chinese_chars, strip_accents, normalizer.lowercase)
        trie = Trie(self.pieces, model.continuing_subword_prefix, model.max_input_chars_per_word)
        return PieceMatcher(self.pieces, library.token_to_id(model.unk_token), trie), rules

    def _follow_config(self) -> None:
        """Where the two files disagree about BERT's normalizer, transformers goes by the config."""
        if isinstance(normalizer := self.library.normalizer, normalizers.BertNormalizer):
            normalizer.lowercase = self.config.get("do_lower_case", normalizer.lowercase)
            normalizer.strip_accents = self.config.get("strip_accents", normalizer.strip_accents)
            normalizer.handle_chinese_chars = self.config.get("tokenize_chinese_chars", normalizer.handle_chinese_chars)


def load_tokenizer(source: str, revision: str | None = None) -> LoadedTokenizer:
    """Load a tokenizer once a process, however many threads ask, and again if its local files have changed."""
    candidates = [source, storage.join(source, TOKENIZER_JSON), storage.join(source, VOCAB_TXT)]
    files = tuple(file for path in candidates if os.path.isfile(path) for file in storage.match(path))
    with _loading:
        return _load(source, revision, files)


@lru_cache(maxsize=2)
def _load(source: str, revision: str | None, files: tuple[storage.FileInfo, ...]) -> LoadedTokenizer:
    return LoadedTokenizer(fetch(source, revision))
