"""A conversation is kept whole, whichever form it was published in."""

import io
import json

import polars as pl
import pytest

from features.errors import UserError
from tests.features.corpora.format_samples import json_lines, problems, read, texts
from tests.features.corpora.test_cases import CASES, case, labels


def stored(tables):
    return list(map(json.loads, tables.columns["messages"]))


def published(name):
    return [json.loads(line)["messages"] for line in (CASES / name).read_text().splitlines()]


@pytest.mark.parametrize(
    "name", ["files/content_parts.jsonl", "inputs/tool_calls.jsonl", "inputs/tool_calls_null.jsonl"]
)
def test_every_field_of_a_message_is_kept(name):
    tables = case(name, strict=True)
    assert stored(tables) == published(name) and labels(tables) == list("0101")


def test_sharegpt_becomes_role_and_content():
    tables = case("files/sharegpt.jsonl", strict=True)
    assert stored(tables)[0] == [
        {"role": "user", "content": "Name something that lays eggs."},
        {"role": "assistant", "content": "A hen."},
    ]
    assert texts(tables) == texts(case("files/content_parts.jsonl")) and len(texts(tables)) == 4


@pytest.mark.parametrize("saving", ["csv", "pandas.csv", "parquet"])
def test_any_column_may_hold_them_however_it_is_saved(saving, tmp_path):
    name = "inputs/tool_calls_null.jsonl"
    chats = published(name)
    pl.read_ndjson(CASES / name).select(chat="messages").write_parquet(parquet := io.BytesIO())
    saved = {
        "csv": pl.DataFrame({"chat": map(json.dumps, chats)}).write_csv(),
        "pandas.csv": pl.DataFrame({"chat": map(repr, chats)}).write_csv(),
        "parquet": parquet.getvalue(),
    }
    tables = read(tmp_path, {f"a.{saving}": saved[saving]}, text_column="chat")
    assert stored(tables) == chats and texts(tables) == texts(case(name))


def test_raw_json_is_never_the_text(tmp_path):
    rows = [{"messages": [{"role": "user", "content": said}]} for said in ("Hi", "So", 5)]
    tables = read(tmp_path, {"a.jsonl": json_lines(*rows)}, text_column="messages")
    assert texts(tables) == ["Hi", "So"] and problems(tables)[0][:2] == (3, True)
    with pytest.raises(UserError, match="not a list of") as refusal:
        read(tmp_path, {"a.jsonl": json_lines({"messages": [{"speaker": "A", "says": "Hi"}]})})
    assert "--text-column" not in str(refusal.value)
