"""The output of `probe sql`, over several batches."""

import json

import polars as pl
import pytest

MANY = """
    select i, 'é,' || i as t, if(i = 1, null, [i, 0.5, 'nan'::float]) as v
    from range(5000) r(i)"""
LATE_ERROR = "select if(i < 3e5, i, error('too late')) from range(300001) as rows(i)"


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_a_file_gets_every_row(probe, tmp_path, ending):
    probe("sql", MANY, "--output", path := tmp_path / f"rows.{ending}")
    rows = getattr(pl, f"read_{ending}")(path)

    assert rows["i"].to_list() == list(range(5000)) and rows["t"][-1] == "é,4999"
    last = json.loads(rows["v"][-1]) if ending == "csv" else rows["v"][-1].to_list()
    assert rows["v"][1] is None and last[:2] == [4999, 0.5]
    assert last[2] is None or ending == "parquet"


def test_no_rows_still_give_the_columns(probe, tmp_path):
    probe("sql", f"{MANY} where false", "--output", tmp_path / "none.parquet")
    assert pl.read_parquet(tmp_path / "none.parquet").schema["v"] == pl.List(pl.Float32)
    assert probe("sql", f"{MANY} where false", "--format", "csv").out == "i,t,v\n"


def test_a_pipe_gets_every_row_and_a_terminal_the_first_and_the_count(probe, monkeypatch):
    query = "select i, range(i, i + 100) as v from range(5000) r(i)"
    lines = probe("sql", query).out.splitlines()
    assert len(lines) == 5002 and lines[-1] == "4999  [4999, 5000, 5001, … 100 in all]"

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    shown = probe("sql", query).out
    assert "of 5,000 rows" in shown and "[39, 40, 41, …" in shown and "[40, " not in shown


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_late_error_spares_the_earlier_file(probe, tmp_path, ending):
    (folder := tmp_path / "out").mkdir()
    (path := folder / f"rows.{ending}").write_text("earlier")
    outcome = probe("sql", LATE_ERROR, "--output", path)

    assert outcome.status == 2 and "too late" in outcome.err and "Cannot write" not in outcome.err
    assert list(folder.iterdir()) == [path] and path.read_text() == "earlier"


def test_parquet_needs_a_file_that_can_be_written(probe, tmp_path):
    assert "--output" in probe("sql", "select 1", "--format", "parquet").err
    assert "Cannot write" in probe("sql", "select 1", "--output", tmp_path / "no/a.parquet").err
