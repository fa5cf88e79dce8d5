"""Results in the store: a folder per run, which appears whole or not at all."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from features.errors import UserError
from features.store.files import (
    atomically,
    from_fields,
    manifests,
    read_manifest,
    remove,
    write_manifest,
)
from features.store.frames import read_frame, write_frame
from features.store.layout import Store

SEE_IDS = "`probe runs` lists their ids."

# What says which item a score is of, and which items are not independent of each other.
ITEM_IDS = {
    **dict.fromkeys(("task", "label", "group"), pl.String),
    **dict.fromkeys(("sentence_id", "example_id", "sort_key", "seed"), pl.Int64),
    **dict.fromkeys(("word_id", "second_word_id"), pl.Int32),
}
_ITEM_SCORES = pl.Schema(
    {"metric": pl.String, "layer": pl.Int32, "corpus": pl.String, "corpus_hash": pl.String}
    | ITEM_IDS
    | {"score": pl.Float64, "out_of": pl.Float64}
)


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    probe: str
    model: str
    revision: str
    corpus: str
    corpus_hash: str
    options: dict[str, Any]
    time: str  # when it started, in ISO 8601
    versions: dict[str, str]
    seconds: float = 0
    feature_sets: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    parent: str | None = None
    # The name and hash of the corpus that a view's rows are about, where it is not the run's.
    # The key is VIEW, or VIEW/NAME for the rows whose `test_corpus` is NAME.
    other_corpora: dict[str, tuple[str, str]] = field(default_factory=dict)
    used: dict[str, Any] = field(default_factory=dict)  # what options that were left open came to
    features: dict[str, str] = field(default_factory=dict)  # what was read of each set, in words
    finding: str = ""
    score: dict[str, Any] = field(default_factory=dict)  # the metric row of the finding
    declared: dict[str, dict[str, Any]] = field(default_factory=dict)  # each metric's `Metric`
    depth: int | None = None  # of the model
    outdated: str = ""  # why it should be run again before it is compared
    warnings: list[str] = field(default_factory=list)  # some of the notices
    printed_tables: list[str] = field(default_factory=list)
    main_artifact: str | None = None
    name: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    experiment: str | None = None
    fingerprint: str = ""  # equal for runs that repeat each other
    varied: list[str] = field(default_factory=list)  # what its grid or study varied, in words
    probe_file: str | None = None  # of a user's probe
    probe_defaults: dict[str, Any] = field(default_factory=dict)  # likewise

    @property
    def short_id(self) -> str:
        return self.run_id[-6:]

    @property
    def experiment_name(self) -> str:
        return self.experiment or self.probe

    def folder(self, store: Store) -> Path:
        return store.runs / self.run_id

    def corpora_of(self, view: str) -> dict[str | None, tuple[str, str]]:
        """The name and hash of the corpus of a view's rows, by their `test_corpus` or else None."""
        keys = ((*key.partition("/")[::2], corpus) for key, corpus in self.other_corpora.items())
        found = {name or None: corpus for of, name, corpus in keys if of == view}
        return found or {None: (self.corpus, self.corpus_hash)}

    def view(self, store: Store, name: str) -> pl.DataFrame:
        """The rows that the run added to a SQL view."""
        return read_frame(self.folder(store) / "views" / f"{name}.parquet")

    def item_scores(self, store: Store) -> pl.DataFrame:
        """The score of each tested item, for paired tests. Empty if the probe keeps none."""
        return read_frame(self.folder(store) / "item_scores.parquet")


def write_item_scores(record: RunRecord, parts: Sequence[pl.DataFrame], folder: Path) -> None:
    """Columns that a part lacks are null. Items that name no corpus are of the run's."""
    rows = pl.concat([_ITEM_SCORES.to_frame(), *parts], how="diagonal_relaxed")
    rows = (
        rows.select(*_ITEM_SCORES)
        .cast(_ITEM_SCORES)
        .with_columns(
            pl.col("corpus").fill_null(record.corpus),
            pl.col("corpus_hash").fill_null(record.corpus_hash),
            pl.coalesce("sort_key", "sentence_id", "example_id"),
        )
    )
    write_frame(rows, folder / "item_scores.parquet")


def new_run_id() -> str:
    """Sorts by time, and is short enough to type."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@contextmanager
def writing_run(store: Store, record: RunRecord) -> Iterator[Path]:
    """Yield the folder to fill: `views/NAME.parquet` for SQL, and `artifacts/` for people."""
    with store.lock("runs"), atomically(record.folder(store), draft_name="run") as draft:
        write_manifest(draft / "manifest.json", asdict(record))
        yield draft


def delete_run(store: Store, record: RunRecord) -> None:
    """It is first hidden under the name of a draft, which the next writer would clear."""
    with store.lock("runs"):
        remove(hidden := store.runs / ".run.draft")
        remove(record.folder(store).rename(hidden))


def read_run(store: Store, run_id: str) -> RunRecord:
    path = store.runs / run_id / "manifest.json"
    return from_fields(RunRecord, read_manifest(path), path)


def stored_runs(store: Store) -> list[RunRecord]:
    """Oldest first."""
    records = (read_run(store, path.parent.name) for path in manifests(store.runs))
    return sorted(records, key=lambda record: record.time)


def find_run(records: Sequence[RunRecord], name: str) -> RunRecord:
    """By its id or an end of that, or the latest of a name or a probe."""
    named = [record for record in records if name in (record.name, record.probe)]
    return named[-1] if named else find_by_id(records, name)


def find_by_id(records: Sequence[RunRecord], end: str) -> RunRecord:
    found = [r for r in records if end and (r.run_id.startswith(end) or r.run_id.endswith(end))]
    if len(found) != 1:
        raise UserError(f"{end!r} names {'several runs' if found else 'no run'}. {SEE_IDS}")
    return found[0]
