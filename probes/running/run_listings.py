"""Stored runs as `probe runs` shows them."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from features.messages import counted, printable, readable_time
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.naming import phrase
from probes.running.parameters import (
    chosen_options,
    comparable_parameters,
    differing,
    distinct,
)
from probes.running.repeating import repeating_command
from probes.running.stored import StoredRun
from probes.shared.display.tables import Table

_COLUMNS_OF_THEIR_OWN = ("probe", "model", "corpus")


def runs_table(store: Store, records: Sequence[RunRecord]) -> Table:
    """What all runs have in common is in the title."""
    if not records:
        return Table("No runs", pl.DataFrame(), "Start with `probe run agreement`.")
    every = comparable_parameters(records)
    options = [name for name in differing(every) if name not in _COLUMNS_OF_THEIR_OWN]
    columns: dict[str, list[str | None]] = {
        "run": [record.short_id for record in records],
        "name": [record.name for record in records],
        "experiment": [record.experiment for record in records],
        **{name: [phrase(name, own[name]) for own in every] for name in _COLUMNS_OF_THEIR_OWN},
        "options": [_options_in_words(record, options) for record in records],
    }
    alike = [name for name in columns if name != "run" and distinct(columns[name]) == 1]
    common = [f"{name} {value}" for name in alike if (value := columns.pop(name)[0])]
    columns["score"] = [_score_in_words(StoredRun(store, record)) for record in records]
    title = ", ".join([counted(len(records), "run"), *common])
    return Table(title, pl.DataFrame(columns), "`probe runs show RUN` says more.")


def _options_in_words(record: RunRecord, names: Sequence[str]) -> str:
    """A revision or hash is among the names only where one name stands for several."""
    values = chosen_options(record)
    values |= {"revision": record.revision[:8], "corpus_hash": record.corpus_hash[:8]}
    return ", ".join(phrase(name, values[name]) for name in names if name in values)


def _score_in_words(run: StoredRun) -> str | None:
    """`accuracy 81.2 [80.1, 82.3], layer 4`."""
    if len(rows := run.reported()) != 1:
        return counted(len(rows), "score") if rows else None
    row, metric = rows[0], run.declared[rows[0]["metric"]]
    at = "" if row["layer"] is None else f", layer {row['layer']}"
    return f"{metric.words} {metric.with_interval(row)}{at}"


def run_in_words(store: Store, record: RunRecord) -> str:
    begun = datetime.fromisoformat(record.time).astimezone()
    facts = {
        "Run": f"{record.run_id}, {begun:%Y-%m-%d %H:%M}, {readable_time(record.seconds)}",
        "Model": f"{record.model}, revision {record.revision}",
        "Corpus": f"{record.corpus}, hash {record.corpus_hash}",
        "Versions": ", ".join(map(" ".join, record.versions.items())),
        "Files": record.folder(store) / "artifacts",
    }
    lines = [
        record.finding,
        *(f"Warning: {each}" for each in (record.outdated, *record.warnings) if each),
        "",
        *(f"{name:<9} {value}" for name, value in facts.items()),
        "",
    ]
    command = repeating_command(store, record)  # a template's line breaks must stay
    return "\n".join([*map(printable, lines), *map(printable, command.split("\n"))]).lstrip()
