"""What is checked before any work, and the graphs of runners that cannot run here."""

import itertools
import json
import signal
import threading
import time
import traceback
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import pytest

from cluster_support import wait_until, write_job
from malmoi.pipeline.runners import choosing
from malmoi.pipeline.runners.choosing import choose_runner
from malmoi.pipeline.runners.execution import Execution
from malmoi.pipeline.runners.options import as_flags, scrub
from malmoi.transforms.beam.context import WorkerContext
from malmoi.transforms.beam.steps import Start, Step
from malmoi.transforms.errors import MalmoiError, UserError
from support import ROOT, malmoi

DASK = {"runner": "DaskRunner", "dask_client_address": "tcp://127.0.0.1:9"}
DATAFLOW = {"runner": "DataflowRunner", "project": "my-project", "region": "asia-northeast3"}


@pytest.mark.parametrize("name", ["dataflow", "flink", "spark", "prism"])
def test_a_dry_run_opens_no_connection(name, faults, tmp_path):
    faults.forbid_connections()
    configs = [write_job(tmp_path, "deduplicated"), ROOT / f"run_configs/runners/{name}.yaml"]
    # test_install.py builds the source distribution, from a copy of the project.
    settings = ["input.paths=gs://my-bucket/in/*.txt", "output.path=gs://my-bucket/out", "runner.setup_file=null"]
    done = malmoi("run", *configs, "--dry-run", "--json", "--set", *settings, env=faults.environment)
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    assert (plan["runner"].lower(), plan["stages"]) == (f"{name}runner", ["scan", "tokenize", "write"])


