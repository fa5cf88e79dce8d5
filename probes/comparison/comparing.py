"""Stored runs side by side: what differs, what to call them, and their layer curves."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import polars as pl

from features.errors import UserError
from features.query.labels import SUPERSEDED
from features.store.files import read_manifest
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.differences import (
    TASK_OPTIONS,
    as_text,
    comparable_parameters,
    defaults,
    differing,
    distinct,
    parameters,
    phrase,
)
from probes.running.headline import main_metric, slice_names, widest
from probes.shared.result import METRIC_COLUMNS, slice_text

# The curves show the layers, and the rest follows from what the user chose.
_LAST_RESORTS = ("layer", "revision", "corpus_hash")


@dataclass(frozen=True)
class Comparison:
    store: Store
    records: list[RunRecord]
    labels: tuple[str, ...] = ()  # the user's names for the runs

    @cached_property
    def every_parameter(self) -> list[dict[str, Any]]:
        return comparable_parameters(self.records)

    @cached_property
    def results(self) -> list[pl.DataFrame]:
        """Each run's metric rows. The test corpus is a slice only if some run has several."""
        frames = [record.view(self.store, "results") for record in self.records]
        if all(len(record.corpora_of("predictions")) == 1 for record in self.records):
            return [frame.drop("test_corpus", strict=False) for frame in frames]
        return [
            frame.drop_nulls("test_corpus")
            if "test_corpus" in frame
            else frame.with_columns(test_corpus=pl.lit(tested_corpus(record)))
            for record, frame in zip(self.records, frames, strict=True)
        ]

    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter that differs, with its value in each run."""
        return differing(self.every_parameter)

    def names(self, apart_from: str | None = None) -> list[str]:
        """A name for each run: the user's, or else all that the user chose differently.

        Runs that differ only in the parameter `apart_from` get one name.
        """
        if self.labels:
            return list(self.labels)
        last_resorts: tuple[str, ...] = _LAST_RESORTS
        found = [name for name in self.parameters() if name != apart_from]
        if any("test_corpus" in frame for frame in self.results):  # the panels name it
            last_resorts = (*_LAST_RESORTS, "test_corpus")
        # GPT-2's pooling is not BERT's, but it is the model that the user changed.
        implied = [
            n for n in found if all(n in r.used and not r.options.get(n) for r in self.records)
        ]
        later = [name for name in found if name in last_resorts or name in implied]
        names = self._names([name for name in found if name not in later])
        for extra in later:
            longer = self._with(extra, names)
            names = longer if distinct(longer) > distinct(names) else names
        names = [record.name or name for record, name in zip(self.records, names, strict=True)]
        if apart_from:
            return names
        return [
            name if name and names.count(name) == 1 else f"{name} {record.run_id[-6:]}".strip()
            for name, record in zip(names, self.records, strict=True)
        ]

    def _names(self, chosen: list[str]) -> list[str]:
        """An option at its default is named only where nothing else is."""
        names = []
        for own in self.every_parameter:
            usual = defaults(own["probe"]) | {"model": None, "corpus": None}
            unusual = [name for name in chosen if as_text(own[name]) != as_text(usual.get(name))]
            names.append(", ".join(self._phrase(name, own[name]) for name in unusual or chosen))
        return names

    def _with(self, extra: str, names: list[str]) -> list[str]:
        """One more parameter, for the runs that share a name. A run of all layers keeps its own."""
        return [
            name
            if names.count(name) == 1
            or (name and extra == "layer" and not record.options.get(extra))
            else f"{name}, {self._phrase(extra, own[extra])}".removeprefix(", ")
            for name, record, own in zip(names, self.records, self.every_parameter, strict=True)
        ]

    def _phrase(self, name: str, value: Any) -> str:
        """In full, where short words would be the same for different values."""
        if value == SUPERSEDED:
            return SUPERSEDED
        values = [each[name] for each in self.every_parameter]
        alike = distinct(phrase(name, each) for each in values) < distinct(map(as_text, values))
        return as_text(value) if alike else phrase(name, value)

    def warnings(self) -> list[str]:
        named = list(zip(self.names(), self.every_parameter, strict=True))
        warnings = [
            f"{name} was run by layerprobe 0.1, on vectors that are now superseded: the model "
            "was given other tokens than today. Run it again before you draw conclusions."
            for name, own in named
            if own.get("feed") == SUPERSEDED
        ]
        if not all(same_task(*pair) for pair in combinations(self.records, 2)):
            warnings.append("The runs are on different tasks, so a higher score is no better one.")
        return warnings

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

    def depths(self) -> list[int]:
        """How many layers each run's model has."""
        models = map(read_manifest, self.store.models.glob("[!.]*.json"))
        known = {each["revision"]: each["info"]["depth"] for each in models}
        for record in self.records:
            if record.revision not in known:
                raise UserError(
                    f"The weights of the run {record.run_id} are gone, and with "
                    "them its model's depth. Leave out --relative-depth."
                )
        return [known[record.revision] for record in self.records]

    def has_layers(self) -> bool:
        """Whether there are curves to compare. Scores that need no lens may do without."""
        by_layer = [bool(frame["layer"].count()) for frame in self.results]
        one_probe = distinct(record.probe for record in self.records) == 1
        return all(by_layer) if one_probe else any(by_layer)

    def rows(self) -> pl.DataFrame:
        """All metric rows, with their `run`."""
        named = zip(self.results, self.names(), strict=True)
        return pl.concat((f.with_columns(run=pl.lit(n)) for f, n in named), how="diagonal_relaxed")

    def curves(self, metrics: Sequence[str], where: Sequence[str]) -> pl.DataFrame:
        """Metric rows with their `run` and `panel`: a panel per metric and slice."""
        frames = [frame.drop_nulls("layer") for frame in self.results]
        shared = [
            metric
            for metric in frames[0]["metric"].unique(maintain_order=True)
            if all(metric in frame["metric"] for frame in frames)
        ]
        if not shared or set(metrics) - set(shared):
            raise UserError(
                f"The metrics by layer that these runs share: {', '.join(shared) or 'none'}. "
                "Choose from them with --metric, or compare runs of one probe."
            )
        rows = _narrowed(self.rows().drop_nulls("layer"), where)
        mains = map(main_metric, self.records[::-1], self.results[::-1])
        main = next((name for name in mains if name in shared), None) or shared[0]
        chosen = metrics or dict.fromkeys([main, *{"selectivity"}.intersection(shared)])
        return pl.concat(_in_panels(rows.filter(metric=metric)) for metric in chosen)


