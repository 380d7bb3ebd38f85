"""The chat templates of all the models that TRL knows."""

import subprocess
import sys

import pytest

from support import ROOT, hub


@pytest.mark.engines
def test_none_is_wrong_and_the_manuals_table_is_true():
    hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    done = subprocess.run([sys.executable, ROOT / "benchmarks/check_chat_templates.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line for line in done.stdout.splitlines() if line.startswith("|")]
    assert len(rows) == 4 and all(row in (ROOT / "docs/chat.md").read_text("utf-8") for row in rows), done.stdout
