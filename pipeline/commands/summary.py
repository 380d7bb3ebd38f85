"""The summary of a version, as `run` and `inspect` show it."""

from typing import TextIO

from ..console import print_table, say
from ..manifest import Manifest


def print_summary(manifest: Manifest, stream: TextIO) -> None:
    header = ["split", "records", "kept", "filtered", "rejected", "rows", "tokens", "OOV", "truncated"]
    rows = [
        [
            *(split, each.records_read, each.records_kept, each.records_filtered, each.records_rejected),
            *(each.rows, each.tokens, f"{each.oov_rate:.2%}", f"{each.truncated_rate:.2%}"),
        ]
        for split, each in manifest.splits.items()
    ]
    print_table(header, rows, stream)
    length = f"{manifest.max_length:,}" if manifest.max_length else "unlimited"
    say(f"vocabulary {manifest.vocabulary_size:,} ({manifest.config['tokenizer']['kind']}), length {length}", stream)
    if manifest.label_names:
        say(f"classes: {', '.join(manifest.label_names[:20])}{', ...' * (len(manifest.label_names) > 20)}", stream)
    for split, each in manifest.splits.items():
        if audit := each.answers:
            say(
                f"answers of {split}: {audit['exact']:,} exact, {audit['inside_token']:,} start or end inside a token, "
                f"{audit['in_no_window']:,} in no window; {audit['unanswerable']:,} questions have none, "
                f"{audit['questions_cut']:,} were cut",
                stream,
            )
    if any(each.records_rejected for each in manifest.splits.values()):
        say("rejected records are in rejects/, each with its file, line and reason", stream)
