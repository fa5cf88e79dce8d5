"""Real processes, ended in the worst places."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import probes
from features import Workspace
from probes.running.tracking.database import open_client
from tests.stores import assert_same_store, finish, shards, start, wait_for, write_text

pytestmark = [pytest.mark.tracked, pytest.mark.slow]
WAITING_PROBE = """
import pathlib, time
from probes import Probe

class Waiting(Probe):
    def needs(self, study):
        return {"x": study.need(study.corpus.select_sentences(3), "cls")}

    def run(self, study, features):
        pathlib.Path(__file__).with_suffix(".started").touch()
        time.sleep(200)
"""


def test_a_kill_at_every_write_of_an_import_and_a_build_is_survived(bert, tmp_path):
    corpus = write_text(tmp_path / "lines.txt", sentences=24)
    script = Path(__file__).with_name("kill_at_every_write.py")
    command = ["features", "build", "--model", bert, "--corpus", corpus, "--layer", "1,2"]
    finished = subprocess.run(
        [sys.executable, script, tmp_path, *command], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr

    whole, homes = tmp_path / "whole", sorted(tmp_path.glob("killed-*"))
    blocks = len(shards(whole)) // 2
    assert blocks >= 3 and len(homes) >= 10 + 2 * blocks
    for home in homes:
        assert_same_store(home, whole)
        assert not list(home.rglob("*.draft"))
        # The block being written, and the one that the model had begun meanwhile.
        assert (home / "passes").read_text().count("\n") <= blocks + 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_ends_as_killed(workspace, bert, undrawn, tmp_path, ending):
    (path := tmp_path / "waiting.py").write_text(WAITING_PROBE)
    workspace.vectors(model=bert, limit=3)
    handle_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(workspace.path, "run", path, "--model", bert, prelude=handle_ctrl_c)
    wait_for(path.with_suffix(".started").exists, process)

    def status():
        client = open_client(workspace.store)
        experiment = client.get_experiment_by_name("waiting")
        copies = client.search_runs([experiment.experiment_id]) if experiment else []
        return " and ".join(copy.info.status for copy in copies)

    wait_for(status, process)
    if ending == signal.SIGKILL:
        probes.run("agreement", model=bert, limit=200, layer=1)
        assert status() == "RUNNING"  # a live run is not taken for an orphan
    process.send_signal(ending)
    _, err = finish(process, -ending if ending == signal.SIGKILL else 128 + ending)
    if ending == signal.SIGKILL:
        probes.run("agreement", model=bert, limit=200, layer=1)

    assert status() == "KILLED" and "Traceback" not in err
    assert workspace.sql("select * from runs where probe = 'waiting'").is_empty()


def test_two_first_runs_at_once_while_a_notebook_reads(bert, tmp_path):
    home, arguments = tmp_path / "new", ("run", "agreement", "--model", bert, "--layer", 1)
    processes = [start(home, *arguments, "--limit", 900) for _ in range(2)]
    counts = []
    while any(process.poll() is None for process in processes) and not list(
        home.glob("store/runs/2*")
    ):
        counts.append(Workspace(home).sql("select count(vector) from activations").item())
        time.sleep(1)
    for process in processes:
        assert "Cannot log" not in finish(process)[1]

    assert counts == sorted(counts)
    alone = Workspace(tmp_path / "alone")
    probes.run("agreement", workspace=alone, model=bert, layer=1, limit=900)
    assert_same_store(home, alone.path)
    client = open_client(Workspace(home).store)
    copies = client.search_runs([client.get_experiment_by_name("agreement").experiment_id])
    assert [copy.info.status for copy in copies] == ["FINISHED"] * 2
