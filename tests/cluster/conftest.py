import socket
from functools import cache
from pathlib import Path

import pytest

from cluster_support import ALL_JOBS, Faults
from malmoi.transforms import storage
from support import build, need


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker("engines")


@pytest.fixture(scope="session")
def expected(tmp_path_factory):
    """A job's name -> the digests of an undisturbed local run."""

    @cache
    def digests(name):
        files, config = ALL_JOBS[name]
        return build(tmp_path_factory.mktemp(name), files, workers=1, **config).digests()

    return digests


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    need([name for _, name in socket.if_nameindex()] == ["lo"], "run these through tests/cluster/loopback")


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
