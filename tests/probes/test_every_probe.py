"""What holds for every probe. A new one is picked up by itself."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from features import Workspace
from features.errors import UserError
from probes import Run
from probes.comparison.pairing import item_shares
from probes.running.computing import configure
from probes.running.registry import built_in_probes, find_probe
from probes.shared.display import style
from tests.planting import computed
from tests.tiny_models import knowing, tiny_bert, tiny_gpt2, tiny_t5

# Only for probes whose defaults are slow or need more rows.
QUICK = {
    "agreement": {"limit": 200, "control": True, "untrained": True},
    "attention": {"limit": 30},
    "classify": {"limit": 400, "label": "Number", "untrained": True},
    "erase": {"test_limit": 8},
    "pairs": {"limit": 6},
    "patch": {"limit": 12},
    "pca": {"limit": 40, "points": 10, "components": 2},
    "senteval": {"limit": 100, "task": "BShift"},
    "similarity": {"limit": 30, "other_layer": "1"},
    "spans": {"limit": 70, "seeds": 2, "tsne": "none"},
    "steer": {"limit": 60, "random_directions": 2, "strength": "1"},
    "structural": {"limit": 40, "rank": 2},
    "tpdn": {"fit": "ridge"},
}
QUICK_FLAGS = {
    "agreement": "--limit 140 --control --untrained --mdl",
    "attention": "--limit 60",
    "classify": "--limit 300",
    "erase": "--limit 60 --test-limit 8",
    "pairs": "--limit 6",
    "patch": "--limit 12",
    "pca": "--limit 40 --points 10 --components 2",
    "senteval": "--limit 100 --task Tense",
    "similarity": "--limit 30",
    "spans": "--limit 70 --seeds 2 --tsne none",
    "steer": "--random-directions 2 --strength 1",
    "structural": "--limit 30 --rank 2",
    "tpdn": "--limit 60 --fit ridge",
}
NUMBERS = ("value", "low", "high", "n")
PROPORTIONS = re.compile(r".*accuracy|majority|uu?as|nmi|cka|explained_variance|macro_f1")
every_probe = pytest.mark.parametrize("name", built_in_probes())
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_training")]


@pytest.fixture(scope="session")
def models(common_words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with knowing(common_words):
        return {
            "bert": str(tiny_bert(folder / "bert")),
            "gpt2": tiny_gpt2(folder / "gpt2"),
            "t5": tiny_t5(folder / "t5"),
            # A short window, so that rows are left out between those that are kept.
            "short": tiny_bert(folder / "short", max_position_embeddings=28),
        }


def quick(name, model):
    return {"model": model, "layer": 2, "limit": 60, **QUICK.get(name, {})}


def assert_sound(metrics):
    assert metrics.filter(layer=2)["value"].count() > 0
    assert not metrics.drop(NUMBERS).is_duplicated().any()
    for metric, value, low, high in metrics.drop_nulls("value")["metric", *NUMBERS[:3]].rows():
        assert low is None or low - 1e-9 <= value <= high + 1e-9, metric
        assert not PROPORTIONS.fullmatch(metric) or -1e-6 <= value <= 1 + 1e-6, metric


def assert_as_declared(run):
    for name, value, low in run.metrics.drop_nulls("value")["metric", "value", "low"].rows():
        least, most = (declared := run.declared[name]).range
        assert least is None or value >= least - 1e-6, name
        assert most is None or value <= most + 1e-6, name
        assert low is None or declared.interval, name
        assert not PROPORTIONS.fullmatch(name) or (least, most) == (0, 1), name
    # The items' scores add up to a value that the run reports.
    for items in item_shares(run.item_scores).partition_by("task", "corpus"):
        values = run.metrics.filter(metric=items["metric"][0])["value"]
        assert (values - items["score"].mean()).abs().min() < 1e-6


@every_probe
@pytest.mark.tracked
def test_the_command_reports_alike(probe, workspace, models, name, monkeypatch):
    """The one whole run of each probe, with its figures and MLflow."""
    # Small pictures, and no font to cut down. Other tests save figures as they are.
    for setting, value in {"savefig.dpi": 50, "pdf.fonttype": 3}.items():
        monkeypatch.setitem(style._SETTINGS, setting, value)
    bert, flags = models["bert"], QUICK_FLAGS.get(name, "--limit 60").split()
    outcome = probe("run", name, "--model", bert, "--layer", 2, "--json", *flags)
    run = outcome.json()

    assert (run["probe"], run["model"]) == (name, bert)
    assert "synthetic" in outcome.err and "Cannot log" not in outcome.err
    assert all(Path(path).is_file() for path in run["artifacts"])
    assert {".png", ".pdf", ".csv"} <= {Path(path).suffix for path in run["artifacts"]}
    assert all({"metric", "layer", *NUMBERS} <= set(row) for row in run["metrics"])
    assert_sound(pl.DataFrame(run["metrics"], infer_schema_length=None))
    stored = workspace.sql(f"select value from results where run_id = '{run['run_id']}'")
    assert stored["value"].to_list() == [row["value"] for row in run["metrics"]]
    assert_as_declared(Run.load(run["run_id"]))


@every_probe
@pytest.mark.parametrize("model", ["gpt2", "t5"])
def test_a_model_without_cls_or_mask_gives_sound_values(workspace, models, model, name):
    if model == "t5" and name in ("erase", "pairs", "patch", "steer", "surprisal"):
        with pytest.raises(UserError, match="no trained output head"):
            computed(workspace, name, **quick(name, models[model]))
        return
    assert_sound(computed(workspace, name, **quick(name, models[model])).metrics)


@every_probe
def test_what_else_is_stored_changes_no_number_nor_does_an_unused_option(
    workspace, models, tmp_path, name
):
    options = quick(name, models["short"]) | {"long": "leave-out"}
    crowded = Workspace(shutil.copytree(workspace.path, tmp_path / "crowded"))
    more = options | {"limit": 2 * options["limit"], "layer": "1-3"}
    experiment, study = configure(name, crowded.store, more)
    study.vectors(experiment.needs(study))
    changed = {"seed": 5, "storage": "float16", "drop_outliers": False}
    unused = {key: changed[key] for key in find_probe(name).unused_options() if key in changed}
    alone = computed(workspace, name, **options)
    among_others = computed(crowded, name, **options, **unused)

    assert any("left out at" in notice for notice in alone.notices)
    assert_frame_equal(alone.metrics, among_others.metrics, abs_tol=1e-3, rel_tol=1e-3)
