"""Choosing what a reader sees of a component: its sentences, and its strongest features."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from features import Corpus
from probes.pca.exploration import Exploration
from probes.shared.statistics.arrays import Array

PARTS = ("low", "middle", "high")
_FROM_THE_MIDDLE = 4
_LEAST_COVER = 0.05


@dataclass(frozen=True)
class Quote:
    """A sentence, cut around the word or span that was read."""

    sentence_id: int
    before: str
    marked: str
    after: str
    genre: str | None
    repeats: int

    def as_text(self, width: int | None = None) -> str:
        """With the marked word in brackets. A sentence over `width` is cut to the words near it."""
        marked = f"[{self.marked}]" if self.marked else ""
        repeats = f" ×{self.repeats}" if self.repeats > 1 else ""
        before, after = self.before, self.after
        if width:
            before, after = re.sub(r"\s+", " ", before), re.sub(r"\s+", " ", after)
            room = max(2, width - len(marked) - len(repeats))
            if len(before) > (kept := max(room // 3, room - len(after), 1)):
                before = "…" + before[len(before) - kept + 1 :].split(" ", 1)[-1]
            if len(after) > (kept := room - len(before)):
                after = after[: max(0, kept - 1)].rsplit(" ", 1)[0] + "…"
        return before + marked + after + repeats


class Quoter:
    """Quotes the rows of an exploration. The same place in equal sentences is one, repeated."""

    def __init__(self, found: Exploration, corpus: Corpus) -> None:
        place = pl.struct("sort_key", "word_id", "end_word_id", "position")
        self._rows = found.rows.with_columns(repeats=pl.len().over(place))
        self._distinct = found.rows.select(place.is_first_distinct().arg_true()).to_series()
        self._scores = found.fit.scores
        self._texts = corpus.sentences["sentence_id", "text", "genre"]
        self._words = corpus.words
        self._sentence_ids = corpus.words["sentence_id"].to_numpy()

    def along(self, pc: int, count: int) -> dict[str, list[tuple[float, Quote]]]:
        """The scores and sentences of each end, from the outside in, and those at the median."""
        distinct, scores = self._distinct.to_numpy(), self._scores[:, pc - 1]
        ranked = distinct[np.argsort(scores[distinct], kind="stable")]
        count = min(count, len(ranked) // 2)
        rest = ranked[count : len(ranked) - count]
        start = max(0, (len(rest) - _FROM_THE_MIDDLE) // 2)
        chosen = (ranked[:count], rest[start : start + _FROM_THE_MIDDLE], ranked[::-1][:count])
        return {
            part: list(zip(scores[rows].tolist(), self.quotes(rows), strict=True))
            for part, rows in zip(PARTS, chosen, strict=True)
        }

    def quotes(self, rows: Array) -> list[Quote]:
        chosen = self._rows[rows].join(self._texts, on="sentence_id", maintain_order="left")
        return [self._quote(row) for row in chosen.iter_rows(named=True)]

    def _quote(self, row: dict[str, Any]) -> Quote:
        text, start, end = row["text"], 0, 0
        if first := row["word_id"]:
            offset = int(np.searchsorted(self._sentence_ids, row["sentence_id"])) - 1
            start = self._words["char_start"][offset + first]
            end = self._words["char_end"][offset + (row["end_word_id"] or first)]
        pieces = text[:start], text[start:end], text[end:]
        return Quote(row["sentence_id"], *pieces, row["genre"], row["repeats"])


def strongest(found: Exploration, pc: int, end: str, count: int) -> list[dict[str, Any]]:
    """The best features of an end, without those that restate another or cover little of it."""
    features = found.enriched.filter(
        pl.col("inside") >= _LEAST_COVER, pc=pc, end=end, redundant=False
    )
    return features.head(count).to_dicts()
