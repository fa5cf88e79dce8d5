"""Subject-verb agreement: hide the verb, and tell its number from each layer.

Jawahar et al. (2019), section 5. An attractor is a noun between subject and verb whose number
is the opposite of the subject's: "The *keys* to the *cabinet* [MASK] on the table."
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.derive.agreement import TASKS
from features.corpora.splits import fraction
from features.extraction.requests import Variant
from features.messages import counted
from probes import Need, Result, Study, option
from probes.agreement.report import add_report, tell_of_buckets
from probes.shared.classifiers.activations import needs_of
from probes.shared.classifiers.classifying import ClassifyingProbe
from probes.shared.classifiers.outcome import Outcome
from probes.shared.folds import Mask, groups_of
from probes.shared.labels.dataset import Dataset, once_per_study
from probes.shared.labels.verbs import USUAL_TRAIN_ATTRACTORS, agreeing_verbs
from probes.shared.metrics import mean, proportion
from probes.shared.statistics.scores import balanced_accuracy

METRICS = {  # and a classifier's
    "distance": mean("distance from the subject", "words"),
    "accuracy_beside_head": proportion("accuracy on the verbs that the output head scores"),
}
# As in the paper, a sentence is in a bucket only if all its intervening nouns are attractors.
# Where a corpus gives only the attractors, its authors have already chosen such sentences.
BUCKET = pl.when(
    pl.col("intervening").fill_null(pl.col("attractors")) == pl.col("attractors")
).then("attractors")


@dataclass(frozen=True, kw_only=True)
class Agreement(ClassifyingProbe):
    """Hide the verb, and classify its number from the vector at the mask, layer by layer.

    Example: probe run agreement --corpus de_gsd.conllu --feature Person --folds 5
    """

    feature: Literal["Number", "Person", "Gender"] = option("Number", "What the verb agrees in.")
    max_train_attractors: int = option(
        USUAL_TRAIN_ATTRACTORS,
        "Train on sentences with at most this many attractors; test all with more.",
        minimum=0,
    )
    paper_splits: bool = option(False, "Split 9/1/90 regardless of attractors, as the paper does.")
    as_published: bool = option(
        False, "Read the position that the authors' released script reads, before the mask."
    )
    lens: bool = option(True, "Also score the two verb forms at each layer, by the logit lens.")

    real_corpus = "Linzen's sentences (probe data fetch gulordava) or a UD treebank"
    shared_options = ("grouping", "seed", "storage")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.paper_splits and (
            self.folds or self.max_train_attractors != USUAL_TRAIN_ATTRACTORS
        ):
            other = "--folds" if self.folds else "--max-train-attractors"
            raise UserError(f"--paper-splits and {other} both decide the splits. Give one.")

    @once_per_study
    def dataset(self, study: Study) -> Dataset:
        """The verbs, each to be hidden and read at its place."""
        task = TASKS[self.feature]
        if self.paper_splits:
            return Dataset(
                self.feature,
                study.corpus,
                _with_paper_splits(study, task),
                unit=study.target_unit(),
            )
        return agreeing_verbs(study, task, self.feature, self.max_train_attractors, self.folds)

    def needs(self, study: Study) -> dict[str, Need]:
        verbs = self.dataset(study)
        self.check(verbs)
        if self.as_published:
            study.tell("As published: this reads a token before the mask, not the mask itself.")
        variant: Variant = "as-published" if self.as_published else "standard"
        needs = self.with_untrained(study, needs_of(study, verbs, variant=variant))

        missing = study.model.info.missing_sites
        tested = verbs.rows if self.folds else verbs.rows.filter(split="test")
        if reason := missing.get("logits"):
            study.tell(f"No lm_accuracy for {study.model.name}: {reason}", detail=True)
        elif tested["wrong_form"].count():
            needs["forms"] = study.need(tested, study.target_unit(), "logits")
            if self.lens and (reason := missing.get("lens")):
                study.tell(f"No lens_accuracy for {study.model.name}: {reason}.")
            elif self.lens:
                needs["lens"] = study.need(tested, study.target_unit(), "lens")
        return needs

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, scores = Result(METRICS), {"balanced_accuracy": balanced_accuracy}
        outcome = self.fit(study, self.dataset(study), features)
        outcome.report(result, scores)
        tested = outcome.tested.rows
        buckets = _buckets(tested)
        for attractors, members in buckets.items():
            outcome.report_slice(result, members, scores, attractors=attractors)
        if (known := tested.drop_nulls("distance")).height:
            _add_means(result, "distance", known, known["distance"].to_numpy())
        if "forms" in features:
            add_output_head(result, outcome, features)

        tell_of_buckets(study, tested, buckets)
        add_report(result, outcome.best_layer, self.feature.lower(), self.as_published)
        return result


def _with_paper_splits(study: Study, task: str) -> pl.DataFrame:
    examples = study.corpus.select_examples(task, study.limit)
    study.tell_of(study.corpus, task, on_splits=False)
    short = examples.filter(pl.col("length") <= 50)
    study.tell(
        "Split 9/1/90 by a fixed hash of the text, after leaving out "
        f"{counted(examples.height - short.height, 'sentence')} of over 50 words.",
        detail=True,
    )
    places = [fraction(str(key), "paper") for key in short["sort_key"]]
    splits = ["train" if place < 0.09 else "dev" if place < 0.1 else "test" for place in places]
    return short.with_columns(split=pl.Series(splits, dtype=pl.String))


def _buckets(rows: pl.DataFrame) -> dict[int, Mask]:
    bucket = rows.select(BUCKET).to_series()
    return {n: bucket.eq_missing(n).to_numpy() for n in bucket.drop_nulls().unique().sort()}


def _is_among(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("example_id").is_in(rows["example_id"].implode())


def add_output_head(result: Result, outcome: Outcome, features: dict[str, Vectors]) -> None:
    """Whether the model itself prefers the right form, and the probe's score on the same verbs.

    Those are the tested ones whose forms are one token each.
    """
    tested = outcome.tested.rows
    for name, metric in (("forms", "lm_accuracy"), ("lens", "lens_accuracy")):
        if name in features and (forms := features[name].where(_is_among(tested))).rows.height:
            for layer in forms.layers:
                _add_means(result, metric, forms.rows, forms.margins(layer) > 0, layer)
    scored = tested.select(_is_among(features["forms"].rows)).to_series().to_numpy()
    for attractors, members in [(None, scored), *_buckets(tested).items()]:
        for layer in outcome.layers if (members & scored).any() else ():
            accuracy = outcome.accuracy_of(layer, members & scored)
            result.add_metric("accuracy_beside_head", accuracy, layer=layer, attractors=attractors)


def _add_means(
    result: Result, metric: str, rows: pl.DataFrame, values: np.ndarray, layer: int | None = None
) -> None:
    groups = groups_of(rows)
    result.add_mean(metric, values, groups, layer=layer)
    for attractors, own in _buckets(rows).items():
        result.add_mean(metric, values[own], groups[own], layer=layer, attractors=attractors)
