"""Stored runs side by side: what differs, and their layer curves."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from features.errors import UserError
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from probes.shared.result import METRIC_COLUMNS, slice_text

_NO_RESULT_DEPENDS_ON = ("device", "trust_remote_code", "strict")


@dataclass(frozen=True)
class Comparison:
    store: Store
    records: list[RunRecord]

    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter that differs, with its value in each run."""
        every = [_parameters(record) for record in self.records]
        names = dict.fromkeys(name for parameters in every for name in parameters)
        values = {name: [parameters.get(name) for parameters in every] for name in names}
        differing = {name: each for name, each in values.items() if _distinct(each) > 1}
        for version, name in (("revision", "model"), ("corpus_hash", "corpus")):
            # A version says something only where one name stands for several.
            if _distinct(zip(values[version], values[name], strict=True)) == _distinct(
                values[name]
            ):
                differing.pop(version, None)
        return differing

    def names(self) -> list[str]:
        """A short name for each run, from as few parameters as tell them apart."""
        names = [""] * len(self.records)
        for parameter, values in self.parameters().items():
            if parameter == "model":
                short = [Path(value).name for value in values]
                parts = short if _distinct(short) == _distinct(values) else values
            else:
                parts = [
                    v if parameter in ("corpus", "probe") else f"{parameter}={v}" for v in values
                ]
            longer = [
                f"{name}, {part}".removeprefix(", ")
                for name, part in zip(names, parts, strict=True)
            ]
            if _distinct(longer) > _distinct(names):
                names = longer
        return [
            name if name and names.count(name) == 1 else f"{name} {record.run_id[-6:]}".strip()
            for name, record in zip(names, self.records, strict=True)
        ]

    def steps(self) -> list[int] | None:
        """Each run's training step, if all that differs is one number in the models' names."""
        models = [record.model for record in self.records]
        if list(self.parameters()) != ["model"] or _distinct(models) < len(models):
            return None
        parts = [re.split(r"(\d+)", model) for model in models]
        if _distinct(each[::2] for each in parts) > 1:
            return None
        numbers = zip(*(each[1::2] for each in parts), strict=True)
        varying = [each for each in numbers if _distinct(each) > 1]
        return [int(number) for number in varying[0]] if len(varying) == 1 else None

    def has_layers(self) -> bool:
        return any(record.view(self.store, "results")["layer"].count() for record in self.records)

    def curves(self, metrics: Sequence[str], where: Sequence[str]) -> pl.DataFrame:
        """Metric rows with their `run` and `panel`: a panel per metric and slice."""
        frames = [record.view(self.store, "results").drop_nulls("layer") for record in self.records]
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
        named = (
            frame.with_columns(run=pl.lit(name))
            for frame, name in zip(frames, self.names(), strict=True)
        )
        rows = _narrowed(pl.concat(named, how="diagonal_relaxed"), where)
        chosen = metrics or [shared[0], *(name for name in ("selectivity",) if name in shared[1:])]
        return pl.concat(_widest_slices(rows.filter(metric=metric)) for metric in chosen)


def choose_runs(store: Store, given: Sequence[str]) -> Comparison:
    """Runs by id, or a probe's latest: by its name, or else that of the last run."""
    records = stored_runs(store)
    if not records:
        raise UserError("There are no runs yet. Start with `probe run agreement`.")
    chosen: dict[str, RunRecord] = {}
    for name in given or [records[-1].probe]:
        if of_probe := [record for record in records if record.probe == name]:
            found = _latest_of_each_kind(of_probe)
        else:
            found = [r for r in records if r.run_id.startswith(name) or r.run_id.endswith(name)]
            if len(found) != 1:
                raise UserError(
                    f"{name!r} names {'several runs' if found else 'no run or probe'}. "
                    'See their ids: probe sql "select run_id, probe, model, corpus from runs"'
                )
        chosen |= {record.run_id: record for record in found}
    if len(chosen) < 2:
        raise UserError(
            f"Only the run {min(chosen)} was chosen, and a comparison needs two. "
            "Run the probe with another --model or option, or name more runs."
        )
    return Comparison(store, list(chosen.values()))


def _latest_of_each_kind(records: list[RunRecord]) -> list[RunRecord]:
    """On the latest run's corpus if it has several. A repeated run counts once."""
    on_corpus = [record for record in records if record.corpus_hash == records[-1].corpus_hash]
    for candidates in (on_corpus, records):
        latest = {json.dumps(_parameters(record)): record for record in candidates}
        if len(latest) > 1:
            return list(latest.values())
    return records[-2:]


def _parameters(record: RunRecord) -> dict[str, Any]:
    own = {"probe": record.probe, "model": record.model, "corpus": record.corpus}
    options = {k: v for k, v in record.options.items() if k not in (*own, *_NO_RESULT_DEPENDS_ON)}
    return own | options | {"revision": record.revision[:8], "corpus_hash": record.corpus_hash[:8]}


def _distinct(values: Iterable[Any]) -> int:
    return len({json.dumps(value) for value in values})


def _slices(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in (*METRIC_COLUMNS, "run")]


def _narrowed(rows: pl.DataFrame, where: Sequence[str]) -> pl.DataFrame:
    for condition in where:
        name, _, value = condition.partition("=")
        if name not in _slices(rows):
            known = ", ".join(_slices(rows)) or "none"
            raise UserError(f"--where takes SLICE=VALUE. These runs' slices: {known}.")
        values = rows[name].map_elements(slice_text, pl.String)
        if value not in values:
            raise UserError(
                f"No row has {condition}. Values: {', '.join(values.drop_nulls().unique().sort())}."
            )
        rows = rows.filter(values == value)
    return rows


def _widest_slices(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that cover everything or, where there are none, those with the fewest slices."""
    depth = pl.sum_horizontal(pl.lit(0), *(pl.col(name).is_not_null() for name in _slices(rows)))
    labels = [pl.format(f"{name} {{}}", name) for name in _slices(rows)]
    return rows.filter(depth == depth.min()).select(
        "run",
        *METRIC_COLUMNS,
        panel=pl.concat_str("metric", *labels, separator=", ", ignore_nulls=True),
        slices=pl.concat_str(pl.lit(None, pl.String), *labels, separator=", ", ignore_nulls=True),
    )
