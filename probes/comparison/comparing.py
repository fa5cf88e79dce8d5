"""Stored runs side by side: what differs between them, and what to call them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import polars as pl

from features.store.runs import RunRecord
from probes.running.naming import legend_names, phrase
from probes.running.parameters import (
    comparable_parameters,
    differences_in_words,
    differing,
    distinct,
    same_task,
)
from probes.running.stored import StoredRun
from probes.shared.metrics import Metric

# The curves show the layers, and the rest follows from what the user chose.
_LAST_RESORTS = ("layer", "revision", "corpus_hash")


@dataclass(frozen=True)
class Comparison:
    runs: list[StoredRun]
    labels: tuple[str, ...] = ()  # the user's names for the runs

    @cached_property
    def records(self) -> list[RunRecord]:
        return [run.record for run in self.runs]

    @cached_property
    def every_parameter(self) -> list[dict[str, Any]]:
        return comparable_parameters(self.records)

    @cached_property
    def declared(self) -> dict[str, Metric]:
        """Where runs declare a metric differently, the latest decides."""
        runs = sorted(self.runs, key=lambda run: run.record.time)
        return {name: metric for run in runs for name, metric in run.declared.items()}

    @cached_property
    def results(self) -> list[pl.DataFrame]:
        """Each run's metric rows. The test corpus is a slice only if some run has several."""
        if not any("test_corpus" in run.rows for run in self.runs):
            return [run.rows for run in self.runs]
        return [by_test_corpus(run) for run in self.runs]

    @cached_property
    def rows(self) -> pl.DataFrame:
        """All metric rows, with their `run`."""
        named = zip(self.results, self.names(), strict=True)
        return pl.concat((f.with_columns(run=pl.lit(n)) for f, n in named), how="diagonal_relaxed")

    @cached_property
    def main_metric(self) -> str | None:
        """Of the metrics by layer that all runs have: the latest run's main one, else the first."""
        mains = [run.main_metric for run in reversed(self.runs)]
        return next((name for name in (*mains, *self.by_layer) if name in self.by_layer), None)

    @cached_property
    def by_layer(self) -> list[str]:
        """The metrics that every run has a layer curve of."""
        names = [frame.drop_nulls("layer")["metric"] for frame in self.results]
        return [n for n in names[0].unique(maintain_order=True) if all(n in own for own in names)]

    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter that differs, with its value in each run."""
        return differing(self.every_parameter)

    def in_common(self, *names: str) -> list[str]:
        """Those of the named parameters that all runs have alike, in words."""
        first, differing = self.every_parameter[0], self.parameters()
        return [phrase(n, first[n]) for n in names if first.get(n) and n not in differing]

    def names(self, apart_from: str | None = None) -> list[str]:
        if self.labels:
            return list(self.labels)
        in_panels = ["test_corpus"] if any("test_corpus" in each for each in self.results) else []
        return legend_names(self.records, [*_LAST_RESORTS, *in_panels], apart_from)

    def phrase(self, name: str, value: Any) -> str:
        return phrase(name, value, [each.get(name) for each in self.every_parameter])

    def warnings(self) -> list[str]:
        named = zip(self.names(), self.records, strict=True)
        warnings = [f"{name}: {record.outdated}" for name, record in named if record.outdated]
        if not all(same_task(*pair) for pair in combinations(self.records, 2)):
            warnings.append("The runs are on different tasks, so a higher score is no better one.")
        return warnings

    def caveat(self, names: Sequence[str]) -> str:
        """For the start of a finding: these differ too, beside what the user compares."""
        found = {name: values for name, values in self.parameters().items() if name in names}
        return f"The runs also differ in {differences_in_words(found)}." if found else ""

    def steps(self) -> list[int] | None:
        """Each run's training step, if all that differs is one number in the models' names."""
        models = [record.model for record in self.records]
        if list(self.parameters()) != ["model"] or distinct(models) < len(models):
            return None
        parts = [re.split(r"(\d+)", model) for model in models]
        if distinct(each[::2] for each in parts) > 1:
            return None
        numbers = zip(*(each[1::2] for each in parts), strict=True)
        varying = [each for each in numbers if distinct(each) > 1]
        return [int(number) for number in varying[0]] if len(varying) == 1 else None

    def has_layers(self) -> bool:
        """Whether there are curves to compare. Scores that need no lens may do without."""
        by_layer = [bool(frame["layer"].count()) for frame in self.results]
        one_probe = distinct(record.probe for record in self.records) == 1
        return all(by_layer) if one_probe else any(by_layer)


def by_test_corpus(run: StoredRun) -> pl.DataFrame:
    """The metric rows that belong to a test corpus, with its name."""
    if "test_corpus" in run.metrics:
        return run.metrics.drop_nulls("test_corpus")
    tested = next(iter(run.item_scores["corpus"]), run.corpus)
    return run.metrics.with_columns(test_corpus=pl.lit(tested))
