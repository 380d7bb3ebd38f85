"""Flink, Spark and Prism give the bytes of a local run, with the shipped configs as they are written."""

import json
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from cluster_support import ENGINE_JOBS, FILES, Faults, serving, wait_until, write_job
from support import ROOT, Built, malmoi, need

ENGINES = ROOT / "build/engines"
SERVERS = {
    "flink": f"--flink_job_server_jar={ENGINES}/flink/job-server.jar",
    "spark": f"--spark_job_server_jar={ENGINES}/spark/job-server.jar",
    "prism": f"--prism_location={ENGINES}/prism",
}
PACKAGES = "lang lang.invoke io net nio util util.concurrent util.concurrent.atomic".split()  # noqa: SIM905
QUICK_START = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
JAVA = ["-Xmx1g", *(f"--add-opens=java.base/java.{each}=ALL-UNNAMED" for each in PACKAGES)]
FLINK = {
    "jobmanager.rpc.address": "localhost",
    "jobmanager.memory.process.size": "1500m",
    "heartbeat.interval": 1000,
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 5,
    "restart-strategy.fixed-delay.delay": "3s",
    "rest.address": "localhost",
    "taskmanager.host": "localhost",
    "taskmanager.numberOfTaskSlots": 8,  # the config's parallelism, so that one task manager can finish alone
    "taskmanager.load-balance.mode": "SLOTS",
    "taskmanager.cpu.cores": 1,
    **{f"taskmanager.memory.{part}.size": "128m" for part in ("framework.heap", "framework.off-heap", "jvm-metaspace")},
    **{f"taskmanager.memory.{part}": "128m" for part in ("jvm-overhead.min", "jvm-overhead.max", "task.off-heap.size")},
    **{f"taskmanager.memory.{part}": "512m" for part in ("task.heap.size", "managed.size")},
    **{f"taskmanager.memory.network.{end}": "256m" for end in ("min", "max")},
}


@dataclass
class Engine:
    name: str
    faults: Faults
    """Of the processes that do the work."""
    task_managers: tuple = ()

    def arguments(self, folder, job):
        return ["run", write_job(folder, job), ROOT / f"run_configs/runners/{self.name}.yaml", SERVERS[self.name]]


def ask(url):
    with urllib.request.urlopen(url) as answer:
        return json.load(answer)


@pytest.fixture(scope="module")
def engine(request, tmp_path_factory):
    """A running cluster, with Beam's pool of Python workers beside it."""
    need((ENGINES / ".built").exists(), "the engines are not built; run `make test-engines`")
    name, folder = request.param, tmp_path_factory.mktemp(request.param)
    engine = Engine(name, Faults(folder))
    with ExitStack() as stack:

        def start(*arguments, environment=engine.faults.environment, **options):
            log = stack.enter_context((folder / "log").open("a"))
            return stack.enter_context(
                serving(*arguments, cwd=folder, env=environment | QUICK_START, stdout=log, **options)
            )

        def java(*arguments, **options):
            return start(*JAVA, "-cp", ENGINES / name / "job-server.jar", *arguments, program="java", **options)

        if name != "prism":
            start("-m", "apache_beam.runners.worker.worker_pool_main", "--service_port", 50000, port=50000)
        if name == "flink":
            (folder / "flink-conf.yaml").write_text("".join(f"{key}: {value}\n" for key, value in FLINK.items()))
            java("org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint", "-c", folder, port=8081)
            task_manager = ["org.apache.flink.runtime.taskexecutor.TaskManagerRunner", "-c", folder]
            engine.task_managers = java(*task_manager), java(*task_manager)
            wait_until(lambda: len(ask("http://127.0.0.1:8081/taskmanagers")["taskmanagers"]) == 2)
        elif name == "spark":
            (folder / "RELEASE").touch()  # with these two, the worker takes the folder for Spark's home
            (folder / "jars").symlink_to(ENGINES / "spark/lib")
            environment = engine.faults.environment | {"SPARK_HOME": str(folder), "SPARK_SCALA_VERSION": "2.12"}
            java("org.apache.spark.deploy.master.Master", "--host", "127.0.0.1", "--webui-port", 8090, port=7077)
            worker = ["org.apache.spark.deploy.worker.Worker", "--cores", 2, "--memory", "1g", "--webui-port", 8091]
            java(*worker, "spark://127.0.0.1:7077", environment=environment)
            wait_until(_has_spark_worker)
        yield engine


