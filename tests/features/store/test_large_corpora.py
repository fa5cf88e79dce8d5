"""A large corpus is read in part. Nothing that a run gives may differ."""

import shutil

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from features import Workspace
from features.building import planning
from features.store import corpus as corpora

pytestmark = pytest.mark.slow


@pytest.fixture
def as_large(monkeypatch):
    def switch():
        monkeypatch.setattr(corpora, "LARGE", 0)

    monkeypatch.setattr(planning, "BLOCK_WORDS", 400)
    return switch


@pytest.fixture
def table(tmp_path):
    rows = [
        f'"the  {noun} sees bird {n}, twice",{noun},{n % 2},{n % 7}'
        for n, noun in enumerate(["cat", "dog", "keys"] * 40)
    ]
    (tmp_path / "table.csv").write_text("\n".join(["text,noun,label,author", *rows]))
    return tmp_path / "table.csv"


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "cls"},
        {"unit": "word"},
        {"unit": "root", "site": "ff"},
        {"unit": "mask", "task": "agreement"},
        {"unit": "span", "task": "chunks"},
        {"site": "attention"},
        {"unit": "word", "corpus": "table"},
        {"unit": "word", "corpus": "table", "feed": "words"},
        {"corpus": "table", "template": "{noun}: {text}"},
    ],
    ids=str,
)
def test_the_vectors_are_the_same(workspace, as_large, table, tmp_path, bert, options):
    options = {"model": bert, "limit": 30, "layer": 2, **options}
    options |= {"corpus": table} if "corpus" in options else {}
    plain = Workspace(shutil.copytree(workspace.path, tmp_path / "plain"))
    expected = plain.vectors(**options)
    as_large()
    workspace.vectors(**options | {"limit": 10})
    found = workspace.vectors(**options)

    assert_frame_equal(found.rows, expected.rows)
    read = "maps" if options.get("site") == "attention" else "matrix"
    for pair in zip(getattr(found, read)(2), getattr(expected, read)(2), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-4)
    sets = "select feature_set from feature_sets"
    assert workspace.sql(sets).equals(plain.sql(sets))


@pytest.mark.parametrize(
    "arguments",
    [
        ["agreement"],
        ["classify", "--label", "upos"],
        ["classify", "--corpus", "table", "--group", "author"],
        ["classify", "--corpus", "table", "--target-column", "noun"],
    ],
    ids=" ".join,
)
def test_a_run_gives_the_same(probe, workspace, as_large, table, bert, undrawn, arguments):
    arguments = [table if each == "table" else each for each in arguments]
    command = "run", *arguments, "--model", bert, "--limit", 80, "--layer", 1, "--json"
    expected = probe(*command).json()
    as_large()
    found = probe(*command).json()

    assert found["metrics"] == expected["metrics"]
    assert workspace.sql("select count(*) from runs").item() == 2
    assert workspace.sql("select count(distinct feature_sets) from runs").item() == 1
