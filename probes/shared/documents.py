"""The independent units of unlabelled text: its documents, or else its sentences."""

import numpy as np
import polars as pl

from features import Corpus
from features.corpora.readers.cells import find_column
from features.store.frames import rows_with
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import group_indices

FEWEST_DOCUMENTS = 10  # for an interval; with fewer, it is about more sentences of the same ones


def documents_of(corpus: Corpus, rows: pl.DataFrame, fewest: int = FEWEST_DOCUMENTS) -> Array:
    """Each row's document, from 0. A sentence without one stands alone, with its repeats."""
    ids = rows["sentence_id"].unique()
    known = rows_with(corpus.scan("sentences"), ids).select(
        "sentence_id",
        sentence=pl.col("sort_key").cast(pl.String),
        document=pl.format("{}: {}", "source", "document"),  # some formats count anew in each file
    )
    names = corpus.column_names()
    if column := find_column(names, "group") or find_column(names, "document"):
        cells = rows_with(corpus.scan("columns"), ids)
        cells = cells.select("sentence_id", document=pl.col(column).replace("", None))
        known = known.drop("document").join(cells, on="sentence_id")
    own = rows[["sentence_id"]].join(known, on="sentence_id", how="left", maintain_order="left")
    documents = own["document"].fill_null(own["sentence"])
    units = documents if documents.n_unique() >= fewest else own["sentence"]
    return group_indices(units.rank("dense"), rows.height)


def shared_out(groups: Array, parts: int) -> Array:
    """Each row's part, from 0. Whole groups are dealt out in one fixed, shuffled order."""
    return np.asarray(np.random.default_rng(0).permutation(groups.max() + 1)[groups] % parts)
