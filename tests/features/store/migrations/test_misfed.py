"""Sets of layerprobe 0.2 whose input was wrong are superseded, and all others stay in use.

That release made built-by-0.2.zip with tiny models: the sets below, and a run of `pairs` with
instruct, whose `bos_token` opens a turn. gpt2's chat template has no beginning token.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from features import Workspace
from features.store.runs import stored_runs
from features.store.sets import stored_sets
from tests.stores import shards

RIGHT = [
    {
        "model": "instruct",
        "corpus": "plain.txt",
        "unit": "mean",
        "bos": False,
        "drop_outliers": False,
    },
    {"model": "instruct", "corpus": "plain.txt", "chat": True},
    {"model": "gpt2", "corpus": "plain.txt", "unit": "last"},
    {"model": "bert", "corpus": "plain.txt", "site": "scores"},
]
PAIRS = {"corpus": "endings.csv", "site": "scores", "unit": "pair"}
WRONG = [
    {"model": "instruct", "corpus": "plain.txt", "unit": "last"},
    {"model": "instruct", "corpus": "chats.jsonl", "chat": True},  # a message has reasoning
    {"model": "instruct", **PAIRS},
    {"model": "gpt2", "corpus": "plain.txt", "chat": True},
    {"model": "gpt2", **PAIRS, "template": "{text} {ending}"},
    {"model": "bert", "corpus": "special.txt"},
    {"model": "bert", "corpus": "unspaced.txt", "site": "scores"},
]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("loads")]


@pytest.fixture
def old(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("built-by-0.2.zip"), tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    return Workspace(".")


def test_the_right_sets_stay_in_use_and_the_wrong_ones_are_built_again(old, tmp_path):
    sets, before = old.sql("from feature_sets where rows > 0"), shards(old.path)
    superseded = set(sets.filter(sets["model"].str.ends_with("(superseded)"))["feature_set"])
    in_use = {old.vectors(**wanted).feature_set for wanted in RIGHT}

    assert shards(old.path) == before
    assert len(superseded) == len(WRONG) and in_use == set(sets["feature_set"]) - superseded
    for wanted in WRONG:
        again, new = (each.vectors(**wanted) for each in (old, Workspace(tmp_path / "new")))
        assert again.feature_set not in superseded
        np.testing.assert_allclose(again.matrix(-1), new.matrix(-1), atol=1e-4, err_msg=str(wanted))
    (run,) = stored_runs(old.store)
    assert "superseded" in run.outdated


@pytest.mark.parametrize("archive", ["format-1.zip", "format-2.zip"])
def test_scores_from_rounded_logits_are_superseded_and_never_found(archive, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[3] / "formats" / archive, tmp_path)
    for path in tmp_path.glob("store/features/*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "bfloat16"}))
    sets = stored_sets(Workspace(tmp_path).store)
    scores = [each for each in sets if each.recipe.site in ("logits", "lens", "scores")]

    assert scores and scores == [each for each in sets if each.manifest.superseded]
    assert not any(each.pool.items_of(block) for each in scores for block in each.blocks())
