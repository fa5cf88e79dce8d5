"""Outliers: the few huge vectors that can decide any analysis of variance or distance.

A causal model parks such an activation on its first token, and some on the first full stop.
"""

import textwrap
from collections import Counter

import numpy as np
import polars as pl

from features.extraction.requests import Layer
from features.extraction.units import OUTLIER_NORM, UNITS
from features.messages import counted, ranges
from features.study import Study
from features.vectors.reading import Vectors
from probes.shared.folds import Mask

# About what the first principal component holds where there are no outliers.
NOTABLE_SHARE = 0.05
_NAMES_SHOWN, _LONGEST_NAME = 3, 40


def screen_outliers(study: Study, vectors: Vectors) -> Mask:
    """Which rows to analyse: all, or with --drop-outliers those that are outliers at no layer.

    Outliers that are dropped are counted, and so are kept ones that hold much of the variance.
    """
    keep, drop = np.ones(vectors.rows.height, bool), study.settings.drop_outliers
    if not keep.size:
        return keep
    huge = {layer: _huge(vectors, layer) for layer in vectors.layers}
    shares = {at: _share(vectors, at, found) for at, found in huge.items() if found.any()}
    layers = [layer for layer, share in shares.items() if drop or share >= NOTABLE_SHARE]
    if not layers:
        return keep
    outliers = np.any([huge[layer] for layer in layers], axis=0)
    count, numbers = int(outliers.any(axis=1).sum()), [at for at in layers if at is not None]
    where = f" at layer{'s' if len(numbers) > 1 else ''} {ranges(numbers)}" if numbers else ""
    what = (
        f"{count:,} of {counted(keep.size, 'vector')} ({vectors.model.name}, "
        f"{vectors.site}/{vectors.unit}) with over {OUTLIER_NORM:g} times the median norm and up "
        f"to {max(shares.values()):.1%} of the variance{where}: {_commonest(vectors, outliers)}."
    )
    if drop:
        study.tell(f"Outliers left out of every layer: {what}")
        return np.asarray(~outliers.any(axis=1))
    study.tell(f"Outliers may decide this result: {what} --drop-outliers leaves them out.")
    return keep


def _huge(vectors: Vectors, layer: Layer) -> Mask:
    """(rows, ends). A span has two ends, and each is measured alone."""
    norms = np.empty((vectors.rows.height, UNITS[vectors.unit].rows or 1))
    for rows, batch in vectors.batches(layer):
        norms[rows] = np.linalg.norm(batch.reshape(len(rows), norms.shape[1], -1), axis=2)
    return norms > OUTLIER_NORM * np.median(norms)


def _share(vectors: Vectors, layer: Layer, huge: Mask) -> float:
    """How much of the variance goes if the rows with a huge vector do."""
    others = np.asarray(~huge.any(axis=1))
    return 1 - _variance(vectors, layer, others) / _variance(vectors, layer, np.ones_like(others))


def _variance(vectors: Vectors, layer: Layer, chosen: Mask) -> float:
    """The chosen rows' squared distances from their own mean, added up."""
    total, squares = np.zeros(()), 0.0
    for rows, batch in vectors.batches(layer):
        x = batch[chosen[rows]].astype(np.float64)
        total, squares = total + x.sum(axis=0), squares + np.vdot(x, x)
    return float(squares - np.vdot(total, total) / max(1, chosen.sum()))


def _commonest(vectors: Vectors, outliers: Mask) -> str:
    """The words at which the outliers were read; their sentences, where no word was."""
    corpus, rows = vectors.corpus, vectors.rows
    word = pl.col("word_id") if "word_id" in rows else pl.lit(None)
    read = {
        "span": [word, pl.col("end_word_id")],
        "before": [word - 1],
        "last": [pl.col("length")],
        "mask": [pl.lit(None)],
    }.get(vectors.unit, [word])
    rows = rows.drop("text", "length", strict=False).join(
        corpus.sentences["sentence_id", "text", "length"], on="sentence_id", maintain_order="left"
    )
    places = pl.concat(
        rows.filter(at_end).select("sentence_id", "text", word_id=word_id.cast(pl.Int32))
        for word_id, at_end in zip(read, outliers.T, strict=True)
    ).join(corpus.words, on=["sentence_id", "word_id"], how="left")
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
