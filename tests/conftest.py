"""Fixtures for all tests: a tiny model, a fresh workspace, and the command line."""

import gc
import json
import logging
import shutil
import signal
from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

# Otherwise the collector takes a fifth of the time that importing torch and MLflow takes.
gc.set_threshold(700_000)


def pytest_collection_finish():
    gc.freeze()  # the collector need not search the imported modules again, only what tests make


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    if item.get_closest_marker("browser") and not shutil.which("chromedriver"):
        pytest.skip("needs Chromium and chromedriver")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_work(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBE_HOME", str(tmp_path_factory.mktemp("stray")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _commands_made_once():
    """Typer would make every command anew for each call."""
    import typer.main

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session")
def _duckdb():
    import duckdb

    return duckdb.connect(config={"temp_directory": ""})


@pytest.fixture(autouse=True)
def running_duckdb(_duckdb, monkeypatch):
    """A query gets an empty database in one DuckDB, since starting DuckDB is most of its time.

    Tests of the views themselves override this fixture.
    """
    from features.query.catalogue import view_statements

    def connect(store, query):
        connection = _duckdb.cursor().execute("attach or replace ':memory:' as empty; use empty")
        for statement in view_statements(store, query):
            connection.execute(statement)
        return connection

    monkeypatch.setattr("features.query.queries.connect", connect)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """The folder of a random BERT with 3 layers, 4 heads and 32 dimensions."""
    from tests.tiny_models import tiny_bert

    return str(tiny_bert(tmp_path_factory.mktemp("models") / "tiny-bert"))


@pytest.fixture(scope="session")
def _template(tmp_path_factory):
    """A third of the sample. Making it takes time, so each test copies it."""
    from features import Workspace
    from features.corpora.sample import corpus as sample

    workspace = Workspace(tmp_path_factory.mktemp("template"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "_RECIPE", [(make, count // 3) for make, count in sample._RECIPE])
        workspace.corpus("sample")
    return workspace.path


@pytest.fixture(scope="session")
def common_words(_template):
    """Those of the sample. Its rarer words are left for a tokenizer to split."""
    from features import Workspace

    forms = Workspace(_template).corpus("sample").words["form"].str.to_lowercase()
    return sorted(word for word, count in Counter(forms).items() if word.isalpha() and count > 9)


@pytest.fixture(scope="session")
def _copy_of_new_database(tmp_path_factory):
    """Likewise MLflow's database, which is made only if a test comes to need one."""
    from probes.running.tracking.database import _create

    original = tmp_path_factory.mktemp("mlruns") / "mlflow.db"

    def copy_to(target):
        if not original.exists():
            _create(original)
        target.parent.mkdir(exist_ok=True)
        shutil.copy(original, target)

    return copy_to


@pytest.fixture(scope="session")
def _extractors():
    return {}


@pytest.fixture
def loads(_extractors, monkeypatch):
    """The models that were loaded. The same files really load only once, as that is slow.

    A test of loading itself overrides this fixture.
    """
    from features.vectors import models

    asked, load = [], models._load

    def load_once(spec, device):
        asked.append(spec)
        if not Path(spec.name).is_dir() or spec.tokenizer:
            return load(spec, device)
        paths = filter(Path.is_file, Path(spec.name).rglob("*.*"))
        files = tuple((path.name, hash(path.read_bytes())) for path in paths)
        key = frozenset(files), replace(spec, name=""), device
        if key not in _extractors:
            _extractors[key] = load(spec, device)
        models.unload()
        return copy(_extractors[key])

    monkeypatch.setattr(models, "_load", load_once)
    return asked


@pytest.fixture
def workspace(_template, _copy_of_new_database, loads, tmp_path, monkeypatch, request):
    """A workspace that holds only a third of the sample corpus. PROBE_HOME names it."""
    from features import Workspace

    home = shutil.copytree(_template, tmp_path / "home")
    monkeypatch.setenv("PROBE_HOME", str(home))
    monkeypatch.setattr("probes.running.tracking.database._create", _copy_of_new_database)
    if not request.node.get_closest_marker("tracked"):
        monkeypatch.setattr("probes.running.execute.begin_copy", lambda *run: lambda ending: None)
    return Workspace(home)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are made, but saved as one blank pixel: rendering is half of a small run's time."""
    from matplotlib.figure import Figure
    from matplotlib.image import imsave

    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: imsave(file, [[0]], format="png"))


@pytest.fixture
def brief_training(monkeypatch):
    """For tests of whether things run, not of how well they fit."""
    for name, value in {
        "shared.classifiers.mlp.MAX_CHECKS": 1,
        "shared.classifiers.mlp.EPOCHS_PER_CHECK": 1,
        "shared.classifiers.mlp.MIN_STEPS_PER_CHECK": 1,
        "shared.statistics.tsne.TSNE_STEPS": 250,  # the fewest that scikit-learn takes
        "structural.projection.MAX_CHECKS": 2,
        "tpdn.network.MAX_EPOCHS": 1,
    }.items():
        monkeypatch.setattr(f"probes.{name}", value)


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
            log.setLevel(logging.NOTSET)
            signal.signal(signal.SIGTERM, handler)
        return Outcome(ending.value.code, *capsys.readouterr())

    return invoke
