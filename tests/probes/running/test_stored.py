"""What a notebook does."""

import numpy as np
import polars as pl
import pytest

import probes
from features import UserError, Workspace

TABLE = {"text": [f"<b>the {n} is here" for n in range(60)], "label": [0, 1] * 30}


def test_a_frame_is_the_corpus_that_its_file_is(workspace, tmp_path):
    pandas = pytest.importorskip("pandas")
    pl.DataFrame(TABLE).write_csv(tmp_path / "t.csv")
    expected = workspace.corpus(tmp_path / "t.csv").hash
    for frame in (pl.DataFrame(TABLE), pandas.DataFrame(TABLE)):
        assert workspace.add_corpus("test", frame).hash == expected


@pytest.mark.parametrize("kind", [list, np.array, pl.Series])
def test_texts_are_kept_as_written(workspace, kind):
    texts = ["one,\n two", '"three"', "007"]
    workspace.add_corpus("mine", kind(texts))
    assert workspace.corpus("mine").sentences["text"].to_list() == texts


@pytest.mark.parametrize("data", [[], [1, 2], {"text": ["a"]}, [__file__], ["a", " "]])
def test_what_is_no_corpus_is_refused(workspace, data):
    with pytest.raises(UserError, match=r"list of strings|file names|is empty"):
        workspace.add_corpus("mine", data)


def test_a_corpus_stands_for_itself_and_for_no_other(workspace, bert, tmp_path):
    frame = pl.DataFrame(TABLE).with_columns(stars=pl.lit("five"))
    first = workspace.add_corpus("mine", frame)
    chosen = workspace.corpus(first, label_column="stars")
    vectors = workspace.vectors(model=bert, corpus=chosen, task="labels", layer=-1, limit=3)

    assert set(vectors.rows["label"]) == {"five"} and vectors.layers == (3,)
    np.testing.assert_array_equal(vectors.matrix(-1), vectors.matrix(3))
    with pytest.raises(UserError, match="another workspace"):
        Workspace(tmp_path / "other").corpus(first)
    workspace.add_corpus("mine", frame.head(9))
    with pytest.raises(UserError, match="has changed"):
        workspace.corpus(first)
    with pytest.raises(UserError, match="no layer -5"):
        workspace.vectors(model=bert, layer=-5)


def test_runs_are_listed_loaded_shown_and_compared(workspace, bert, undrawn):
    corpus = workspace.add_corpus(
        "mine", pl.DataFrame(TABLE).with_columns(label=pl.format("<i>{}", "label"))
    )
    first, second = (
        probes.run("classify", model=bert, corpus=corpus, layer=[1, -1], classifier=kind)
        for kind in ("linear", "mass-mean")
    )
    assert probes.runs()["run_id"].to_list() == [first.run_id, second.run_id]
    loaded = probes.Run.load(first.run_id[-6:])
    assert loaded.metrics.equals(first.metrics) and loaded.artifacts == first.artifacts
    assert probes.Run.load("classify").run_id == second.run_id
    assert loaded.fitted(-1).reads["layer"] == 3

    compared = probes.compare(first, second.run_id, metric="auroc")
    areas = second.metrics.filter(metric="auroc")["value"].to_list()
    assert compared.tables["curves"][:, 2].to_list() == pytest.approx(areas)
    for page in (loaded._repr_html_(), compared._repr_html_()):
        assert "<table>" in page and "data:image/png" in page and "<i>" not in page
    with pytest.raises(UserError, match="names no run"):
        probes.Run.load("nothing")
