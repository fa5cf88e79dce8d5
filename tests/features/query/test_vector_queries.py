"""The macros and the ready-made queries over vectors, against NumPy."""

import duckdb
import numpy as np
import polars as pl
import pytest

import probes
from features import UserError
from features.settings import Settings
from features.study import Study

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def claims(workspace, bert, tmp_path):
    nouns = ["cat", "dog", "book", "key", "table"]
    texts = [f"the {a} {n} is on the {b}" for a in nouns for b in nouns for n in range(4)]
    labels = ["yes" if "cat" in text else "no" for text in texts]
    pl.DataFrame({"text": texts, "label": labels}).write_csv(tmp_path / "claims.csv")
    return workspace.vectors(model=bert, corpus=tmp_path / "claims.csv", unit="mean", task="labels")


def means(vectors, layer):
    return (vectors.where(pl.col("label") == k).matrix(layer).mean(axis=0) for k in ("no", "yes"))


def ready_made(probe, name, **values):
    settings = [f"--set={key}={value}" for key, value in values.items()]
    return probe("sql", "--file", name, *settings, "--format", "json")


def test_the_macros_equal_numpy(workspace, claims):
    x = claims.matrix(2)
    rows = workspace.sql("""
        with layer as (from activations where layer = 2)
        select vector_add(vector, vector_scale(vector_subtract(vector, mean), (select -0.5))) as v
        from layer, (select vector_mean(vector) as mean from layer) order by sentence_id""")
    np.testing.assert_allclose(rows["v"].to_list(), x - 0.5 * (x - x.mean(axis=0)), atol=1e-6)


def test_nulls_behave_as_in_sql(workspace):
    row = workspace.sql("""
        select vector_mean(v), vector_mean(if(false, v, null)), vector_add([1], null),
            vector_scale([1], null)
        from (values ([1, 2]), (null), ([2, 6])) as given(v)""").row(0)
    assert row == ([1.5, 4], None, None, None)


@pytest.mark.parametrize("call", ["add(v, [1, 2, 3])", "subtract(v, [1, 2, 3])", "mean(v)"])
def test_vectors_of_different_width_are_refused(workspace, call):
    with pytest.raises(UserError, match=r"vector_\w+ got vectors of different width: 2 and 3"):
        workspace.sql(f"select vector_{call} from (values ([1, 2]), ([1, 2, 3])) as given(v)")


def test_another_client_gets_the_macros(probe):
    client = duckdb.connect().execute(probe("sql", "--export").out)
    assert client.execute("select vector_subtract([3, 1], [1, 1])").fetchone() == ([2, 0],)


def test_means_by_label_and_their_difference(probe, claims):
    rows = ready_made(probe, "mean_by_label").json()
    np.testing.assert_allclose([row["mean"] for row in rows], list(means(claims, 3)), atol=1e-5)

    (row,) = ready_made(probe, "difference_of_means", layer=1, label="no").json()
    no, yes = means(claims, 1)
    np.testing.assert_allclose(row["direction"], no - yes, atol=1e-5)


@pytest.mark.slow
def test_a_projection_covers_the_corpora_that_were_read_alike(probe, workspace, bert, claims):
    options = {"model": bert, "unit": "mean", "layer": 2}
    probes.run("classify", corpus="claims", classifier="mass-mean", grouping=False, **options)
    other = workspace.vectors(corpus="sample", limit=5, **options)
    workspace.vectors(corpus="sample", limit=5, template="so {text}", **options)
    workspace.vectors(corpus="sample", limit=5, untrained=True, **options)
    study = Study(workspace.store, Settings(model=bert, layer="2"))
    study.vectors(study.need(other.rows, "mean", edit=probes.Edit(1, "all", add=np.ones(32))))
    # A slice, such as the `label` of erase, is one more column of every run's results.
    (results,) = workspace.store.runs.glob("*/views/results.parquet")
    pl.read_parquet(results).with_columns(label=pl.lit(None, pl.String)).write_parquet(results)
    rows = pl.DataFrame(ready_made(probe, "projection").json()).sort("sentence_id")

    no, yes = means(claims.where(pl.col("split") == "train"), 2)
    for vectors in (claims, other):
        expected = (vectors.matrix(2) - (no + yes) / 2) @ (yes - no)
        found = rows.filter(corpus=vectors.corpus.name)["score"]
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert rows.filter(corpus="claims")["label"].equals(claims.rows["label"])


@pytest.mark.parametrize(
    ("unit", "task"), [("cls", "past_present"), ("word", "agreement"), ("mask", "agreement")]
)
def test_a_vector_stands_beside_its_own_text_and_label(workspace, bert, unit, task):
    vectors = workspace.vectors(model=bert, unit=unit, task=task, layer=1, limit=30)
    found = workspace.sql(f"from labelled_activations where task = '{task}' and layer = 1")
    keys = ["sentence_id", "word_id", "text", "label", "split"]
    assert set(vectors.rows[keys].rows()) <= set(found[keys].rows())
    assert set(found[keys[:2] + keys[3:]].rows()) <= set(
        vectors.corpus.examples.filter(task=task)[keys[:2] + keys[3:]].rows()
    )


def test_the_nearest_sentences(probe, claims):
    rows = ready_made(probe, "nearest_neighbours", text="the Dog 2 is on the key").json()

    unit = claims.matrix(3) / np.linalg.norm(claims.matrix(3), axis=1, keepdims=True)
    target = unit[claims.rows["text"].index_of("the dog 2 is on the key")]
    expected = np.sort(unit @ target)[::-1][1:11]
    assert [row["similarity"] for row in rows] == pytest.approx(expected, abs=1e-5)


def test_an_empty_answer_says_what_is_missing(probe, workspace, bert):
    assert "needs vectors of words or sentences" in ready_made(probe, "nearest_neighbours").err
    workspace.vectors(model=bert, unit="word", layer=1, limit=5)
    outcome = ready_made(probe, "nearest_neighbours", layer=1, word="zebra")
    assert outcome.json() == [] and "matches word=zebra." in outcome.err
