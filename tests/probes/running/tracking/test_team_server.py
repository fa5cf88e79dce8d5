"""Against a real MLflow server on loopback, as a team would run one."""

import getpass
import os
import socket
import subprocess
import sys

import pytest

import probes
from probes.running.tracking.database import SETTINGS, open_client
from tests.guesser import Guesser
from tests.stores import start, wait_for

pytestmark = [pytest.mark.tracked, pytest.mark.slow, pytest.mark.usefixtures("undrawn")]


@pytest.fixture(scope="module")
def server(tmp_path_factory, _copy_of_new_database):
    folder = tmp_path_factory.mktemp("team")
    _copy_of_new_database(folder / "mlflow.db")
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = trial.getsockname()[1]

    def answers():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    environment = os.environ | SETTINGS | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        try:
            wait_for(answers, process)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture
def client(server, workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    return open_client(workspace.store)


def copies(client, name):
    experiment = client.get_experiment_by_name(name)
    found = (
        client.search_runs([experiment.experiment_id], order_by=["start_time"])
        if experiment
        else []
    )
    return list(found)


def test_a_run_has_its_user_and_files_and_leaves_the_environment_alone(client, bert):
    before = {name: value for name, value in os.environ.items() if name in SETTINGS}
    probes.run(Guesser, model=bert, experiment="whole")
    (copy,) = copies(client, "whole")

    assert (copy.info.status, copy.info.user_id) == ("FINISHED", getpass.getuser())
    assert "metrics.csv" in [each.path for each in client.list_artifacts(copy.info.run_id)]
    assert {name: value for name, value in os.environ.items() if name in SETTINGS} == before == {}


def test_a_deleted_experiment_stays_deleted_until_somebody_restores_it(client, bert, caplog):
    client.delete_experiment(deleted := client.create_experiment("old"))
    probes.run(Guesser, model=bert, experiment="old")
    assert client.get_experiment(deleted).lifecycle_stage == "deleted"
    assert "--experiment" in caplog.text

    client.restore_experiment(deleted)
    probes.run(Guesser, model=bert, experiment="old")
    assert [copy.info.status for copy in copies(client, "old")] == ["FINISHED"] * 2


def test_rm_deletes_our_run_and_no_colleagues(client, probe, bert):
    theirs = client.create_run(client.create_experiment("shared")).info.run_id
    probes.run(Guesser, model=bert, experiment="shared")

    assert probe("runs", "rm", "--experiment", "shared").status == 0
    assert [copy.info.run_id for copy in copies(client, "shared")] == [theirs]


def test_a_killed_run_is_marked(client, workspace, bert, tmp_path):
    probes.run(Guesser, model=bert)  # so that the process has no model to load
    (file := tmp_path / "stuck.py").write_text(
        "import time\nfrom tests import guesser\n"
        "class Stuck(guesser.Guesser):\n    run = lambda *_: time.sleep(300)\n"
    )

    def is_shown_as(status):
        return lambda: [copy.info.status for copy in copies(client, "stuck")] == [status]

    with start(workspace.path, "run", file, "--model", bert) as process:
        try:
            wait_for(is_shown_as("RUNNING"), process, every=0.5)
        finally:
            process.kill()
    wait_for(is_shown_as("KILLED"), every=0.5)
