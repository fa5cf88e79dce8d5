"""Outliers: the few huge vectors that can decide any analysis of variance or distance.

A causal model parks such an activation on its first token, and some on the first full stop.
"""

import textwrap
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.extraction.requests import Layer
from features.extraction.units import OUTLIER_NORM, UNITS
from features.messages import counted, ranges
from features.study import Study
from probes.shared.folds import Mask
from probes.shared.statistics.arrays import Array

# About what the first principal component holds where there are no outliers.
NOTABLE_SHARE = 0.05
MOST = 0.5
_NAMES_SHOWN, _LONGEST_NAME = 3, 40


def screen_outliers(study: Study, vectors: Vectors) -> Mask:
    """Which rows to analyse: those that are outliers at no layer, or with --keep-outliers all.

    Outliers that are dropped are counted, and so are kept ones that hold much of the variance.
    """
    keep, drop = np.ones(vectors.rows.height, bool), study.settings.drop_outliers
    if not keep.size:
        return keep
    huge, small = {}, {}
    for layer in vectors.layers:
        norms = _norms(vectors, layer)
        median = np.median(norms)
        huge[layer], small[layer] = norms > OUTLIER_NORM * median, norms < median / OUTLIER_NORM

    # Small vectors hold most of the variance only where the median one is itself huge.
    if found := _find(vectors, small, MOST):
        problem = (
            "Most vectors are huge, so any result would be about their size: the others are "
            f"{_describe(vectors, found, f'under 1/{OUTLIER_NORM} of')} The huge ones: "
            f"{_commonest(vectors, ~found.ends)}."
        )
        if drop:
            raise UserError(f"{problem} Choose another --unit, such as mean, or --keep-outliers.")
        study.tell(problem)
    if found := _find(vectors, huge, 0 if drop else NOTABLE_SHARE):
        facts = _describe(vectors, found, f"over {OUTLIER_NORM} times")
        facts += f" Commonest: {_commonest(vectors, found.ends)}."
        if drop:
            study.tell(f"Outliers left out of every layer: {facts} --keep-outliers keeps them.")
            return np.asarray(~found.ends.any(axis=1))
        study.tell(f"Outliers may decide this result: {facts}")
    return keep


@dataclass(frozen=True)
class _Found:
    ends: Mask  # (rows, ends): the vectors that stand out at any of those layers
    shares: dict[Layer, float]  # how much of a layer's variance goes if their rows do


def _norms(vectors: Vectors, layer: Layer) -> Array:
    """(rows, ends). A span has two ends, and each is measured alone."""
    norms = np.empty((vectors.rows.height, UNITS[vectors.unit].rows or 1))
    for rows, batch in vectors.batches(layer):
        norms[rows] = np.linalg.norm(batch.reshape(len(rows), norms.shape[1], -1), axis=2)
    return norms


def _find(vectors: Vectors, marked: dict[Layer, Mask], least_share: float) -> _Found | None:
    """The marked vectors of those layers where they hold at least this share of the variance."""
    shares = {}
    for layer, ends in marked.items():
        if ends.any() and (whole := _variance(vectors, layer, np.ones(len(ends), bool))):
            share = 1 - _variance(vectors, layer, np.asarray(~ends.any(axis=1))) / whole
            if share >= least_share:
                shares[layer] = share
    return _Found(np.any([marked[layer] for layer in shares], axis=0), shares) if shares else None


def _describe(vectors: Vectors, found: _Found, size: str) -> str:
    layers = [layer for layer in found.shares if layer is not None]
    where = f" at layer{'s' if len(layers) > 1 else ''} {ranges(layers)}" if layers else ""
    return (
        f"{found.ends.any(axis=1).sum():,} of {counted(len(found.ends), 'vector')} "
        f"({vectors.model.name}, {vectors.site}/{vectors.unit}) with {size} the median norm and "
        f"up to {max(found.shares.values()):.1%} of the variance{where}."
    )


def _variance(vectors: Vectors, layer: Layer, chosen: Mask) -> float:
    """The chosen rows' squared distances from their own mean, added up."""
    total, squares = np.zeros(()), 0.0
    for rows, batch in vectors.batches(layer):
        x = batch[chosen[rows]].astype(np.float64)
        total, squares = total + x.sum(axis=0), squares + np.vdot(x, x)
    return float(squares - np.vdot(total, total) / max(1, chosen.sum()))


def _commonest(vectors: Vectors, marked: Mask) -> str:
    """The words at which the marked vectors were read; their sentences, where no word was."""
    corpus, rows = vectors.corpus, vectors.rows
    word = pl.col("word_id") if "word_id" in rows else pl.lit(None)
    read = {
        "span": [word, pl.col("end_word_id")],
        "before": [word - 1],
        "last": [pl.col("length")],
        "mask": [pl.lit(None)],
    }.get(vectors.unit, [word])
    rows = (
        rows.drop("text", "length", strict=False)
        .with_row_index("number")
        .join(
            corpus.sentences["sentence_id", "text", "length"],
            on="sentence_id",
            maintain_order="left",
        )
    )
    places = pl.concat(
        rows.filter(at_end).select("number", "sentence_id", "text", word_id=word_id.cast(pl.Int32))
        for word_id, at_end in zip(read, marked.T, strict=True)
    ).unique()  # both ends of a span may be one word
    places = places.join(corpus.words, on=["sentence_id", "word_id"], how="left")
    # Where the first words differ, it is their place that makes them huge.
    by_place = places.filter(word_id=1)["form"].n_unique() > 1

    def name(word_id: int | None, form: str | None, text: str) -> str:
        if word_id == 1 and by_place:
            return "first word"
        if form is None and vectors.unit == "subword":
            return "token outside the words"
        return repr(form or textwrap.shorten(text, _LONGEST_NAME, placeholder="…"))

    names = Counter(name(*place) for place in places["word_id", "form", "text"].rows())
    ranked = sorted(names, key=lambda name: (-names[name], name))
    shown = ", ".join(f"{name} ({names[name]:,})" for name in ranked[:_NAMES_SHOWN])
    return f"{shown} and others" if len(ranked) > _NAMES_SHOWN else shown
