"""The vocabulary of a pretrained tokenizer, with its own special tokens and templates."""

import numpy as np

from ....vocabulary.vocabulary import ModelInputs, SpecialTokens, Template, Vocabulary
from .tokenizer import LoadedTokenizer

_NO_LIMIT = 10**9
"""transformers gives a huge `model_max_length` where it knows none."""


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
        target_template=target and Template(gaps=[[(index, 0) for index in gap] for gap in target], type_ids=[0]),
    )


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
