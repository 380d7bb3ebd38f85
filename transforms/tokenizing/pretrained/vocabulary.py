"""The vocabulary of a pretrained tokenizer, with its own special tokens and templates."""

import numpy as np

from ...vocabulary import Scheme, Template, Vocabulary
from ..huggingface import token_name
from .tokenizer import LoadedTokenizer


def pretrained_vocabulary(tokenizer: LoadedTokenizer) -> Vocabulary:
    """The tokenizer's vocabulary, with counts of 0. One that has no padding token pads with its end of text."""
    library = tokenizer.library
    specials = {index for index, token in library.get_added_tokens_decoder().items() if token.special}

    def find(role: str, *names: str | None) -> int | None:
        ids = map(library.token_to_id, filter(None, [*names, token_name(tokenizer.config.get(role))]))
        return next((index for index in ids if index is not None), None)

    unknown, end = find("unk_token", getattr(library.model, "unk_token", None)), find("eos_token")
    separator = end if end is not None else find("sep_token")
    pads = [find("pad_token", tokenizer.padding.get("pad_token")), separator, len(tokenizer.pieces)]
    scheme = Scheme(
        pad_id=next(index for index in pads if index is not None),
        unknown_id=unknown,
        drops_unknown=unknown is None,
        reserved=sorted(specials | ({unknown} if unknown is not None else set())),
        separator_id=separator,
        templates=[_template(tokenizer, 1), _template(tokenizer, 2)],
    )
    return Vocabulary(tokenizer.pieces, np.zeros(len(tokenizer.pieces), np.int64), scheme)


def _template(tokenizer: LoadedTokenizer, texts: int) -> Template:
    """Find the special tokens around so many texts by encoding an example, which works for any post-processor."""
    encoding = tokenizer.library.encode(*["a 가"] * texts)
    gaps: list[list[tuple[int, int]]] = [[] for _ in range(texts + 1)]
    type_ids, gap = list(range(texts)), 0
    for index, type_id, text in zip(encoding.ids, encoding.type_ids, encoding.sequence_ids, strict=True):
        if text is None:
            gaps[gap].append((index, type_id))
        else:
            type_ids[text], gap = type_id, text + 1
    return Template(gaps=gaps, type_ids=type_ids)
