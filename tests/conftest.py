"""Fixtures for all tests: a tiny model, a fresh workspace, and the command line."""

import json
import logging
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    if item.get_closest_marker("browser") and not shutil.which("chromedriver"):
        pytest.skip("needs Chromium and chromedriver")


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """The folder of a random BERT with 3 layers, 4 heads and 32 dimensions."""
    from tests.tiny_models import tiny_bert

    return str(tiny_bert(tmp_path_factory.mktemp("models") / "tiny-bert"))


@pytest.fixture(scope="session")
def _template(tmp_path_factory):
    """Making MLflow's database and the sample takes seconds, so each test copies them."""
    from features import Workspace
    from probes.running.tracking.database import open_client

    workspace = Workspace(tmp_path_factory.mktemp("template"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        open_client(workspace.store)
    workspace.corpus("sample")
    return workspace.path


@pytest.fixture
def workspace(_template, tmp_path, monkeypatch):
    """A workspace that holds only the sample corpus. PROBE_HOME names it."""
    from features import Workspace

    home = shutil.copytree(_template, tmp_path / "home")
    monkeypatch.setenv("PROBE_HOME", str(home))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Workspace(home)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def probe(workspace, capsys):
    """Run the command line in this process: `probe("run", "agreement", "--json").json()`."""
    import cli

    def invoke(*arguments):
        log, handler = logging.getLogger("layerprobe"), signal.getsignal(signal.SIGTERM)
        capsys.readouterr()
        try:
            with pytest.raises(SystemExit) as ending:
                cli.main([str(argument) for argument in arguments])
        finally:
            log.handlers, log.propagate = [], True
            signal.signal(signal.SIGTERM, handler)
        return Outcome(ending.value.code, *capsys.readouterr())

    return invoke
