import csv
import io
import json
import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import probes
from features import UserError, Workspace
from features.query import catalogue
from features.store.frames import write_frame
from features.store.runs import RunRecord, writing_run
from tests.planting import metric
from tests.stores import shards, write_text

FIXED_COLUMNS = {
    "sentences": "corpus sentence_id split text",
    "words": "corpus sentence_id word_id form",
    "examples": "corpus task example_id sentence_id label split",
    "feature_sets": "feature_set model revision variant untrained_seed corpus site unit dim rows",
    "activations": "feature_set model corpus site unit dim layer sentence_id example_id "
    "word_id part head vector",
    "runs": "run_id probe model corpus options time",
    "results": "run_id probe model corpus metric layer value low high n "
    "attractors task scheme site pc head relation",
    "predictions": "run_id layer example_id label predicted",
}

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def running_duckdb():
    """Here each query starts its own, as it does for users."""


@pytest.fixture
def words(workspace, bert, tmp_path):
    return workspace.vectors(model=bert, corpus=write_text(tmp_path / "lines.txt"), unit="word")


@pytest.mark.slow
def test_the_views_have_the_same_columns_and_types_when_empty_and_when_full(
    workspace, bert, tmp_path
):
    probes.run("agreement", model=bert, limit=200, layer=1)
    empty = Workspace(tmp_path / "empty")

    for view, columns in FIXED_COLUMNS.items():
        rows, nothing = workspace.sql(f"from {view} limit 1"), empty.sql(f"from {view}")
        assert (rows.height, nothing.height) == (1, 0)
        assert set(columns.split()) <= set(rows.columns)
        assert rows.schema == nothing.schema
    assert not empty.path.exists()


def test_every_view_of_the_manual_exists_before_its_probe_has_run(empty_workspace):
    page = (Path(__file__).parents[3] / "docs/store.md").read_text()
    table = page.partition("| View |")[2].partition("\n\n")[0]
    views = re.findall(r"^\| `(\w+)`", table, re.M)

    assert "tree_scores" in views
    assert all(empty_workspace.sql(f"from {view}").is_empty() for view in views)


def test_a_filter_on_set_and_layer_opens_only_those_files(workspace, bert, words):
    workspace.vectors(model=bert, corpus="lines", unit="cls")
    connection = workspace.connect()
    for shard in shards(workspace.path):
        if (shard.parents[1].name, shard.parent.name) != (words.need.recipe.id, "layer-02"):
            shard.write_bytes(shard.read_bytes()[:4] + b"\xff" * 40 + shard.read_bytes()[44:])

    query = "select count(*), sum(vector[1]) from activations where "
    count, total = connection.execute(
        f"{query} feature_set = '{words.feature_set}' and layer = 2"
    ).fetchone()
    assert (count, total) == (
        words.rows.height,
        pytest.approx(words.matrix(2)[:, 0].sum(), abs=1e-3),
    )
    with pytest.raises(duckdb.Error):
        connection.execute(f"{query} layer = 1").fetchone()


def test_nearest_neighbours(probe, words):
    rows = probe(
        "sql",
        "--file",
        "nearest_neighbours",
        "--set",
        "word=Cat",
        "--set",
        "layer=2",
        "--format",
        "json",
    ).json()

    unit = words.matrix(2) / np.linalg.norm(words.matrix(2), axis=1, keepdims=True)
    similarities = np.sort(unit @ unit[words.rows["form"].index_of("cat")])[::-1]
    assert [row["similarity"] for row in rows] == pytest.approx(similarities[1:11], abs=1e-5)


def test_norm_by_layer(probe, words):
    rows = probe("sql", "--file", "norm_by_layer", "--format", "json").json()

    norms = [np.linalg.norm(words.matrix(layer), axis=1).mean() for layer in range(4)]
    assert [row["mean_norm"] for row in rows] == pytest.approx(norms, rel=1e-5)


def test_top_sentences(probe, words):
    rows = probe("sql", "--file", "top_sentences", "--set", "neuron=5", "--format", "json").json()

    top = words.rows[np.argsort(-words.matrix(3)[:, 4])[:10]]
    assert [(row["sentence_id"], row["form"]) for row in rows] == top["sentence_id", "form"].rows()


@pytest.mark.slow
def test_best_layer(probe, bert):
    run = probes.run("agreement", model=bert, limit=200)
    (row,) = probe("sql", "--file", "best_layer", "--format", "json").json()

    layer = metric(run, "best_layer")["value"]
    assert (row["layer"], row["value"]) == (layer, metric(run, "accuracy", layer=layer)["value"])