@pytest.mark.parametrize(
    ("options", "path", "extra"),
    [(DASK, "/data", "dask"), (DATAFLOW, "/data", "gcp"), ({}, "s3://b/k", "aws"), ({}, "gs://b/k", "gcp")],
)
def test_a_missing_extra_is_named(options, path, extra, monkeypatch):
    monkeypatch.setattr("malmoi.transforms.libraries.find_spec", lambda module: None)
    with pytest.raises(UserError, match=f"needs the extra `{extra}`"):
        choose_runner(options, None, [path])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runner": "NoSuchRunner"}, "unknown runner NoSuchRunner"),
        ({"runner": "DaskRunner"}, "needs a scheduler"),
        (DASK | {"dask_adress": "x"}, "--dask_adress is neither"),
        (DATAFLOW, "needs --temp_location"),
        (DATAFLOW | {"temp_location": "/tmp"}, "must look like gs://"),
        ({"direct_running_mode": "multi_processing"}, "no effect"),
        ({"gcs_performance_metrics": True}, "no effect"),
        ({"direct_runner_bundle_repeat": "often"}, "invalid int value"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        choose_runner(options, None, [])


@pytest.mark.parametrize(("options", "path", "warns"), [(DASK, "/data", 1), (DASK, "s3://b/k", 0), ({}, "/data", 0)])
def test_a_remote_runner_warns_of_local_paths(options, path, warns, monkeypatch):
    warnings = []
    monkeypatch.setattr(choosing._log, "warning", lambda text, *values: warnings.append(text % values))
    choose_runner(options, None, [path])
    assert sum("/data is a local path" in warning for warning in warnings) == warns


def test_yaml_values_become_flags():
    options = {"use_public_ips": False, "streaming": False, "no_auth": True, "dry_run": True, "labels": {"a": "b"}}
    assert as_flags(options | {"experiments": ["x", "y"]}) == [
        *("--no_use_public_ips", "--no_auth", "--dry_run=true", '--labels={"a": "b"}'),
        *("--experiments=x", "--experiments=y"),
    ]


def test_secrets_are_scrubbed():
    options = {"s3_session_token": "first", "environment_config": {"env": {"API_KEY": "second"}}, "a": "x://u:third@h"}
    assert scrub("first second third at tcp://me:p@ss@host/", options) == "(hidden) (hidden) (hidden) at tcp://host/"


def test_a_workers_error_loses_its_secrets(tmp_path):
    secret = "not-for-any-log"

    def graph(pipeline):
        pipeline | Start([secret]) | Step(float, output=float)

    with pytest.raises(MalmoiError, match=r"could not convert string to float: '\(hidden\)'") as caught:
        choose_runner({"s3_secret_access_key": secret}, 1, []).run(graph, WorkerContext(), lambda: None)
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_local_workers_run_side_by_side_and_lose_no_element(tmp_path):
    def emit(task):
        (tmp_path / f"started-{task}").touch()
        wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
        for number in range(120_000):
            if number % 1000 == 0:
                time.sleep(0.02)  # so that the stream outlasts the one second of Beam's flush timer
            yield number % 4, number

    def note(group):
        (tmp_path / f"count-{group[0]}").write_text(str(len(list(group[1]))))

    def graph(pipeline):
        pipeline | Start([0, 1]) | beam.FlatMap(emit) | beam.GroupByKey() | beam.Map(note)

    choose_runner({}, 2, []).run(graph, WorkerContext(), lambda: None)
    assert [path.read_text() for path in tmp_path.glob("count-*")] == ["60000"] * 4


def test_ctrl_c_cancels_a_remote_job():
    is_waiting, cancelled = threading.Event(), threading.Event()

    def wait_until_finish():
        is_waiting.wait(30)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        cancelled.wait(30)

    result = SimpleNamespace(wait_until_finish=wait_until_finish, cancel=cancelled.set)
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    execution = Execution(lambda: result)
    with pytest.raises(KeyboardInterrupt):
        execution.wait(is_waiting.set, 0.1)
    execution.cancel()
    signal.signal(signal.SIGUSR1, earlier)
    assert cancelled.is_set()


@pytest.mark.parametrize("failures", [2, 100])
def test_a_job_that_cannot_be_polled_is_asked_again_and_then_cancelled(failures, monkeypatch):
    monkeypatch.setattr("malmoi.pipeline.runners.execution._POLLING_PAUSE_SECONDS", 0)
    asked, cancelled = itertools.count(), threading.Event()

    def wait_until_finish():
        assert next(asked) >= failures, "Job did not reach to a terminal state"  # as Dataflow's result says it
        return "DONE"

    execution = Execution(
        lambda: SimpleNamespace(wait_until_finish=wait_until_finish, cancel=cancelled.set, state="RUNNING")
    )
    with pytest.raises(AssertionError) if failures > 2 else nullcontext():
        execution.wait(lambda: None, 0.01)
    assert cancelled.is_set() == (failures > 2)


def test_dataflow_names_its_job_and_why_it_failed(monkeypatch, command, tmp_path):
    """The service cannot be reached, so a stand-in answers with Beam's own result and exception."""
    from apache_beam.runners.dataflow import dataflow_runner

    reason = "Workflow failed. Causes: Project my-project has insufficient quota(s) to execute this workflow."
    pins = []

    def wait_until_finish():
        message = f"Dataflow pipeline failed. State: FAILED, Error:\n{reason}"
        raise dataflow_runner.DataflowRuntimeException(message, None)

    def run_pipeline(self, pipeline, options):
        pins.extend(Path(options.get_all_options()["requirements_file"]).read_text().split())
        assert options.get_all_options()["requirements_cache"] is None  # so that Beam stages the packages
        result = dataflow_runner.DataflowPipelineResult(SimpleNamespace(id="2026-01-01_42"), self)
        monkeypatch.setattr(type(result), "state", "FAILED")
        result.wait_until_finish = wait_until_finish
        return result

    monkeypatch.setattr(dataflow_runner.DataflowRunner, "run_pipeline", run_pipeline)
    monkeypatch.setattr("apache_beam.io.gcp.gcsio.GcsIO.is_soft_delete_enabled", lambda *_: False)
    printed = []
    monkeypatch.setattr("malmoi.pipeline.cli.console.say", lambda text, stream: printed.append(text))
    configs = [write_job(tmp_path, "word"), ROOT / "run_configs/runners/dataflow.yaml"]
    assert (
        reason
        in command("run", *configs, "--no_auth", "--set", "tokenizer={kind: morph, analyzer: kiwi}", status=1)["error"]
    )
    url = "https://console.cloud.google.com/dataflow/jobs/asia-northeast3/2026-01-01_42?project=my-project"
    assert f"Dataflow job 2026-01-01_42: {url}" in printed
    assert {
        f"{name}=={version(name)}" for name in ("pyarrow", "pydantic", "numpy", "tokenizers", "gcsfs", "kiwipiepy")
    } <= set(pins)
    assert not [pin for pin in pins if pin.startswith(("apache", "malmoi", "pytest"))]
    assert {f"{name}=={version(name)}" for name in ("pydantic-core", "kiwipiepy-model", "markupsafe")} <= set(pins)


def test_dataflows_workers_do_not_impersonate():
    options = {"runner": "DataflowRunner", "project": "p", "region": "r", "temp_location": "gs://bucket/tmp"}
    runner = choose_runner(options | {"impersonate_service_account": "a@p.example"}, None, [])
    assert runner.options.keys() - runner.worker_options.keys() == {"impersonate_service_account"}
