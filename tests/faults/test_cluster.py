"""Builds spread over real processes on loopback. Ray's usage reporting is off."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from features import Workspace
from probes import generate
from tests.stores import assert_same_store, finish, shards, start, wait_for, write_text
from tests.tiny_models import tiny_gpt2

pytestmark = pytest.mark.slow
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or `ray start` would report that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # or the tests beside these would starve the workers
}
ON_ONE_CORE = """
import atexit, os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
atexit.register(lambda: print(*sys.modules))
"""
ANOTHER_USER = """
import ray, sys
ray.init(sys.argv[1])
holder = ray.remote(num_cpus=1)(type("Holder", (), {})).remote()
ray.get(holder.__ray_ready__.remote())
print("holding a core", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def sentences():
    return 1500


@pytest.fixture
def build(bert, sentences, tmp_path):
    """The arguments of a build of several blocks, which `tmp_path / "single"` holds already."""
    corpus = write_text(tmp_path / "lines.txt", sentences)
    Workspace(tmp_path / "single").vectors(model=bert, corpus=corpus, layer=3)
    return ("features", "build", "--model", bert, "--corpus", corpus, "--layer", 3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def test_an_array_of_processes_builds_the_same_store(build, tmp_path):
    for process in [start(tmp_path / "array", *build, "--shard", f"{i}/2") for i in (1, 2)]:
        finish(process)

    assert_same_store(tmp_path / "array", tmp_path / "single")


@pytest.mark.skipif(sys.platform != "linux", reason="allots a core")
@pytest.mark.parametrize("sentences", [6000])  # time enough for the kill
def test_ray_builds_the_same_store_although_a_worker_is_killed(build, tmp_path):
    pytest.importorskip("ray")
    home = tmp_path / "ray"
    process = start(home, *build, "--ray", prelude=ON_ONE_CORE, RAY_ADDRESS="", **QUIET_RAY)
    wait_for(lambda: shards(home), process)
    children = psutil.Process(process.pid).children(recursive=True)
    workers = [child for child in children if "_Worker" in " ".join(child.cmdline())]
    for worker in workers:
        worker.kill()
    unfinished = len(shards(home)) < len(shards(tmp_path / "single"))
    imported = finish(process)[0].split()

    assert len(workers) == 1 and unfinished
    assert "ray" in imported and "torch" not in imported
    assert_same_store(home, tmp_path / "single")


def test_ray_joins_a_busy_cluster_by_its_address_to_build_and_to_generate(build, tmp_path):
    pytest.importorskip("ray")
    model, corpus = tiny_gpt2(tmp_path / "gpt2"), write_text(tmp_path / "asked.txt", sentences=9)
    here = generate(workspace=Workspace(tmp_path / "here"), model=model, corpus=corpus, name="own")
    replying = ("generate", "--model", model, "--corpus", corpus, "--name", "own")
    # Without this file a head asks the clouds' metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    port, member = free_port(), {**QUIET_RAY, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--num-cpus=2"]
    command += [f"--port={port}", "--include-dashboard=false", "--disable-usage-stats"]
    settings = {**os.environ, **member, "HOME": str(tmp_path), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as head:
        try:
            assert any("Ray runtime started" in line for line in head.stdout)
            other = [sys.executable, "-c", ANOTHER_USER, address := f"127.0.0.1:{port}"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen(other, env=settings, **pipes) as user:
                assert any("holding a core" in line for line in user.stdout)
                finish(start(tmp_path / "ray", *build, "--ray", address, **member))
                finish(start(tmp_path / "replies", *replying, "--ray", address, **member))
        finally:
            head.send_signal(signal.SIGTERM)

    assert_same_store(tmp_path / "ray", tmp_path / "single")
    on_ray = Workspace(tmp_path / "replies").corpus("own")
    assert on_ray.columns["reply"].to_list() == here.columns["reply"].to_list()


def test_a_cluster_that_does_not_answer_is_named(probe, bert):
    pytest.importorskip("ray")
    address = f"127.0.0.1:{free_port()}"
    outcome = probe("features", "build", "--model", bert, "--unit", "cls", "--ray", address)

    assert outcome.status == 2 and f"No Ray cluster answers at {address}" in outcome.err
