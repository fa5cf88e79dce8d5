"""What a corpus of `probe generate` knows of its examples beside their words."""

import numpy as np
import polars as pl

from features.store.written import LOG_PROBABILITY
from features.vectors.reading import Matrix
from probes.shared.labels.dataset import Dataset


def reply_log_probabilities(dataset: Dataset) -> Matrix | None:
    """(examples, 1). None unless all are generated replies, and their label is another column."""
    x = np.full((dataset.rows.height, 1), np.nan, np.float32)
    for name, own in dataset.by_test_corpus().items():
        corpus = dataset.corpora[name]
        if {"reply", LOG_PROBABILITY} <= set(corpus.column_names()):
            cells = corpus.read("columns", LOG_PROBABILITY).to_series()
            places = dataset.rows["sentence_id"].filter(own) - 1
            x[own, 0] = cells.gather(places).cast(pl.Float32, strict=False)
    return x if np.isfinite(x).all() and dataset.name != LOG_PROBABILITY else None
