"""Ending a run that failed a gate, with a report and samples of the cause."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import NoReturn

from malmoi.transforms import storage
from malmoi.transforms.errors import GateError

from ...versions.drift import Drift
from ...versions.gates import Failure
from ...versions.manifest import SplitCounts
from ..plan import Plan
from ..results import Totals

_SAMPLES, _SAMPLES_SHOWN = "samples.jsonl", 5


def fail(
    plan: Plan,
    version: str,
    failures: list[Failure],
    splits: Mapping[str, SplitCounts],
    totals: Totals,
    drift: Drift | None = None,
) -> NoReturn:
    """Write the report on a version that is not to be published, and raise a GateError that says where it is."""
    from ...report.page import REPORT, render_failure

    examples = {
        (gate, split): [each for each in totals.examples.get(gate, ()) if each.split == split]
        for gate, split, _ in failures
    }
    lines = []
    for gate, split, message in failures:
        lines += [f"{split}: {message}", *(f"  {example}" for example in examples[gate, split][:_SAMPLES_SHOWN])]
    folder = plan.versions.scratch("failed", plan.config.name, version)
    page = storage.join(folder, REPORT)
    samples = [{"gate": gate, **asdict(example)} for (gate, _), each in examples.items() for example in each]
    unknown = {split: totals.histogram(split, "unknown") for split in splits}
    try:
        text = "".join(f"{json.dumps(sample, ensure_ascii=False)}\n" for sample in samples)
        storage.write(storage.join(folder, _SAMPLES), text.encode(errors="backslashreplace"))
        storage.write(page, render_failure(plan.config.name, failures, examples, splits, unknown, drift))
    except OSError as error:  # the gate's status matters more
        raise GateError(
            "\n".join([*lines, f"Nothing was published, and no report could be written: {error}"])
        ) from None
    failure = GateError(
        "\n".join(
            [*lines, f"Nothing was published. Mend the cause, or raise the gate. See {page} and {_SAMPLES} beside it."]
        )
    )
    failure.report = page
    raise failure