def test_best_layer_gives_an_attention_head_as_a_place_and_not_as_a_score(probe, bert):
    run = probes.run("attention", model=bert, limit=60, layer=1)
    rows = probe("sql", "--file", "best_layer", "--format", "json").json()

    assert [row["metric"] for row in rows] == ["uuas", "uuas_gain"]
    assert {row["head"] for row in rows} == {metric(run, "best_head")["value"]}


@pytest.mark.parametrize("name", [path.stem for path in catalogue.SQL.glob("queries/*.sql")])
def test_ready_made_queries_run_on_an_empty_workspace(probe, name):
    assert probe("sql", "--file", name, "--format", "json").json() == []


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{}'",
        "with x as (copy (select 1) to '{}') select 1",
        "select 1; copy (select 1) to '{}'",
        "explain analyze copy (select 1) to '{}'",
        "/* é */ EXPORT DATABASE '{}'",
        "attach '{}'",
        "drop view sentences",
        "create table t as select 1",
    ],
)
def test_sql_is_read_only(probe, tmp_path, query):
    outcome = probe("sql", query.format(tmp_path / "written"))

    assert outcome.status == 2 and "read-only" in outcome.err
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "query",
    [
        "select 'copy; (drop)' as \"update\"; -- done",
        "pivot (select split, length > 9 as long from sentences) on long using count(*)",
        "describe activations",
        "show tables",
        "summarize examples",
        "explain select * from words",
    ],
)
def test_queries_that_only_read_are_allowed(probe, query):
    assert probe("sql", query, "--format", "json").json()


def test_a_wrong_query_gets_duckdbs_message_and_the_views(probe):
    outcome = probe("sql", "select * from vectors")
    assert outcome.status == 2 and "vectors" in outcome.err and "activations" in outcome.err


def test_output_formats_keep_values_and_text(probe, tmp_path):
    query = "select '=1+1' t, '[bold]x' b, -2 n, 'nan'::float f, [1.5::float] v, sum(1) s"

    assert probe("sql", query, "--format", "json").json() == [
        {"t": "=1+1", "b": "[bold]x", "n": -2, "f": None, "v": [1.5], "s": 1}
    ]
    assert "[bold]x" in probe("sql", query).out
    probe("sql", query, "--output", tmp_path / "out.csv")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert (row["t"], row["n"], json.loads(row["v"])) == ("'=1+1", "-2", [1.5])


def test_the_exported_script_gives_another_client_the_views(probe, words, tmp_path):
    probe("sql", "--export", "--output", tmp_path / "views.sql")
    client = duckdb.connect()
    client.execute((tmp_path / "views.sql").read_text())

    count = client.execute(
        "select count(*) from activations join words using (corpus, sentence_id, word_id)"
    )
    assert count.fetchone() == (4 * words.rows.height,)


def test_a_late_error_is_no_short_result_and_repeated_names_are_numbered(workspace):
    with pytest.raises(UserError, match="too late"):
        workspace.sql("select if(i < 3e6, i, error('too late')) from range(3000001) as rows(i)")
    assert workspace.sql("select 1 as a, 2 as a").to_dicts() == [{"a": 1, "a_1": 2}]


def test_a_parameter_is_a_value_and_never_sql(probe):
    text = "'); drop view words; --"
    rows = probe("sql", "select getvariable('w') as w", "--set", f"w={text}", "--format", "json")
    assert rows.json() == [{"w": text}]


def test_an_interval_comes_as_text(probe):
    query = """select timestamp '2020-01-02' - timestamp '2020-01-01' as "a ""gap", 1 as n"""
    assert probe("sql", query, "--format", "json").json() == [{'a "gap': "1 day", "n": 1}]


def test_a_file_never_gets_another_format_than_its_ending_says(probe, tmp_path):
    outcome = probe("sql", "select 1", "--output", tmp_path / "rows.xlsx")
    assert outcome.status == 2 and ".csv" in outcome.err
    assert not (tmp_path / "rows.xlsx").exists()


def test_runs_whose_columns_differ_in_name_and_type_share_a_view(workspace):
    tables = [
        pl.DataFrame({"size": [1], "kind": [None], "filename": ["a"]}),
        pl.DataFrame({"kind": ["x"], "size": [0.5], "step": [7]}),
        pl.DataFrame({"step": ["last"], "size": [None]}),
    ]
    for number, rows in enumerate(tables):
        record = RunRecord(f"run-{number}", f"it's {number}", "m", "r", "c", "h", {}, "2020", {})
        with writing_run(workspace.store, record) as folder:
            write_frame(rows, folder / "views" / "mine.parquet")

    assert workspace.sql("select * exclude (model, corpus) from mine").rows() == [
        ("run-0", "it's 0", 1.0, None, "a", None),
        ("run-1", "it's 1", 0.5, "x", None, "7"),
        ("run-2", "it's 2", None, None, None, "last"),
    ]
