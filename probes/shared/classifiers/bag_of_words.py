"""What the words alone predict, with no model: the baseline that a probe has to beat."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from probes.shared.statistics.arrays import Array
from probes.shared.word_counts import word_counts

C_PATH = (0.01, 0.1, 1.0, 10.0, 100.0)
# The solver keeps some twenty copies of the weights, so many classes get fewer words.
MAX_WORDS, MAX_WEIGHTS = 50_000, 1_000_000


def predict_from_words(texts: pl.Series, y: Array, train: Array, dev: Array, test: Array) -> Array:
    """The `test` rows' labels by a linear model of word counts, fitted and tuned on the others.

    Integers in `y` are class indices, and floats are values to regress on.
    """
    x = _known_words(texts, y, train)
    return np.asarray(_tuned(x[train], y[train], x[dev], y[dev]).predict(x[test]))


def score_from_words(texts: pl.Series, is_positive: Array, splits: Array) -> Array:
    """The first texts have a label and a split, train or dev. These are the others' log-odds."""
    train, dev = (np.flatnonzero(splits == name) for name in ("train", "dev"))
    x = _known_words(texts, is_positive, train)
    model = _tuned(x[train], is_positive[train], x[dev], is_positive[dev])
    return np.asarray(model.decision_function(x[len(splits) :]))


def predict_from_form(forms: pl.Series, y: Array, train: Array, test: Array) -> Array:
    """A form's commonest label in training, or its mean value; for a new form, that of all."""
    seen = pl.DataFrame({"form": forms, "y": y}).filter(train)
    if y.dtype.kind == "f":
        usual, default = pl.col("y").mean(), float(y[train].mean())
    else:  # a tie goes to the label that is commoner overall
        seen = seen.with_columns(overall=pl.len().over("y"), here=pl.len().over("form", "y"))
        usual = pl.col("y").sort_by("here", "overall", "y").last()
        default = int(np.bincount(y[train]).argmax())
    known = seen.group_by("form").agg(usual)
    return forms.filter(test).replace_strict(known["form"], known["y"], default=default).to_numpy()


def _known_words(texts: pl.Series, y: Array, train: Array) -> Any:
    counts = word_counts(texts)
    frequency = counts[train].getnnz(axis=0)
    seen = np.flatnonzero(frequency)
    outputs = 1 if y.dtype.kind == "f" else int(y.max()) + 1
    commonest = seen[np.argsort(-frequency[seen], kind="stable")]
    return counts[:, commonest[: min(MAX_WORDS, MAX_WEIGHTS // outputs)]]


def _tuned(x: Any, y: Array, dev_x: Any, dev_y: Array) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    def fitted(c: float) -> Any:
        model = Ridge(1 / c) if y.dtype.kind == "f" else LogisticRegression(C=c, max_iter=300)
        return model.fit(x, y)

    def loss(model: Any) -> float:
        guesses = model.predict(dev_x)
        return float(np.mean((guesses - dev_y) ** 2 if y.dtype.kind == "f" else guesses != dev_y))

    with warnings.catch_warnings():
        # On convergence at the path's far end, and on many classes: nothing that a user can mend.
        warnings.simplefilter("ignore")
        return min(map(fitted, C_PATH), key=loss)
