"""The quality filters and MinHash with datatrove, on every core. It needs an interpreter of its own."""

import argparse
import os
from typing import Any

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters, readers, writers

CORES = len(os.sched_getaffinity(0))


def quality_filters(language: str) -> list[Any]:
    """For English the defaults, and for Korean the settings of FineWeb-2."""
    if language == "en":
        return [filters.GopherRepetitionFilter(), filters.GopherQualityFilter(), filters.FineWebQualityFilter()]
    stop_words = [*"의다이는에을한년하은를했고가있인월로되", "에서", "으로"]
    return [
        filters.GopherRepetitionFilter(
            **dict.fromkeys(["dup_para_frac", "dup_line_char_frac", "dup_para_char_frac"], 0),
            dup_line_frac=0.374,
            top_n_grams=tuple(enumerate((0.282, 0.228, 0.185), 2)),
            dup_n_grams=tuple(enumerate((0.201, 0.184, 0.168, 0.154, 0.14, 0.127), 5)),
            language=language,
        ),
        filters.FineWebQualityFilter(
            line_punct_thr=0.062, short_line_thr=999, char_duplicates_ratio=0.1, new_line_ratio=0.196, language=language
        ),
        filters.GopherQualityFilter(
            min_avg_word_length=1,
            max_avg_word_length=6,
            max_non_alpha_words_ratio=0.791,
            stop_words=stop_words,
            language=language,
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("output", "folder", "language"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    kept, signatures, buckets, removed, final = (
        f"{arguments.output}/{name}" for name in ("kept", "signatures", "buckets", "removed", "final")
    )
    config = dedup.minhash.MinhashConfig()
    stages = [
        (
            [
                readers.JsonlReader(arguments.folder),
                *quality_filters(arguments.language),
                writers.JsonlWriter(kept, compression=None),
            ],
            CORES,
        ),
        ([readers.JsonlReader(kept), dedup.MinhashDedupSignature(signatures, config, arguments.language)], CORES),
        ([dedup.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([dedup.MinhashDedupCluster(buckets, removed, config=config)], 1),
        (
            [
                readers.JsonlReader(kept),
                dedup.MinhashDedupFilter(removed),
                writers.JsonlWriter(final, compression=None),
            ],
            CORES,
        ),
    ]
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks, CORES, f"{arguments.output}/logs{number}", start_method="fork").run()
