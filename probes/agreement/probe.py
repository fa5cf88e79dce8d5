"""Subject-verb agreement: hide the verb, and tell its number from each layer.

Jawahar et al. (2019), section 5. An attractor is a noun between subject and verb whose number
is the opposite of the subject's: "The *keys* to the *cabinet* [MASK] on the table."
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from features.corpora.derive.agreement import TASKS
from features.corpora.splits import fraction
from features.errors import UserError
from features.extraction.requests import Variant
from features.messages import counted
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.agreement.lens import add_lens_figure
from probes.agreement.report import SMALL_BUCKET, add_report
from probes.shared.classifiers.classifying import ClassifyingProbe, check_classes
from probes.shared.folds import groups_of, make_folds
from probes.shared.labels.verbs import USUAL_TRAIN_ATTRACTORS, agreeing_verbs
from probes.shared.result import Result
from probes.shared.statistics.intervals import mean_interval
from probes.shared.statistics.scores import balanced_accuracy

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
    paper_splits: bool = option(
        False, "Split 9/1/90 whatever the attractors, as the paper splits Linzen's corpus."
    )
    as_published: bool = option(
        False, "Read the position that the authors' released script reads, before the mask."
    )
    lens: bool | None = option(
        None, "Score the forms at each layer too. Default: yes, unless the rest is built already."
    )

    real_corpus = "Linzen's sentences (probe data fetch gulordava) or a UD treebank"
    shared_options = ("seed", "storage")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.paper_splits and (
            self.folds or self.max_train_attractors != USUAL_TRAIN_ATTRACTORS
        ):
            other = "--folds" if self.folds else "--max-train-attractors"
            raise UserError(f"--paper-splits and {other} both decide the splits. Give one.")

    def needs(self, study: Study) -> dict[str, Need]:
        examples, unit = self._examples(study), study.target_unit()
        check_classes(examples, make_folds(examples, self.folds), self.feature)
        if self.as_published:
            study.tell("As published: this reads a token before the mask, not the mask itself.")
        variant: Variant = "as-published" if self.as_published else "standard"
        needs = self.with_untrained(study, {"verb": study.need(examples, unit, variant=variant)})
        if reason := study.model.info.missing_sites.get("logits"):
            study.tell(f"No lm_accuracy for {study.model.name}: {reason}", detail=True)
        elif examples["wrong_form"].is_not_null().any():
            needs["forms"] = study.need(examples, unit, "logits")
            needs |= self._lens(study, needs["forms"])
        return needs

    def _lens(self, study: Study, forms: Need) -> dict[str, Need]:
        if self.lens is False:
            return {}
        if (reason := study.model.info.missing_sites.get("lens")) and not self.lens:
            study.tell(f"No lens_accuracy for {study.model.name}: {reason}.")
            return {}
        lens = study.need(forms.rows, forms.unit, "lens")
        # What an earlier release stored must go on serving without the model.
        if not self.lens and not study.is_stored(lens) and study.is_stored(forms):
            study.tell("These features were built without the lens; --lens adds it.", detail=True)
            return {}
        return {"lens": lens}

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, scores = Result(), {"balanced_accuracy": balanced_accuracy}
        outcome = self.classify(study, self.labelled(study, features, "verb"), self.feature)
        outcome.report(result, scores)
        for attractors, members in _buckets(outcome.rows).items():
            outcome.report_slice(result, members, scores, attractors=attractors)
        if (known := outcome.rows.drop_nulls("distance")).height:
            _add_means(result, "distance", known, known["distance"].to_numpy(), is_proportion=False)
        if "forms" in features:
            _add_head_accuracy(result, "lm_accuracy", features["forms"])
        if "lens" in features:
            _add_head_accuracy(result, "lens_accuracy", features["lens"])

        _tell_of_buckets(study, outcome.rows)
        add_report(result, outcome.best_layer, self.feature.lower(), self.as_published)
        if "lens" in features:
            add_lens_figure(result, features["lens"], self.feature.lower())
        return result

    def _examples(self, study: Study) -> pl.DataFrame:
        task = TASKS[self.feature]
        if not self.paper_splits:
            return agreeing_verbs(study, task, self.max_train_attractors, bool(self.folds))
        examples = study.corpus.select_examples(task, study.limit)
        study.tell_of(study.corpus, task, on_splits=False)
        return _with_paper_splits(examples, study)


def _with_paper_splits(examples: pl.DataFrame, study: Study) -> pl.DataFrame:
    short = examples.filter(pl.col("length") <= 50)
    study.tell(
        "Split 9/1/90 by a fixed hash of the text, after leaving out "
        f"{counted(examples.height - short.height, 'sentence')} of over 50 words.",
        detail=True,
    )
    places = [fraction(str(key), "paper") for key in short["sort_key"]]
    splits = ["train" if place < 0.09 else "dev" if place < 0.1 else "test" for place in places]
    return short.with_columns(split=pl.Series(splits, dtype=pl.String))


def _buckets(rows: pl.DataFrame) -> dict[int, np.ndarray]:
    bucket = rows.select(BUCKET).to_series()
    return {n: bucket.eq_missing(n).to_numpy() for n in bucket.drop_nulls().unique().sort()}


def _add_head_accuracy(result: Result, metric: str, forms: Vectors) -> None:
    """Whether the model's own output head prefers the right form. No probe is trained for this."""
    for layer in forms.layers if forms.rows.height else ():
        hits = forms.margins(layer) > 0
        _add_means(result, metric, forms.rows, hits, is_proportion=True, layer=layer)


def _add_means(
    result: Result,
    metric: str,
    rows: pl.DataFrame,
    values: np.ndarray,
    is_proportion: bool,
    layer: int | None = None,
) -> None:
    groups = groups_of(rows)
    result.add_metric(
        metric, mean_interval(values, groups, is_proportion=is_proportion), layer=layer
    )
    for attractors, members in _buckets(rows).items():
        mean = mean_interval(values[members], groups[members], is_proportion=is_proportion)
        result.add_metric(metric, mean, layer=layer, attractors=attractors)


def _tell_of_buckets(study: Study, tested: pl.DataFrame) -> None:
    if tested["attractors"].null_count() == tested.height:
        study.tell("This corpus does not count attractors, so there are no buckets.", detail=True)
        return
    sizes = {attractors: int(members.sum()) for attractors, members in _buckets(tested).items()}
    usual = sorted(({1: 0, 2: 0} | sizes).items())  # named even if they are empty
    if listed := ", ".join(f"{n} with {count}" for count, n in usual if n < SMALL_BUCKET):
        study.tell(
            f"Few test sentences by attractors ({listed}): a bucket under {SMALL_BUCKET} says "
            "little, and is not drawn."
        )
    if mixed := tested.height - sum(sizes.values()):
        study.tell(
            f"{counted(mixed, 'test example')} in no bucket, only in the overall score: "
            "not all their intervening nouns are attractors.",
            detail=True,
        )
