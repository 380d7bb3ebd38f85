from functools import cache
from pathlib import Path

import pytest

from cluster_support import JOBS, Faults
from malmoi.transforms import storage
from support import build


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker("engines")


@pytest.fixture(scope="session")
def expected(tmp_path_factory):
    """A job's name -> the digests of an undisturbed local run."""
    return cache(lambda name: build(tmp_path_factory.mktemp(name), JOBS[name][0], workers=1, **JOBS[name][1]).digests())


@pytest.fixture
def faults(tmp_path_factory):
    faults = Faults(tmp_path_factory.mktemp("faults"))
    yield faults
    for process in faults.survivors():
        process.kill()


@pytest.fixture(autouse=True)
def forget_storage_options():
    yield
    storage.configure({})