def _has_spark_worker():
    try:
        return ask("http://127.0.0.1:8090/json/")["aliveworkers"] == 1
    except (OSError, ValueError):
        return False


def run_on(engine, job, folder, faults):
    """Gives the digests, after checking that the run left no process behind."""
    done = malmoi(*engine.arguments(folder, job), "--json", env=faults.environment | QUICK_START)
    assert done.returncode == 0, done.stderr
    assert faults.survivors() == []
    built = Built(Path(json.loads(done.stdout)["path"]))
    assert built.counts()["duplicates"] > 0
    return built.digests()


@pytest.mark.parametrize("engine", ["flink"], indirect=True)
def test_flink_gives_the_local_bytes_with_a_task_manager_killed(engine, expected, faults, tmp_path):
    engine.faults.plan(r"\.tokens", nth=FILES // 2, victim=engine.task_managers[0].pid)
    assert run_on(engine, "mixed-word", tmp_path, faults) == expected("mixed-word")
    assert engine.task_managers[0].poll() == -signal.SIGKILL and engine.faults.writers(".tokens")
    jobs = sorted(ask("http://127.0.0.1:8081/jobs/overview")["jobs"], key=lambda job: job["start-time"])
    assert ask(f"http://127.0.0.1:8081/jobs/{jobs[-2]['jid']}/exceptions")["exceptionHistory"]["entries"]


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_spark_gives_the_local_bytes_with_an_error_that_passes(engine, expected, faults, tmp_path):
    engine.faults.plan(r"\.tokens", nth=3, victim="write")
    assert run_on(engine, "mixed-morph", tmp_path, faults) == expected("mixed-morph")
    assert engine.faults.has_struck and engine.faults.writers(".tokens")


@pytest.mark.parametrize("engine", ["prism"], indirect=True)
@pytest.mark.parametrize("job", ENGINE_JOBS)
def test_prism_gives_the_local_bytes(engine, job, expected, faults, tmp_path):
    """All three take the same portable graph, and a run takes over a minute on a JVM. So only Prism runs every job."""
    assert run_on(engine, job, tmp_path, faults) == expected(job)
    assert faults.writers(".tokens")


@pytest.mark.parametrize("engine", ["prism"], indirect=True)
class TestTheJobServer:
    def test_a_users_mistake_comes_back(self, engine, faults, tmp_path):
        settings = ["--set", "input.format=csv", "input.text=absent"]
        done = malmoi(*engine.arguments(tmp_path, "word"), *settings, env=faults.environment)
        assert (done.returncode, "absent" in done.stderr, faults.survivors()) == (2, True, [])

    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
    def test_there_is_one_and_it_ends_with_the_driver(self, engine, number, faults, tmp_path):
        faults.plan(r"results/encode", number=signal.SIGSTOP)  # in the third pipeline
        command = [sys.executable, "-m", "malmoi.pipeline", *map(str, engine.arguments(tmp_path, "word"))]
        with subprocess.Popen(command, env=faults.environment, stderr=subprocess.DEVNULL) as driver:
            wait_until(lambda: faults.has_struck)
            assert [each.name() for each in faults.survivors()].count("prism") == 1
            driver.send_signal(number)
            driver.send_signal(signal.SIGCONT)
        wait_until(lambda: not faults.survivors(), 20)

    def test_one_that_cannot_start_says_why(self, engine, tmp_path):
        (tmp_path / "server.jar").write_text("no jar")
        flags = ["--runner=FlinkRunner", f"--flink_job_server_jar={tmp_path}/server.jar"]
        done = malmoi("run", write_job(tmp_path, "word"), *flags)
        assert done.returncode == 1
        assert "the job server of FlinkRunner did not start" in done.stderr and "jarfile" in done.stderr
