"""The package as users and Dataflow's workers get it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from cluster_support import write_job
from support import ROOT, Built, write_files

API = """
import json, pipeline, transforms
from malmoi.pipeline import Dataset, job, load_config, run
result = run(load_config("config.yaml"), workers=1)
Dataset.open(result.path).encoder()
print(json.dumps([job.__file__, result.reused, pipeline.OWNER, transforms.OWNER]))
"""
STAGE = """
import shutil, sys
from apache_beam.portability.api import beam_runner_api_pb2 as api
from malmoi.pipeline import load_config
from malmoi.pipeline.runners import dataflow
from malmoi.pipeline.runners.choosing import choose_runner
from malmoi.transforms.beam.steps import Start
config = load_config({"input": {"paths": "gs://my-bucket/in"}}, sys.argv[1])
runner = choose_runner(config.runner, None, [])
job = runner.build(lambda pipeline: pipeline | Start([0]), None, **dataflow.OFFLINE).run().job
for environment in job.proto_pipeline.components.environments.values():
    for path in (api.ArtifactFilePayload.FromString(each.type_payload).path for each in environment.dependencies):
        if path.endswith(".tar.gz"):
            shutil.copy(path, "malmoi.tar.gz")
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    """A copy, because building writes beside the sources."""
    copy = tmp_path / "project"
    for name in ("pipeline", "transforms", "run_configs"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(project, faults):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", ".", cwd=project)
    return next(project.glob("*.whl"))


def git_url(project, faults):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        call("git", *command, cwd=project)
    return f"git+{project.as_uri()}"


def staged_by_dataflow(project, faults):
    faults.forbid_connections()
    config = project / "run_configs/runners/dataflow.yaml"
    call(sys.executable, "-c", STAGE, config, cwd=project.parent, env=faults.environment)
    return project.parent / "malmoi.tar.gz"


@pytest.mark.parametrize("package", [wheel, git_url, staged_by_dataflow])
def test_the_installed_package_runs(package, project, faults, expected, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    call(sys.executable, "-m", "pip", "install", *offline, "--target", site, package(project, faults))
    for source in (path for name in ("pipeline", "transforms") for path in (project / name).rglob("*.*")):
        assert (site / "malmoi" / source.relative_to(project)).exists()
    shutil.rmtree(project)

    write_job(home, "word")
    write_files(home, dict.fromkeys(["pipeline.py", "transforms.py"], "OWNER = 'user'"))
    # -S skips the .pth files through which an editable install is found.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": paths}}
    printed = call(sys.executable, "-S", site / "bin/malmoi", "run", "config.yaml", **options)
    assert Built(Path(printed.splitlines()[-1])).digests() == expected("word")
    answer = json.loads(call(sys.executable, "-S", "-c", API, **options))
    assert answer == [str(site / "malmoi/pipeline/job/__init__.py"), True, "user", "user"]
