"""What a night costs with `output.append`: beside a full build, and after many nights. See docs/performance.md."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from inputs import Inputs
from measuring import measure
from peers.common import lines

MBERT = "google-bert/bert-base-multilingual-cased"
GROWTH, RECORDS_A_NIGHT, NIGHTS_AVERAGED = 0.016, 300, 5


@dataclass
class Place:
    """A folder or a bucket, with the input in `in` and the versions in `out`."""

    root: str
    server_log: Path | None = None

    def deliver(self, name: str, data: bytes) -> None:
        from malmoi.transforms import storage

        storage.write(f"{self.root}/in/{name}", data)

    def requests(self) -> int:
        return self.server_log.read_bytes().count(b" HTTP/1.1") if self.server_log else 0

    def stored_bytes(self) -> int:
        """Of all versions. A file with several links counts once."""
        from malmoi.transforms import storage

        files = storage.list_files(f"{self.root}/out/dataset")
        return sum({file.path if self.server_log else os.stat(file.path).st_ino: file.size for file in files}.values())


@contextmanager
def s3_emulator(folder: Path) -> Iterator[Place]:
    import boto3

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing")
    os.environ.update(keys, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", AWS_EC2_METADATA_DISABLED="true")
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "server.log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while b"Running on" not in Path(log.name).read_bytes() and server.poll() is None:
                time.sleep(0.2)
            boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="bucket")
            yield Place("s3://bucket/job", Path(log.name))
        finally:
            server.kill()


def beside_a_full_build(place: Place, config: dict[str, Any], inputs: Inputs, copies: int, cap: float) -> None:
    spare = [path for path in map(Path, inputs.copies(copies + 1)) if path.name.endswith(f".{copies}.txt")]
    files = sorted(set(inputs.folder.glob("corpus-*")) - set(spare))
    for file in files:
        place.deliver(file.name, file.read_bytes())
    size = sum(file.stat().st_size for file in files)
    more = b"".join(file.read_bytes() for file in spare)
    more = more[: more.index(b"\n", int(GROWTH * size)) + 1]
    (inputs.folder / "config.yaml").write_text(json.dumps(config))
    for title in (f"full build of {size / 1e6:.0f} MB", f"night of {len(more) / 1e6:.1f} MB"):
        stored, asked = place.stored_bytes(), place.requests()
        run = measure([sys.executable, "-m", "malmoi.pipeline", "run", "config.yaml"], inputs.folder, cap)
        asked = place.requests() - asked
        print(f"{title}: {run.error or ''}{run.seconds:.1f} s, {asked:,} requests,", end=" ")
        print(f"{(place.stored_bytes() - stored) / 1e6:.1f} MB more in versions", flush=True)
        place.deliver("night.txt", more)


def night_after_night(place: Place, config: dict[str, Any], inputs: Inputs, nights: int) -> None:
    """In one process, so that the time of starting Python hides no growth."""
    from malmoi.pipeline import run

    texts, costs = (line[:100] for line in lines(inputs.corpus)), []
    for night in range(1, nights + 1):
        place.deliver(f"{night:04}.txt", "\n".join(islice(texts, RECORDS_A_NIGHT)).encode())
        is_shown = any(last - NIGHTS_AVERAGED < night <= last for last in (10, nights))
        stored = place.stored_bytes() if is_shown else 0
        asked, started = place.requests(), time.perf_counter()
        run(config)
        if is_shown:
            costs.append((time.perf_counter() - started, place.requests() - asked, place.stored_bytes() - stored))
        if night in (10, nights):
            seconds, asked, stored = (sorted(each)[len(each) // 2] for each in zip(*costs, strict=True))
            print(
                f"night {night}: {seconds:.2f} s, {asked:,} requests, {stored / 1e3:,.0f} kB more in versions",
                flush=True,
            )
            costs = []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path, help="text files, which may be gzipped")
    parser.add_argument(
        "--copies", type=int, default=8, help="how many times over the corpus is the full build's input"
    )
    parser.add_argument("--nights", type=int, help="run so many small nights instead")
    parser.add_argument("--s3", action="store_true", help="keep input and output in moto, which this starts")
    parser.add_argument("--deduplicate", action="store_true")
    parser.add_argument("--tokenizer", default=MBERT)
    parser.add_argument("--memory-cap", type=float, default=4, metavar="GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        inputs = Inputs(arguments.corpus, None, 0, Path(name))
        place = stack.enter_context(s3_emulator(Path(name))) if arguments.s3 else Place(f"{name}/job")
        config = {
            "input": {"paths": f"{place.root}/in"},
            "clean": {"deduplicate": arguments.deduplicate},
            "tokenizer": {"kind": "pretrained", "source": inputs.tokenizer(arguments.tokenizer)},
            "sequence": {"max_length": 128},
            "output": {"path": f"{place.root}/out", "append": True},
        }
        if arguments.nights:
            night_after_night(place, config, inputs, arguments.nights)
        else:
            beside_a_full_build(place, config, inputs, arguments.copies, arguments.memory_cap * 1e9)


if __name__ == "__main__":
    main()
