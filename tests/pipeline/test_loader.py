import random
from itertools import chain

import numpy as np
import pytest

from malmoi.pipeline import Dataset
from malmoi.pipeline.dataset import loading
from support import RAGGED, build

ROWS = 61


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    lines = "".join(f"{' '.join('가나다라'[: 1 + number % 4])},{number}\n" for number in range(ROWS))
    output = {"num_shards": 12, "offsets": True, "special_tokens_mask": True}
    config = {"input": {"label": "n"}, "sequence": RAGGED | {"pad_value": -5}, "output": output}
    return Dataset.open(build(tmp_path_factory.mktemp("loader"), {"a.csv": f"text,n\n{lines}"}, **config).path)


def numbers(dataset, size, **options):
    return [batch["labels"].to_pylist() for batch in dataset.batches("train", size, columns=["labels"], **options)]


@pytest.mark.parametrize("seed", range(20))
def test_ranks_share_all_rows_in_equally_many_batches_and_resume(dataset, seed):
    draw = random.Random(seed)
    size, world = draw.choice([2, 3, 5, 10, 15, 20, 30, 64]), draw.randint(1, 7)
    options = {"world_size": world, "shuffle_seed": draw.choice([None, seed])}
    ranks = [numbers(dataset, size, rank=rank, **options) for rank in range(world)]
    rows = list(chain(*chain(*ranks)))
    assert (sorted(rows) if options["shuffle_seed"] is not None else rows) == list(range(ROWS))
    assert len(set(map(len, ranks))) == 1 and all(0 < len(batch) <= size for batch in chain(*ranks))
    for skip in range(len(ranks[0]) + 2):
        assert numbers(dataset, size, rank=0, skip=skip, **options) == ranks[0][skip:]


@pytest.mark.parametrize(("size", "world"), [(1, 2), (4, 70)])
def test_a_shuffled_rank_repeats_a_row_rather_than_fall_short(dataset, size, world):
    ranks = [numbers(dataset, size, rank=rank, world_size=world, shuffle_seed=1) for rank in range(world)]
    assert len(set(map(len, ranks))) == 1 and set(chain(*chain(*ranks))) == set(range(ROWS))


def test_each_epoch_has_its_own_order_and_shares(dataset):
    def epoch(number):
        return list(chain(*numbers(dataset, 8, shuffle_seed=3, epoch=number, world_size=2)))

    assert epoch(1) == epoch(1) and set(epoch(1)) != set(epoch(0)) and epoch(1) != sorted(epoch(1))


def test_a_shuffle_reads_only_a_few_groups_ahead_and_none_that_it_skips(dataset, monkeypatch):
    read, original = [], loading.Shards._read_group
    monkeypatch.setattr(loading.Shards, "_read_group", lambda *each: read.append(1) or original(*each))
    next(dataset.batches("train", 2, shuffle_seed=0))
    assert len(read) == 8
    list(dataset.batches("train", 2, shuffle_seed=0, skip=25))
    assert len(read) == 12


def test_ragged_rows_pad_to_their_batchs_longest(dataset):
    batch = next(dataset.batches("train", 2, format="numpy", pad=True))
    assert batch["input_ids"].tolist() == [[2, -5], [2, 3]]
    assert batch["attention_mask"].tolist() == (1 - batch["special_tokens_mask"]).tolist() == [[1, 0], [1, 1]]
    assert batch["offset_mapping"].shape == (2, 2, 2)
    assert next(dataset.batches("train", 3, format="numpy", pad=True, columns=["attention_mask"]))[
        "attention_mask"
    ].shape == (3, 3)
    assert next(dataset.batches("train", 2, format="numpy"))["input_ids"].dtype == np.object_