def same_task(first: RunRecord, second: RunRecord) -> bool:
    """A run with several tasks, as senteval's, has a slice for each, and so compares with any."""

    def task(record: RunRecord, as_given: bool) -> list[Any]:
        values = map(parameters(record, as_given).get, TASK_OPTIONS)
        return [None if isinstance(value, list | tuple) else value for value in values]

    if first.used and second.used:
        return task(first, False) == task(second, False)
    return any(task(first, as_given) == task(second, as_given) for as_given in (False, True))


def tested_corpus(record: RunRecord) -> str:
    """Of a run that tested on one."""
    return next(iter(record.corpora_of("predictions").values()))[0]


def _narrowed(rows: pl.DataFrame, where: Sequence[str]) -> pl.DataFrame:
    for condition in where:
        name, _, value = condition.partition("=")
        if name not in slice_names(rows):
            known = ", ".join(slice_names(rows)) or "none"
            raise UserError(f"--where takes SLICE=VALUE. These runs' slices: {known}.")
        values = rows[name].map_elements(slice_text, pl.String)
        if value not in values:
            raise UserError(
                f"No row has {condition}. Values: {', '.join(values.drop_nulls().unique().sort())}."
            )
        rows = rows.filter(values == value)
    return rows


def _in_panels(rows: pl.DataFrame) -> pl.DataFrame:
    """The slices' columns stay, to find each panel's baselines by."""
    labels = [pl.format(f"{name} {{}}", name) for name in slice_names(rows)]
    return widest(rows).select(
        "run",
        *METRIC_COLUMNS,
        *slice_names(rows),
        panel=pl.concat_str("metric", *labels, separator=", ", ignore_nulls=True),
    )
