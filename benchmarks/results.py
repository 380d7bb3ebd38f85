"""Every figure taken, as JSON and as a Markdown table."""

import json
import platform
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

import psutil

from measuring import Measurement
from peers.common import CORES

DIFFERENT_BYTES = "DIFFERENT BYTES"
COLUMNS = ("Job", "Contender", "Seconds", "Range", "Runs", "This / first", "First / this", "Peak GB", "Output")
_PRINT_VERSIONS = """
import importlib.metadata as metadata, platform, sys
installed = (found for name in sys.argv[1:] for found in list(metadata.distributions(name=name))[:1])
print(", ".join([f"Python {platform.python_version()}", *(f"{each.name} {each.version}" for each in installed)]))
"""


@dataclass
class Result:
    command: list[str]
    runs: list[Measurement] = field(default_factory=list)
    output: str = ""

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)

    @property
    def seconds(self) -> float | None:
        return median(run.seconds for run in self.runs) if self.runs and not self.error else None


@dataclass
class Results:
    setting: dict[str, str]
    jobs: dict[str, dict[str, Result]] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return any(each.error or each.output == DIFFERENT_BYTES for job in self.jobs.values() for each in job.values())

    def save(self, path: Path) -> None:
        draft = path.with_name(path.name + ".part")
        draft.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n", "utf-8")
        draft.replace(path)

    def markdown(self) -> str:
        rows = [list(COLUMNS), ["---", "---", *["---:"] * 6, "---"]]
        for job, results in self.jobs.items():
            for name, result in results.items():
                if result.runs:
                    rows.append([job, name, *_cells(result, first=next(iter(results.values())))])
        table = [f"| {' | '.join(row)} |" for row in rows]
        legend = "Seconds are medians. Ratios are to the job's first row. Peak GB is the process tree's summed RSS."
        return "\n".join([*table, "", legend, "", *(f"- {name}: {value}" for name, value in self.setting.items())])


def _cells(result: Result, first: Result) -> list[str]:
    times = [run.seconds for run in result.runs]
    peak_bytes = max(run.peak_bytes for run in result.runs)
    peak = f"{peak_bytes / 1e9:.2f}" if peak_bytes else ""
    seconds, base = result.seconds, first.seconds
    if seconds is None:
        return ["failed", "", str(len(times)), "", "", peak, (result.error or "").partition("\n")[0]]
    ratios = [f"{seconds / base:.2f}", f"{base / seconds:.2f}"] if base else ["", ""]
    return [f"{seconds:.2f}", f"{min(times):.2f} to {max(times):.2f}", str(len(times)), *ratios, peak, result.output]


def versions(python: str, libraries: str) -> str:
    return subprocess.check_output([python, "-c", _PRINT_VERSIONS, *libraries.split()], text=True).strip()


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.processor() or platform.machine())
    return f"{processor}, {CORES} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}"
