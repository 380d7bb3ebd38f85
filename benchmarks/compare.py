"""Time malmoi and its peers side by side on a corpus of text files, and print a Markdown table.

Each run is a whole process with an empty output folder and cache. A job's contenders take turns, so that a slow spell
of the machine falls on all of them. Exits with 1 if a run fails, or if outputs that must be the same bytes are not.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import outputs
from inputs import Inputs
from jobs import JOBS, OUTPUT, Contender, Jobs
from measuring import Measurement, measure
from results import DIFFERENT_BYTES, Result, Results, hardware, versions

HERE = Path(__file__).resolve().parent


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="malmoi-benchmark-") as scratch:
        inputs = Inputs(options.corpus, options.squad, options.questions, Path(scratch))
        if options.large:
            inputs.corpus = sorted(inputs.copies(8))
        jobs = Jobs(inputs, options.python, options.tokenizers_1, options.datatrove)
        results = Results(describe(options, inputs))
        try:
            for job in options.jobs:
                contenders = choose(job, JOBS[job](jobs), options)
                results.jobs[job] = {each.name: Result(each.command) for each in contenders}
                for name, run in run_job(contenders, results.jobs[job], Path(scratch, "runs"), options):
                    print(f"{job}/{name}: {run.error or f'{run.seconds:.2f} s'}", file=sys.stderr)
                    if options.json:
                        results.save(options.json)
        except KeyboardInterrupt:
            return 130
        finally:
            if options.json:
                results.save(options.json)
            print(results.markdown())
    return int(results.failed)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus", nargs="+", type=existing_file, help="UTF-8 text, a record a line; .gz is unpacked beforehand")
    add("--jobs", type=names, help=f"of {','.join(JOBS)}; default all that the input allows, but scale, growth, trl")
    add("--large", action="store_true", help="eight times the corpus, with varied words")
    add("--repeats", type=positive, default=3)
    add("--peer-repeats", type=positive, help="fewer repeats for hgtk, mecab-script, train-datasets, parquet-alone")
    add("--only-malmoi", action="store_true", help="leave out the peers")
    add("--skip", type=names, default=[], help="contenders to leave out, each NAME or JOB/NAME")
    add("--squad", type=existing_file, help="a file in SQuAD's layout, such as XQuAD, for the job qa")
    add("--questions", type=positive, default=50_000, help="how many questions to repeat it to (default %(default)s)")
    add("--python", type=interpreter, default=sys.executable, help="the interpreter that runs malmoi")
    add("--tokenizers-1", type=interpreter, metavar="PYTHON", help="one with tokenizers 1.0, gigatoken and pyarrow")
    add("--datatrove", type=interpreter, metavar="PYTHON", help="one with datatrove and tokenizers")
    add("--memory-cap", type=float, default=8, metavar="GB", help="kill a run past this (default %(default)s)")
    add("--json", type=Path, metavar="FILE", help="every single figure, written after each run")
    options = parser.parse_args()

    lacking = {} if options.squad else {"qa": "--squad"}
    if len(options.corpus) < 2:
        lacking["incremental"] = "at least two files"
    options.jobs = options.jobs or [job for job in JOBS if job not in (*lacking, "scale", "growth", "trl")]
    for job in options.jobs:
        if job not in JOBS:
            parser.error(f"there is no job {job}; choose from {', '.join(JOBS)}")
        if job in lacking:
            parser.error(f"the job {job} needs {lacking[job]}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def names(text: str) -> list[str]:
    return text.split(",")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def interpreter(text: str) -> str:
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"there is no program {text}")
    return os.path.abspath(path)  # resolving its links would leave the virtual environment


def describe(options: argparse.Namespace, inputs: Inputs) -> dict[str, str]:
    setting = {
        "Corpus": f"{len(inputs.corpus)} files, {sum(map(os.path.getsize, inputs.corpus)) / 1e6:.1f} MB unpacked",
        "Hardware": hardware(),
        "malmoi": versions(options.python, "malmoi apache-beam pyarrow numpy tokenizers mecab-ko"),
    }
    if "qa" in options.jobs:
        setting["Questions"] = f"{options.squad.name} repeated to {options.questions:,}"
    if not options.only_malmoi:
        setting["Peers"] = versions(sys.executable, "polars datasets transformers tokenizers hgtk mecab-ko pyarrow")
        if options.tokenizers_1:
            setting["tokenizers-1"] = versions(options.tokenizers_1, "tokenizers gigatoken pyarrow numpy")
    return setting


def choose(job: str, contenders: list[Contender], options: argparse.Namespace) -> list[Contender]:
    skipped = {name.removeprefix(f"{job}/") for name in options.skip}
    return [
        each
        for each in contenders
        if not ({each.name, each.continues} & skipped or (each.is_peer and options.only_malmoi))
    ]


def run_job(
    contenders: list[Contender], results: dict[str, Result], folder: Path, options: argparse.Namespace
) -> Iterator[tuple[str, Measurement]]:
    """Fills `results`, and yields after each run. A contender that has failed is not run again."""
    for repeat in range(options.repeats):
        folder.mkdir()
        finished: dict[str, Path] = {}
        for contender in contenders:
            result = results[contender.name]
            has_had_enough = contender.is_slow and repeat >= (options.peer_repeats or options.repeats)
            if result.error or has_had_enough or (contender.continues and contender.continues not in finished):
                continue
            output = folder / contender.name
            if contender.continues:
                shutil.copytree(finished[contender.continues], output)
            run = run_once(contender, output, options.memory_cap * 1e9)
            result.runs.append(run)
            if not run.error:
                finished[contender.name] = output
                first = finished.get(contenders[0].name)
                if first and first != output and not contenders[0].is_peer:
                    result.output = check(contender, output, first, result.output)
            yield contender.name, run
        shutil.rmtree(folder)


def run_once(contender: Contender, output: Path, memory_cap: float) -> Measurement:
    output.mkdir(exist_ok=True)
    command = [part.replace(OUTPUT, str(output)) for part in contender.command]
    os.sync()  # or this run would pay for flushing the last one's files
    run = measure(command, HERE if contender.is_peer else output.parent, memory_cap)
    if contender.times_itself and not run.error:
        return Measurement(float((output / "seconds").read_text()), peak_bytes=0)
    return run


def check(contender: Contender, output: Path, first: Path, so_far: str) -> str:
    """Bytes are compared in every repeat, and ids in one."""
    if contender.check == "bytes" and so_far != DIFFERENT_BYTES:
        return "same bytes" if outputs.digest(output) == outputs.digest(first) else DIFFERENT_BYTES
    if contender.check == "ids" and not so_far:
        return outputs.agreement(outputs.row_hashes(first), outputs.row_hashes(output))
    return so_far


if __name__ == "__main__":
    sys.exit(main())
