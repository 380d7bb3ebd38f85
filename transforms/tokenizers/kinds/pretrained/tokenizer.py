"""A pretrained tokenizer as it is loaded: its vocabulary, and splitting by array work or by the library."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from ....core import Tokens
from ....core.arrays import to_numpy
from ....core.strings import code_points, distinct_code_points, rows_with
from ....errors import UserError
from ....vocabulary.vocabulary import ModelInputs, SpecialTokens, Template, Vocabulary
from ...huggingface import CONFIG_JSON, TOKENIZER_JSON
from ...subwords.library import FEW_BYTES, encode_texts
from ...subwords.runs import fast_splitter, offset_trimmers

_PROBE = "Café au LAIT, 2024년 3월에 學校에 갔다ㅋㅋ!\nIt's ﬁne."
_loading = threading.Lock()
_NO_LIMIT = 10**9
"""transformers gives a huge `model_max_length` where it knows none."""


class LoadedTokenizer:
    """A pretrained tokenizer, ready to split.

    With `splits_specials`, text that spells a special token stays text, as with transformers' `split_special_tokens`.
    """

    def __init__(self, files: dict[str, bytes], splits_specials: bool = True) -> None:
        self.files, self._splits_specials = files, splits_specials
        self.config: dict[str, Any] = json.loads(files[CONFIG_JSON])
        try:
            self.library = Tokenizer.from_buffer(files[TOKENIZER_JSON])
        except Exception as error:  # the library raises nothing narrower
            raise UserError(f"tokenizer.source is not a tokenizer that the tokenizers library reads: {error}") from None
        self.library.no_padding()
        self.library.no_truncation()
        self.library.encode_special_tokens = splits_specials
        if isinstance(self.library.model, models.BPE):
            self.library.model.dropout = None
        self._follow_config()
        self._dropped: dict[str, bool] = {}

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
        if not (offsets and self.library.normalizer):
            return self._split(texts, offsets)
        # The library shifts all offsets of a text whose first character its normalizer drops.
        rest = self._without_dropped_starts(texts)
        tokens, skipped = self._split(rest, offsets), to_numpy(pc.utf8_length(texts)) - to_numpy(pc.utf8_length(rest))
        assert tokens.spans is not None
        return replace(tokens, spans=tokens.spans + np.repeat(skipped, tokens.lengths)[:, None])

    def _without_dropped_starts(self, texts: pa.StringArray) -> pa.StringArray:
        normalize = self.library.normalizer.normalize_str

        def dropped(characters: Iterable[str]) -> str:
            return "".join(each for each in characters if each and normalize(f"{each}a") == normalize("a"))

        starts = pc.utf8_slice_codeunits(texts, 0, 1)
        affected = texts.filter(pc.is_in(starts, pa.array(list(dropped(starts.unique().to_pylist())), pa.string())))
        characters = dropped(map(chr, distinct_code_points(code_points(affected)[1]).tolist()))
        return pc.utf8_ltrim(texts, characters) if characters else texts

    def _split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        if texts.nbytes > FEW_BYTES and (self._splits_specials or not self.spelt_specials(texts)):
            with _loading:
                split_quickly = self._split_quickly
            if split_quickly:
                return split_quickly(texts, offsets)
        return encode_texts(self.library, self.pieces, texts, offsets).compact()

    @cached_property
    def specials(self) -> dict[str, Any]:
        """The special tokens, each with the library's `AddedToken`."""
        return {each.content: each for each in self.library.get_added_tokens_decoder().values() if each.special}

    @cached_property
    def special_tokens_by_role(self) -> dict[str, str]:
        """Those that have a name such as `eos_token`. Earlier releases stored some as objects."""
        named = {role: each for role, each in self.config.items() if role.endswith("_token")}
        spelt = {role: each.get("content") if isinstance(each, dict) else each for role, each in named.items()}
        return {role: token for role, token in spelt.items() if isinstance(token, str)}

    @cached_property
    def special_pattern(self) -> str:
        """A regular expression for any special token."""
        return "|".join(map(re.escape, sorted(self.specials, key=len, reverse=True))) or r"[^\s\S]"

    def spelt_specials(self, texts: pa.StringArray) -> list[str]:
        """The first special token that each text spells, for those that spell any."""
        rows = rows_with(texts, {token.encode()[:1] for token in self.specials})
        found = map(re.compile(self.special_pattern).search, texts.take(rows).to_pylist())
        return [match[0] for match in found if match]

    @cached_property
    def behind_special(self) -> "LoadedTokenizer":
        """The tokenizer for text that follows a special token. Some mark only the very first word with a space."""
        changed = re.sub(rb'("prepend_scheme":\s*)"first"', rb'\1"never"', self.files[TOKENIZER_JSON])
        return (
            self if changed == self.files[TOKENIZER_JSON] else LoadedTokenizer(self.files | {TOKENIZER_JSON: changed})
        )

    def dropped_characters(self, texts: pa.StringArray) -> Counter[str]:
        """The characters that vanish without a trace, as they do in a BPE that has no unknown token."""
        model = self.library.model
        if not isinstance(model, models.BPE) or model.unk_token is not None:
            return Counter()
        if self._has_all_bytes:
            return Counter()
        codes = code_points(texts)[1]
        lost = [code for code in distinct_code_points(codes).tolist() if self._drops(chr(code))]
        found, counts = np.unique(codes[np.isin(codes, lost)], return_counts=True) if lost else ((), ())
        return Counter({chr(code): int(count) for code, count in zip(found, counts, strict=True)})

    @cached_property
    def _has_all_bytes(self) -> bool:
        is_byte_level = b"ByteLevel" in (
            self.library.pre_tokenizer.__getstate__() if self.library.pre_tokenizer else b""
        )
        return is_byte_level and None not in map(self.library.token_to_id, pre_tokenizers.ByteLevel.alphabet())

    def _drops(self, character: str) -> bool:
        if character not in self._dropped:
            library = self.library
            text = library.normalizer.normalize_str(character) if library.normalizer else character
            words = (
                [word for word, _ in library.pre_tokenizer.pre_tokenize_str(text)] if library.pre_tokenizer else [text]
            )
            is_lost = not all(map(library.model.tokenize, "".join(words)))
            self._dropped[character] = is_lost and library.token_to_id(character) is None
        return self._dropped[character]

    @cached_property
    def _split_quickly(self) -> Callable[[pa.StringArray, bool], Tokens] | None:
        if splitter := fast_splitter(self.library, self.pieces, self.files[TOKENIZER_JSON]):
            return splitter.split
        library, model, normalizer = self.library, self.library.model, self.library.normalizer
        added = library.get_added_tokens_decoder().values()
        if not (
            isinstance(model, models.WordPiece)
            and isinstance(normalizer, normalizers.BertNormalizer)
            and isinstance(library.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and all(token.special and model.token_to_id(token.content) is not None for token in added)
            and not offset_trimmers(library)
        ):
            return None
        strip_accents = normalizer.lowercase if normalizer.strip_accents is None else normalizer.strip_accents
        from ...trie import Trie
        from ..wordpiece.pieces import BertRules, PieceMatcher  # which no other model needs

        rules = BertRules(normalizer.clean_text, normalizer.handle_chinese_chars, strip_accents, normalizer.lowercase)
        trie = Trie(self.pieces, model.continuing_subword_prefix, model.max_input_chars_per_word)
        return partial(PieceMatcher(self.pieces, library.token_to_id(model.unk_token), trie).split_texts, rules=rules)

    def _follow_config(self) -> None:
        """Earlier releases stored files that may disagree about BERT's normalizer, and went by the config."""
        if isinstance(normalizer := self.library.normalizer, normalizers.BertNormalizer):
            normalizer.lowercase = self.config.get("do_lower_case", normalizer.lowercase)
            normalizer.strip_accents = self.config.get("strip_accents", normalizer.strip_accents)
            normalizer.handle_chinese_chars = self.config.get("tokenize_chinese_chars", normalizer.handle_chinese_chars)


def is_same_tokenizer(a: dict[str, bytes], b: dict[str, bytes], but_for: int = 0) -> bool:
    """Whether two sets of stored files have the same ids and cut text alike. Their bytes vary with transformers.

    `but_for` is a number of Korean tokens that the first has behind all others.
    """
    if a[TOKENIZER_JSON] == b[TOKENIZER_JSON]:
        return True

    def behaviour(files: dict[str, bytes], new: int) -> tuple[dict[str, int], list[int]]:
        library = LoadedTokenizer(files).library
        end = max(library.get_vocab().values()) + 1 - new
        # [PAD] is added to a tokenizer that has no token to pad with.
        ids = {token: index for token, index in library.get_vocab().items() if token != "[PAD]" and index < end}
        return ids, library.encode(re.sub("[ㄱ-ㅣ가-힣]", "", _PROBE) if but_for else _PROBE).ids

    return behaviour(a, but_for) == behaviour(b, 0)


def pretrained_vocabulary(tokenizer: LoadedTokenizer) -> Vocabulary:
    """The tokenizer's vocabulary, with counts of 0."""
    library, roles = tokenizer.library, tokenizer.special_tokens_by_role
    specials = {index for index, token in library.get_added_tokens_decoder().items() if token.special}

    def find(*names: str | None) -> int | None:
        return next((index for index in map(library.token_to_id, filter(None, names)) if index is not None), None)

    unknown = find(getattr(library.model, "unk_token", None), roles.get("unk_token"))
    special_tokens = SpecialTokens(
        pad_id=library.token_to_id(roles["pad_token"]),
        unknown_id=unknown,
        drops_unknown=unknown is None,
        reserved=sorted(specials | ({unknown} if unknown is not None else set())),
        separator_id=find(roles.get("eos_token"), roles.get("sep_token")),
        templates=[_template(tokenizer, 1), _template(tokenizer, 2)],
        pretrained=_model_inputs(tokenizer),
    )
    return Vocabulary(tokenizer.pieces, np.zeros(len(tokenizer.pieces), np.int64), special_tokens)


def _model_inputs(tokenizer: LoadedTokenizer) -> ModelInputs:
    config = tokenizer.config
    limit, target = config.get("model_max_length") or _NO_LIMIT, config["target_special_ids"]
    return ModelInputs(
        max_length=int(limit) if limit < _NO_LIMIT else None,
        pads_in_front=config["padding_side"] == "left",
        cuts_in_front=config["truncation_side"] == "left",
        has_type_ids="token_type_ids" in config["model_input_names"],
        target_template=target and Template.around(*([(index, 0) for index in group] for group in target)),
    )


def _template(tokenizer: LoadedTokenizer, texts: int) -> Template:
    """Find the special tokens around so many texts by encoding an example, which works for any post-processor."""
    encoding = tokenizer.library.encode(*["a 가"] * texts)
    special_tokens: list[list[tuple[int, int]]] = [[] for _ in range(texts + 1)]
    type_ids, group = list(range(texts)), 0
    for index, type_id, text in zip(encoding.ids, encoding.type_ids, encoding.sequence_ids, strict=True):
        if text is None:
            special_tokens[group].append((index, type_id))
        else:
            type_ids[text], group = type_id, text + 1
    return Template(special_tokens=special_tokens, type_ids=type_ids)
