"""Stored runs side by side: what differs, their layer curves, and whether a gap is real."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from features.errors import UserError
from features.store.frames import read_frame
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from probes.shared.folds import groups_of
from probes.shared.result import METRIC_COLUMNS, slice_text
from probes.shared.statistics.intervals import difference_interval, paired_p_value

_NO_RESULT_DEPENDS_ON = ("device", "trust_remote_code", "strict")
_SAME_EXAMPLE = ("corpus_hash", "task", "example_id", "sentence_id", "word_id", "label", "measure")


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
            if _distinct(list(zip(values[version], values[name], strict=True))) == _distinct(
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
        if list(self.parameters()) != ["model"] or _distinct([r.model for r in self.records]) < len(
            self.records
        ):
            return None
        parts = [re.split(r"(\d+)", record.model) for record in self.records]
        if _distinct([each[::2] for each in parts]) > 1:
            return None
        varying = [
            numbers
            for numbers in zip(*(each[1::2] for each in parts), strict=True)
            if _distinct(numbers) > 1
        ]
        return [int(number) for number in varying[0]] if len(varying) == 1 else None

    def has_layers(self) -> bool:
        return any(self._view(record, "results")["layer"].count() for record in self.records)

    def curves(self, metrics: Sequence[str], where: Sequence[str]) -> pl.DataFrame:
        """Metric rows with their `run` and `panel`: a panel per metric and slice."""
        frames = [self._view(record, "results").drop_nulls("layer") for record in self.records]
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

    def paired_tests(self) -> tuple[pl.DataFrame, list[str]]:
        """Each run against the first, at the layers that validation chose; and notices."""
        names, scored = self.names(), [self._scores(record) for record in self.records]
        tests, notices = [], []
        for name, scores in zip(names[1:], scored[1:], strict=True):
            if scored[0] is None or scores is None:
                notices.append(f"{names[0]} and {name} have no predictions to pair in a test.")
                continue
            pairs = scored[0].join(
                scores, on=_SAME_EXAMPLE, nulls_equal=True, suffix="_other", maintain_order="left"
            )
            if pairs.height < max(scores.height, scored[0].height):
                notices.append(
                    f"{names[0]} and {name} share {pairs.height:,} of their "
                    f"{scored[0].height:,} and {scores.height:,} test examples: those are paired."
                )
            tests += [
                {"run": name, "against": names[0], **_test(task)}
                for task in pairs.partition_by("task")
            ]
        frame = pl.DataFrame(tests)
        return frame.with_columns(p_holm=_holm(frame["p"].to_numpy())) if tests else frame, notices

    def _view(self, record: RunRecord, name: str) -> pl.DataFrame:
        return read_frame(record.folder(self.store) / "views" / f"{name}.parquet")

    def _scores(self, record: RunRecord) -> pl.DataFrame | None:
        """Each tested example's score at its task's best layer, averaged over seeds."""
        if not (record.folder(self.store) / "views" / "predictions.parquet").exists():
            return None
        results, rows = self._view(record, "results"), self._view(record, "predictions")
        rows = _at_best_layers(rows, results)
        if rows.is_empty():
            return None
        measure, score = "accuracy", (pl.col("label") == pl.col("predicted")).cast(pl.Float64)
        if "accuracy" not in results["metric"]:
            measure, score = (
                "absolute error",
                (pl.col("label").cast(float) - pl.col("predicted").cast(float)).abs(),
            )
        name, content = record.other_corpora.get("predictions", (record.corpus, record.corpus_hash))
        sentences = read_frame(self.store.corpora / name / content / "sentences.parquet")
        facts = {"task": pl.String, "word_id": pl.Int32, "group": pl.String}
        return (
            rows.with_columns(
                pl.lit(None, kind).alias(each) for each, kind in facts.items() if each not in rows
            )
            .group_by("layer", "example_id", "sentence_id", "label", *facts, maintain_order=True)
            .agg(score=score.mean())
            .join(sentences["sentence_id", "sort_key"], on="sentence_id", maintain_order="left")
            .with_columns(corpus_hash=pl.lit(content), measure=pl.lit(measure))
        )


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


def _distinct(values: Sequence[Any]) -> int:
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
    labels = (pl.format(f"{name} {{}}", name) for name in _slices(rows))
    return rows.filter(depth == depth.min()).select(
        "run",
        *METRIC_COLUMNS,
        panel=pl.concat_str("metric", *labels, separator=", ", ignore_nulls=True),
    )


def _at_best_layers(predictions: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The predictions that a run's best score rests on, each under its task's `best_layer`."""
    tasks = ["task"] if "task" in results else []
    best = results.filter(metric="best_layer").select(*tasks, best=pl.col("value").cast(pl.Int32))
    rows = predictions.join(best, on=tasks or None, how="inner" if tasks else "cross")
    # With folds, each has its own best layer. A user's own probe need not mark its rows.
    chosen = (
        "at_best_layer" if "at_best_layer" in rows else pl.col("layer").eq_missing(pl.col("best"))
    )
    return rows.filter(chosen).with_columns(layer="best")


def _test(pairs: pl.DataFrame) -> dict[str, Any]:
    differences, first = (
        (pairs["score_other"] - pairs["score"]).to_numpy(),
        pairs.row(0, named=True),
    )
    groups = groups_of(pairs.with_columns(group=pl.coalesce("group", "group_other")))
    estimate = difference_interval(differences, groups, of_hits=first["measure"] == "accuracy")
    return {
        **{"task": first["task"], "measure": first["measure"]},
        **{"layer": first["layer_other"], "against_layer": first["layer"]},
        **{"difference": estimate.value, "low": estimate.low, "high": estimate.high},
        **{"n": estimate.n, "p": paired_p_value(differences, groups)},
    }


def _holm(p_values: Any) -> pl.Series:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return pl.Series(np.minimum(adjusted, 1))
