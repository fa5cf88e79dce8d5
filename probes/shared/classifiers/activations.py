"""A dataset's vectors: asking for them, and putting them together as a row for each example."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.linalg import norm

from features import Corpus, UserError, Vectors
from features.extraction.requests import Pooling, Site, Variant
from features.extraction.units import NO_WORDS
from features.messages import counted, tell
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Matrix
from probes.shared.classifiers.fitted import reads_of
from probes.shared.classifiers.tokens import Tokens
from probes.shared.folds import Mask
from probes.shared.labels.dataset import Dataset
from probes.shared.labels.units import each_target


@dataclass(frozen=True)
class Activations:
    """Row i of each layer's matrix belongs to example i of the dataset."""

    dataset: Dataset  # without the examples that have no vector
    layers: Sequence[int | None]
    matrix: Callable[[int | None], Any]  # a `Matrix`; at the unit subword, `Tokens`
    reads: dict[str, Any]  # as in a `Fitted`

    def where(self, keep: Mask) -> "Activations":
        if keep.all():
            return self
        kept = self.dataset.where(keep)
        return replace(self, dataset=kept, matrix=lambda layer: self.matrix(layer)[keep])

    def first_of_each_vector(self, study: Study) -> Mask:
        """Words that are read at one token, such as the two in French "du", are one example."""
        rows = self.dataset.rows.with_row_index("row")
        shared = rows.filter("shares_token").sort("test_corpus", "sentence_id", "word_id")
        is_first = np.ones(rows.height, bool)
        if shared.is_empty():
            return is_first
        at = shared["row"].to_numpy()
        x = self.matrix(self.layers[-1])[at]
        is_equal = norm(np.diff(x, axis=0), axis=1) <= 1e-4 * norm(x[1:], axis=1)
        sentences_apart, words_apart = np.diff(shared["sentence_id", "word_id"], axis=0).T
        is_first[at[1:][is_equal & (sentences_apart == 0) & (words_apart > 0)]] = False
        if later := int((~is_first).sum()):
            study.tell(
                f"{counted(later, 'word')} neither trained on nor scored: each has the same vector "
                "as the word before it."
            )
        return is_first


def needs_of(
    study: Study,
    dataset: Dataset,
    site: Site = "hidden",
    pooling: Pooling | None = None,
    variant: Variant = "standard",
) -> dict[str, Need]:
    """At the dataset's unit. Their names begin with the dataset's."""
    assert dataset.unit
    return {
        name: study.need(rows, dataset.unit, site, pooling=pooling, variant=variant, corpus=corpus)
        for name, corpus, rows in _parts(dataset)
    }


def activations_of(
    dataset: Dataset, features: Mapping[str, Vectors], suffix: str = ""
) -> Activations:
    """From the vectors for `needs_of`, under its names and `suffix`."""
    parts = [features[name + suffix] for name, _, _ in _parts(dataset)]
    found = (_of_tokens if dataset.unit == "subword" else _stacked)(dataset, parts)
    if _reads_two_words(dataset):
        found = _side_by_side(dataset, found)
    if found.dataset.rows.is_empty():
        raise UserError(f"No example of {dataset.name} has a vector; see the notices.")
    return found


def _stacked(dataset: Dataset, parts: Sequence[Vectors]) -> Activations:
    marked = (part.rows.with_columns(shares_token=part.has_remark("shared")) for part in parts)
    rows = pl.concat(marked, how="diagonal_relaxed")

    def stacked(layer: int | None) -> Matrix:
        matrices = [part.matrix(layer) for part in parts]
        return matrices[0] if len(parts) == 1 else np.concatenate(matrices)

    return Activations(replace(dataset, rows=rows), parts[0].layers, stacked, reads_of(parts[0]))


def _of_tokens(dataset: Dataset, parts: Sequence[Vectors]) -> Activations:
    """The tokens of each example's text, which are those that the unit mean averages."""
    aggregate = dataset.aggregate or "mean"
    parts = [part.where(pl.col("word_id").is_not_null()) for part in parts]
    indices = np.concatenate([part.rows["index"] for part in parts])
    found, owners, counts = np.unique(indices, return_inverse=True, return_counts=True)
    rows = dataset.rows[found].with_columns(tokens=counts, shares_token=False)
    asked = sum(part.need.rows.height - sum(part.left_out.values()) for part in parts)
    if wordless := asked - len(found):
        tell(f"{counted(wordless, 'row')} left out at the unit subword: {NO_WORDS}.")

    def tokens(layer: int | None) -> Tokens:
        every = Tokens(parts, layer, aggregate, owners, len(found))
        return every.without_outliers() if dataset.drops_outliers else every

    reads = reads_of(parts[0]) | {"aggregate": aggregate}
    return Activations(replace(dataset, rows=rows), parts[0].layers, tokens, reads)


def _reads_two_words(dataset: Dataset) -> bool:
    return dataset.unit == "word" and dataset.has_two_targets


def _parts(dataset: Dataset) -> Iterator[tuple[str, Corpus, pl.DataFrame]]:
    """The name, corpus and rows of each need.

    Each of two targets is read as a single one would be, so the word vectors that are stored
    serve. Targets that are only part of a word have a feature set of their own, so they go apart.
    """
    two = _reads_two_words(dataset)
    rows = pl.concat(each_target(dataset)).with_row_index() if two else dataset.rows
    if dataset.unit == "subword":  # each token gets a copy of its example's row, so keep it short
        rows = rows.select("sentence_id", "example_id", "label", "test_corpus", "target_start")
        rows = rows.with_row_index()
    for test_name, corpus in dataset.corpora.items():
        name = f"{dataset.name} in {test_name}" if test_name else dataset.name
        own = rows.filter(pl.col("test_corpus").eq_missing(test_name))
        if own["example_id"].count() and not two:
            yield name, corpus, own
            continue
        cut, whole = own.drop_nulls("target_start"), own.filter(pl.col("target_start").is_null())
        if whole.height or not cut.height:
            yield name, corpus, whole.drop("target_start")
        if cut.height:
            yield f"{name}/cut", corpus, cut


def _side_by_side(dataset: Dataset, targets: Activations) -> Activations:
    """From a vector for each target to both together (edge probing)."""
    # `_parts` numbered the first targets, and then the second ones.
    found = targets.dataset.rows["index"].to_numpy()
    row_of = np.full(2 * dataset.rows.height, -1)
    row_of[found] = np.arange(len(found))
    first, second = row_of.reshape(2, -1)
    has_both = (first >= 0) & (second >= 0)

    def matrix(layer: int | None) -> Matrix:
        x = targets.matrix(layer)
        return np.hstack([x[first[has_both]], x[second[has_both]]])

    reads = targets.reads | {"targets": 2}
    shares_token = targets.dataset.rows["shares_token"].gather(first[has_both])
    rows = dataset.rows.filter(has_both).with_columns(shares_token)
    return Activations(replace(dataset, rows=rows), targets.layers, matrix, reads)
