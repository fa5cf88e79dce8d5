import json
import signal
import socket
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import probes
from probes.running.tracking.database import open_client
from probes.running.tracking.ui import _prepared_pages
from tests.stores import finish, start


@pytest.mark.slow
@pytest.mark.tracked
def test_the_ui_serves_the_runs_of_a_moved_workspace_and_stops(workspace, bert, tmp_path):
    run = probes.run("agreement", model=bert, limit=200, layer="1,2")
    home = workspace.path.rename(tmp_path / "it's [a] 100%20#? home")
    figure = "accuracy_by_layer.png"
    process = start(home, "ui", "--port", 0)
    try:
        address = urlsplit(process.stdout.readline().removeprefix("Open ").strip())

        def ask(path, body=None):
            opener = build_opener(ProxyHandler({}))
            request = Request(
                f"http://{address.netloc}/{path}",
                body and json.dumps(body).encode(),
                {"Content-Type": "application/json"},
            )
            with opener.open(request, timeout=60) as answer:
                return answer.read()

        assert address.hostname == "127.0.0.1" and b"<title>MLflow" in ask("")
        _, _, experiment, page = address.fragment.split("/")
        assert page.startswith("runs?")
        found = ask("api/2.0/mlflow/runs/search", {"experiment_ids": [experiment]})
        (copy,) = json.loads(found)["runs"]
        assert {"key": "layerprobe.run_id", "value": run.run_id} in copy["data"]["tags"]
        stored = home / "store" / "runs" / run.run_id / "artifacts" / figure
        served = ask(f"get-artifact?run_id={copy['info']['run_id']}&path={figure}")
        assert served == stored.read_bytes()
    finally:
        process.terminate()
        finish(process, 128 + signal.SIGTERM)
    with socket.socket() as connection:
        assert connection.connect_ex((address.hostname, address.port)) != 0


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_the_headings_of_the_charts_differ_in_their_first_letters(workspace, bert):
    probes.run("pca", model=bert, limit=40, layer=2, site="hidden,ff", points=10, components=2)
    _prepared_pages(workspace.store, "pca")
    tags = open_client(workspace.store).get_experiment_by_name("pca").tags
    view = json.loads(tags["mlflow.sharedViewState.layerprobe"])
    headings = {each["uuid"]: each["name"][:15] for each in view["compareRunSections"]}
    assert len({headings[chart["metricSectionId"]] for chart in view["compareRunCharts"]}) == 4


def test_a_port_in_use_is_named(probe):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = probe("ui", "--port", taken.getsockname()[1])
    assert outcome.status == 2 and "--port" in outcome.err


def test_a_team_server_is_pointed_to_without_its_password(probe, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:secret@127.0.0.1:1")
    outcome = probe("ui")
    assert outcome.status == 2 and "http://127.0.0.1:1" in outcome.err
    assert "secret" not in outcome.err


@pytest.mark.slow
def test_an_experiment_without_runs_is_named(probe):
    outcome = probe("ui", "agreement")
    assert outcome.status == 2 and "probe run agreement" in outcome.err
