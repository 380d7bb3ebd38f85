import json
import logging
import os

import pytest

# Set before anything imports a cloud client, so that no test can reach a cloud or a metadata address by accident.
os.environ.update(
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    NO_GCE_CHECK="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    TF_CPP_MIN_LOG_LEVEL="3",
)


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command line in this process. Gives its JSON, after checking its exit status."""
    from malmoi.pipeline.cli.main import execute

    for setting in ("handlers", "propagate"):  # the command changes both, and other tests read the log
        monkeypatch.setattr(logging.getLogger("malmoi"), setting, getattr(logging.getLogger("malmoi"), setting))

    def run(*arguments, status=0):
        capsys.readouterr()
        actual = execute([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return json.loads(printed.out)

    return run
