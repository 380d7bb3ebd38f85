import pytest

from training_support import need_trainers


@pytest.fixture(autouse=True, scope="session")
def trainers():
    need_trainers()
