"""The user's own rows, with the surprisal of their words beside them."""

import json
from itertools import count

import polars as pl

from features import Corpus

SCORES = ["surprisal", "plain_surprisal", "tokens"]


def with_surprisals(corpus: Corpus, words: pl.DataFrame) -> pl.DataFrame:
    """In the order of its files. A row with a word that was not scored has nulls."""
    if not corpus.layout:
        return words.select("sentence_id", "word_id", "form", *SCORES)
    if "rows" in corpus.layout.roles:
        rows, places = _word_rows(corpus, corpus.layout.roles)
        word_ids = pl.int_ranges(pl.col("end") - pl.col("size") + 1, pl.col("end") + 1)
        owned = places.with_row_index("row").with_columns(word_id=word_ids).explode("word_id")
        words = owned.cast({"word_id": pl.Int32}).join(words, on=["sentence_id", "word_id"])
    else:
        rows, places = corpus.columns.drop("sentence_id"), corpus.sentences
        words = words.with_columns(row=(pl.col("sentence_id") - 1).cast(pl.UInt32))
    is_whole = ~pl.col("surprisal").has_nulls()
    sums = words.group_by("row").agg(pl.when(is_whole).then(pl.col(SCORES).sum()))
    scores = places.with_row_index("row").join(sums, on="row", how="left", maintain_order="left")
    both = rows.hstack([scores[name].alias(_free(name, rows.columns)) for name in SCORES])
    # A corpus numbers the rows without a label last.
    file = pl.col("sentence_id").min().over("source")
    return both[places.select(pl.arg_sort_by(file, "line")).to_series()]


def _word_rows(corpus: Corpus, roles: dict[str, str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that --join-by made into texts; and where each stood, and its last word's id."""
    rows, places = [], []
    for cells, source in zip(corpus.columns.to_dicts(), corpus.sentences["source"], strict=True):
        sentence_id, lines, end = cells.pop("sentence_id"), json.loads(cells.pop(roles["rows"])), 0
        columns = {
            name: json.loads(cell) if cell and cell.startswith("[") else [cell] * len(lines)
            for name, cell in cells.items()
        }
        rows.append(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))
        for line, word in zip(lines, columns[roles["text"]], strict=True):
            end += (size := len(word.split()))
            places.append((sentence_id, source, line, size, end))
    names = ["sentence_id", "source", "line", "size", "end"]
    return pl.concat(rows), pl.DataFrame(places, names, orient="row")


def _free(name: str, taken: list[str]) -> str:
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if each not in taken)
