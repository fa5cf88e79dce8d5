"""What the claims are decided on, and the three verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from features.store.corpus import Corpus
from features.store.layout import Store
from features.vectors.models import Model
from probes.reproduction.planning import Step
from probes.shared.statistics.intervals import Estimate

Verdict = Literal["holds", "does not hold", "too little data to say"]
HOLDS: Verdict = "holds"
FAILS: Verdict = "does not hold"
UNDECIDED: Verdict = "too little data to say"
Decision = tuple[Verdict, str]  # and the numbers behind it, in words


class NotRun(Exception):
    """An experiment that a claim or table rests on has no result."""


@dataclass(frozen=True)
class Evidence:
    """The stored results of a reproduction's experiments, by the experiments' names."""

    store: Store
    model: Model
    steps: dict[str, Step]

    def has(self, name: str) -> bool:
        return name in self.steps and self.steps[name].record is not None

    def view(self, name: str, view: str) -> pl.DataFrame:
        record = self.steps[name].record if name in self.steps else None
        if record is None:
            raise NotRun(f"The experiment {name} did not run.")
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
            raise NotRun(f"The experiment {name} has no {metric} for {place}.")
        return Estimate(*rows["value", "low", "high", "n"].row(0))

    def corpus(self, name: str) -> Corpus:
        return self.steps[name].needs[0].corpus

    def sentence_tasks(self) -> dict[str, str]:
        """Each task that ran, with the experiment that ran it."""
        names = [name for name in ("senteval", "senteval-derived") if self.has(name)]
        return {task: name for name in names for task in self.metric(name, "accuracy")["task"]}


@dataclass(frozen=True)
class Claim:
    text: str
    rule: str  # when it holds
    experiment: str  # the one whose data it rests on
    decide: Callable[[Evidence], Decision]

    def decision(self, evidence: Evidence) -> Decision:
        try:
            return self.decide(evidence)
        except NotRun as reason:
            return UNDECIDED, str(reason)


def above(estimate: Estimate, level: float = 0) -> Verdict:
    if estimate.low is not None and estimate.low > level:
        return HOLDS
    return FAILS if estimate.high is not None and estimate.high < level else UNDECIDED


def in_resamples(share: float) -> Verdict:
    return HOLDS if share >= 0.95 else FAILS if share <= 0.05 else UNDECIDED


def all_of(verdicts: list[Verdict]) -> Verdict:
    if FAILS in verdicts:
        return FAILS
    return HOLDS if set(verdicts) == {HOLDS} else UNDECIDED


def shown(estimate: Estimate, form: str = "{:+.3f}", scale: float = 1) -> str:
    """`+0.021 [+0.010, +0.032]`."""
    value = form.format(scale * estimate.value)
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} [{form.format(scale * estimate.low)}, {form.format(scale * estimate.high)}]"
