"""The sentences of a large corpus that a run uses, with their words."""

import polars as pl

from features.store.frames import rows_with


class Excerpt:
    """It grows by what it is asked for, so asking again reads nothing."""

    def __init__(self, sentences: pl.LazyFrame, words: pl.LazyFrame) -> None:
        self._sources = sentences, words
        self._held = sentences.clear().collect(), words.clear().collect()

    def holding(self, sentence_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        held = self._held[0]["sentence_id"]
        if not sentence_ids.is_in(held.implode()).all():
            wanted = pl.concat([held, sentence_ids.drop_nulls().cast(pl.Int64)]).unique()
            sentences, words = (rows_with(source, wanted) for source in self._sources)
            self._held = sentences, words
        return self._held
