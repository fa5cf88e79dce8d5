"""An operating point: the threshold that negatives set, and what it flags among the tested rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from features import Corpus, UserError, Vectors
from features.corpora.options import ReadOptions
from features.messages import counted
from features.store.importing import open_corpus
from features.store.items import holds_conversations
from features.study import Study
from probes.shared.classifiers.activations import activations_of
from probes.shared.classifiers.bag_of_words import score_from_words
from probes.shared.classifiers.fitted import Fitted
from probes.shared.folds import Mask, groups_of
from probes.shared.labels.dataset import Dataset, places_of
from probes.shared.labels.units import words_seen
from probes.shared.leakage.inputs import occurs_in, with_inputs
from probes.shared.leakage.splitting import with_groups
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.thresholds import (
    Threshold,
    independent,
    lowest_rate,
    negatives_needed,
    threshold_for,
)

NEGATIVES = "the threshold's negatives"  # as a dataset's name


def check_alarm_options(fpr: float | None, calibrate_on: str | None) -> None:
    if fpr is None and calibrate_on:
        raise UserError("--calibrate-on sets the threshold for a rate. Add --fpr, such as 0.01.")
    if fpr is not None and not 0 < fpr < 1:
        raise UserError(f"--fpr is a share between 0 and 1, such as 0.01 for 1%; got {fpr:g}.")


@dataclass(frozen=True)
class Alarm:
    rate: float  # of false positives
    trained: Dataset  # the examples that trained and tuned the probe
    negatives: Dataset
    source: str  # of the negatives, for messages
    thresholds: dict[Any, Threshold] = field(default_factory=dict)  # by layer, once it is set

    @classmethod
    def of(cls, study: Study, rate: float, trained: Dataset, calibrate_on: str | None) -> Self:
        """Too few negatives are refused here, before the model runs."""
        if calibrate_on:
            negatives = _ordinary(study, trained, calibrate_on)
            source = negatives.corpus.name
        else:
            is_negative = pl.col("label") != trained.positive
            negatives, source = trained.where(is_negative & (pl.col("split") == "dev")), "dev"
        alarm = cls(rate, trained, replace(negatives, name=NEGATIVES, test_corpora={}), source)
        alarm._check_count()
        return alarm

    def is_new(self, study: Study, dataset: Dataset) -> Mask:
        """Which rows play no part in the threshold, unless they also trained or tuned the probe."""
        rows = dataset.rows
        rows = rows if "normalised" in rows else with_inputs(dataset.corpus, rows)
        is_known = occurs_in(rows, self.negatives.rows, ["normalised"])
        is_known = is_known & ~occurs_in(rows, self.trained.rows, ["normalised"])
        if known := int((is_known & rows["label"].is_not_null().to_numpy()).sum()):
            study.tell(
                f"{counted(known, 'example')} kept out of the metrics: their text is also in "
                f"{self.source}, which sets the threshold."
            )
        return np.asarray(~is_known)

    def set_on(self, features: Mapping[str, Vectors], probes: Mapping[Any, Fitted]) -> Self:
        """`features` has the vectors for the needs of `negatives`; `probes` go by layer."""
        vectors = activations_of(self.negatives, features)
        alarm = replace(self, negatives=vectors.dataset, thresholds={})
        alarm._check_count()  # some may have no vector
        for layer, fitted in probes.items():
            alarm.thresholds[layer] = alarm.threshold_of(fitted.scores(vectors.matrix(layer)))
        return alarm

    def threshold_of(self, negatives: Array) -> Threshold:
        return threshold_for(self.rate, negatives, groups_of(self.negatives.rows))

    def baselines(self, tested: Dataset) -> dict[str, tuple[Threshold, Array]]:
        """What is scored without a model: its own threshold, and the tested rows' scores."""
        every = (self.trained, self.negatives, tested)
        texts, trained = pl.concat(map(words_seen, every)), self.trained.rows
        is_positive = (trained["label"] == self.trained.positive).to_numpy()
        scores = {"bow": score_from_words(texts, is_positive, trained["split"].to_numpy())}
        if self.trained.aggregate == "max":
            scores["length"] = np.concatenate([each.rows["tokens"] for each in every[1:]])
        count = self.negatives.rows.height
        return {
            name: (self.threshold_of(each[:count]), each[count:]) for name, each in scores.items()
        }

    def _check_count(self) -> None:
        rows, needed = self.negatives.rows, negatives_needed(self.rate)
        if (found := independent(groups_of(rows))) >= needed:
            return
        worth = f", worth {found:,} independent ones" if found < rows.height else ""
        ways = "Give --calibrate-on a larger corpus of ordinary text"
        if (reachable := np.ceil(1000 * lowest_rate(found or 1)) / 1000) < 0.5:
            ways += f", or --fpr {reachable:g} or more"
        raise UserError(
            f"--fpr {self.rate:g} takes {needed:,} independent negatives to guarantee that rate, "
            f"and {self.source} has {rows.height:,}{worth}. {ways}."
        )


def _ordinary(study: Study, trained: Dataset, source: str) -> Dataset:
    """Every text or word of a corpus, but none that is known to be positive or was fitted on."""
    if trained.position and (trained.unit != "word" or trained.has_two_targets):
        raise UserError(
            "--calibrate-on reads each text or word of a corpus, and this probe reads targets. "
            "Leave it out: dev's negatives then set the threshold."
        )
    corpus = _opened(study, source)
    study.used["calibrate_on"] = str(corpus)
    if holds_conversations(trained.corpus) and not holds_conversations(corpus):
        study.tell(
            f"{corpus.name} has no conversations, so each text is read as a user's message. "
            "The threshold may not hold for replies."
        )
    places = places_of(corpus, words=bool(trained.position))
    rows = with_groups(study, corpus, places.with_columns(group=pl.lit(None, pl.String)))
    left_out = {
        "trained or tuned the probe": occurs_in(rows, trained.rows, ["normalised"]),
        f"have the label {trained.positive!r}": _is_positive(corpus, rows, trained),
    }
    for why, marked in left_out.items():
        if marked.any():
            count = counted(int(marked.sum()), "example")
            study.tell(f"{count} of {corpus.name} kept out of the threshold: they {why}.")
    rows = rows.filter(~np.any(list(left_out.values()), axis=0))
    return replace(trained, corpus=corpus, rows=rows, source="column")


def _opened(study: Study, source: str) -> Corpus:
    """With the run's flags for reading, where they fit it."""
    try:
        return study.open_corpus(source)
    except UserError:
        text_only = ReadOptions(text_column=study.settings.text_column)
    try:
        corpus = open_corpus(study.store, source, text_only)
    except UserError:
        corpus = open_corpus(study.store, source, ReadOptions())
    study.tell_of(corpus)
    return study.with_context(corpus)


def _is_positive(corpus: Corpus, rows: pl.DataFrame, trained: Dataset) -> Mask:
    """By the column that held the labels in training, if the corpus has it too."""
    layout = trained.corpus.layout
    column = layout.roles.get("label", trained.name) if layout else trained.name
    if column in corpus.column_names():
        labels = corpus.columns[column].gather(rows["sentence_id"] - 1).str.strip_chars()
    elif not layout and column in rows:
        labels = rows[column].cast(pl.String)
    else:
        return np.zeros(rows.height, bool)
    return labels.eq_missing(trained.positive).to_numpy()
