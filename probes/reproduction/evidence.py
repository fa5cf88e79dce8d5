"""What the claims are decided on, and the verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from features import Corpus
from features.store.layout import Store
from features.vectors.models import Model
from probes.pca.selection import PAPER_DEPTH, layer_like
from probes.reproduction.planning import Step
from probes.shared.folds import groups_of
from probes.shared.statistics.intervals import Estimate

Verdict = Literal["holds", "does not hold", "too little data to say", "does not apply"]
HOLDS: Verdict = "holds"
FAILS: Verdict = "does not hold"
UNDECIDED: Verdict = "too little data to say"
INAPPLICABLE: Verdict = "does not apply"
Decision = tuple[Verdict, str]  # and the numbers behind it, in words


class NotRun(Exception):
    """An experiment that a claim or table rests on has no result."""


class DoesNotApply(Exception):
    """The model lacks the part that a claim is about."""


@dataclass(frozen=True)
class Evidence:
    """The stored results of a reproduction's experiments, by the experiments' names."""

    store: Store
    model: Model
    steps: dict[str, Step]

    def has(self, name: str) -> bool:
        return name in self.steps and self.steps[name].record is not None

    def lack_of(self, site: str) -> str | None:
        """Why the model cannot be read at a site, if so."""
        reason = self.model.info.missing_sites.get(site)
        return reason and f"This model gives no {site} vectors: {reason}."

    def require(self, site: str) -> None:
        if lack := self.lack_of(site):
            raise DoesNotApply(lack)

    def layer_name(self, papers_layer: int) -> str:
        """`layer 11`; in a model of another depth, `layer 6 (for the paper's 11)`."""
        ours = f"layer {layer_like(self.model, papers_layer)}"
        same_depth = self.model.info.depth == PAPER_DEPTH
        return ours if same_depth else f"{ours} (for the paper's {papers_layer})"

    def view(self, name: str, view: str) -> pl.DataFrame:
        record = self.steps[name].record if name in self.steps else None
        if record is None:
            raise NotRun("The experiment did not run.")
        return record.view(self.store, view)

    def metric(self, name: str, metric: str, **place: Any) -> pl.DataFrame:
        """A metric's rows. A slice given as None selects the rows that cover everything."""
        rows = self.view(name, "results").filter(metric=metric)
        for column, value in place.items():
            known = pl.col(column) if column in rows else pl.lit(None)
            rows = rows.filter(known.eq_missing(value))
        return rows

    def estimate(self, name: str, metric: str, **place: Any) -> Estimate:
        rows = self.metric(name, metric, **place).drop_nulls("value")
        if rows.is_empty():
            raise NotRun("The experiment ran, but could not measure this.")
        return Estimate(*rows["value", "low", "high", "n"].row(0))

    def corpus(self, name: str) -> Corpus:
        return self.steps[name].needs[0].corpus

    def grouped_view(self, name: str, view: str) -> pl.DataFrame:
        """With a number for each row's `group`, the unit of the experiment's own intervals."""
        rows = self.view(name, view)
        grouped = (need.rows for need in self.steps[name].needs if "group" in need.rows)
        groups = pl.concat(each["sentence_id", "group"] for each in grouped)
        keys = self.corpus(name).sentences["sentence_id", "sort_key"]
        sentences = groups.unique("sentence_id", keep="first").join(keys, "sentence_id")
        numbers = pl.Series(groups_of(sentences))
        return rows.with_columns(
            group=pl.col("sentence_id").replace_strict(sentences["sentence_id"], numbers)
        )

    def sentence_tasks(self) -> dict[str, str]:
        """Each task that ran, with the experiment that ran it."""
        names = [name for name in ("senteval", "senteval-derived") if self.has(name)]
        return {task: name for name in names for task in self.metric(name, "accuracy")["task"]}


@dataclass(frozen=True)
class Claim:
    text: str
    rule: str  # when it holds
    paper: str  # what the paper found
    experiment: str  # the one whose data it rests on
    section: str  # the key of the report's section that has its table
    decide: Callable[[Evidence], Decision]

    def decision(self, evidence: Evidence) -> Decision:
        try:
            return self.decide(evidence)
        except NotRun as reason:
            return UNDECIDED, str(reason)
        except DoesNotApply as reason:
            return INAPPLICABLE, str(reason)


def above(estimate: Estimate, level: float = 0) -> Verdict:
    if estimate.low is not None and estimate.low > level:
        return HOLDS
    return FAILS if estimate.high is not None and estimate.high < level else UNDECIDED


def strength(estimate: Estimate, level: float = 0) -> tuple[int, float]:
    """A key that sorts estimates from surely below `level` to surely above it."""
    return (FAILS, UNDECIDED, HOLDS).index(above(estimate, level)), estimate.value


def in_resamples(share: float) -> Verdict:
    return HOLDS if share >= 0.95 else FAILS if share <= 0.05 else UNDECIDED


def all_of(verdicts: list[Verdict]) -> Verdict:
    if FAILS in verdicts:
        return FAILS
    return HOLDS if set(verdicts) == {HOLDS} else UNDECIDED


def absolute(estimate: Estimate) -> Estimate:
    """A component's sign is arbitrary, so correlations are compared without it."""
    low, high = estimate.low, estimate.high
    if low is not None and high is not None:
        low, high = max(0, low, -high), max(high, -low)
    return Estimate(abs(estimate.value), low, high, estimate.n)


def shown(estimate: Estimate, form: str = "{:+.3f}", scale: float = 1) -> str:
    """`+0.021 [+0.010, +0.032]`."""
    value, low, high = (
        None if number is None else form.format(scale * number).replace("-", "−")
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} [{low}, {high}]" if low and high else f"{value}"
