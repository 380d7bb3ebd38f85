"""The settings that cannot go with `output.append`, since new input would change the rows of the old."""

from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.errors import UserError
from malmoi.transforms.vocabulary.settings import LATEST

from ...config.model import Config

_UNFIT_OUTPUT = {
    "shuffle_seed": "new rows cannot mix with old shards; shuffle as you read, as Dataset.batches can",
    "num_shards": "each new file gets shards of its own",
}


def check_append(config: Config, requested: Config) -> None:
    """`config` has what the run inherits, and `requested` does not."""
    expands = requested.vocabulary.expand and not requested.vocabulary.reuse
    builds_vocabulary = expands or (
        requested.tokenizes and any(each.counts_tokens for each in requested.preprocessor.encoders)
    )
    if requested.vocabulary.extend != LATEST and (requested.vocabulary.extend or builds_vocabulary):
        raise UserError(
            "output.append needs ids that stay, as old shards keep theirs; set vocabulary.extend: latest or "
            "vocabulary.reuse, or use a pretrained tokenizer"
        )
    for name, sequence in config.preprocessor.sequences.items():
        is_open = config.has_open_length if name == TEXT.name else not sequence.is_given("max_length")
        if is_open or sequence.percentile:
            raise UserError(
                "output.append needs a fixed length, as old shards keep theirs; set "
                f"{'sequence' if name == TEXT.name else name}.max_length to a number"
            )
    for key in config.output.changed(_UNFIT_OUTPUT):
        raise UserError(f"output.{key} does not go with output.append: {_UNFIT_OUTPUT[key]}")
    if config.source.stratify:
        raise UserError(
            "a stratified split does not go with output.append, as a new file would move old records between the "
            "splits; use a plain fraction"
        )
    if config.reads_one_day:
        raise UserError(
            "output.append keeps the shards of the files that are still input, and {date} names only one day's; name "
            "all days, as in incoming/*.tsv or incoming/{date-29d..date}.tsv"
        )
    if config.selects_by_date:
        raise UserError(
            "output.append can keep no shard where a condition or query has a {date}, since that changes each night "
            "what is read of every file; name the days in input.paths, or remove output.append"
        )
