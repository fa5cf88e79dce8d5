"""The stored runs in SQL. A view is one scan, since DuckDB is slow to plan a branch a run."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from features.query.labels import corpus_labels, weights_labels
from features.query.writing import constants, literal, parquet, union
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs

_FILE = "layerprobe_file"
_TYPED = """options::json as options, "time"::timestamp as "time",
    feature_sets::json::varchar[] as feature_sets, notices::json::varchar[] as notices"""


class RunViews:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._weights_label, self._corpus_label = weights_labels(store), corpus_labels(store)

    @cached_property
    def _records(self) -> list[RunRecord]:
        return stored_runs(self.store)

    def records(self) -> str:
        plain = ("revision", "corpus_hash", "time", "seconds", "parent", "name", "finding")
        nested = ("options", "notices", "feature_sets")
        rows = [
            self._columns(record, (record.corpus, record.corpus_hash))
            | {name: getattr(record, name) for name in plain}
            | {name: json.dumps(getattr(record, name)) for name in nested}
            for record in self._records
        ]
        if not rows:
            return union([])
        values = ",\n".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
        return f"select * replace ({_TYPED}) from (values {values}) as runs({', '.join(rows[0])})"

    def rows(self, view: str) -> str:
        """Those that the runs added to a view."""
        whole, parts = {}, []
        for record in self._records:
            path = record.folder(self.store) / "views" / f"{view}.parquet"
            for name, corpus in record.corpora_of(view).items() if path.exists() else ():
                columns = self._columns(record, corpus)
                if name:
                    rows = f"{parquet([path])} where test_corpus = {literal(name)}"
                    parts.append(f"select {constants(**columns)}, * from {rows}")
                else:
                    whole[path] = columns
        return union([_one_scan(whole), *parts] if whole else parts)

    def _columns(self, record: RunRecord, corpus: tuple[str, str]) -> dict[str, Any]:
        return {
            "run_id": record.run_id,
            "probe": record.probe,
            "model": self._weights_label(record.model, record.revision),
            "corpus": self._corpus_label(*corpus),
        }


def _one_scan(files: dict[Path, dict[str, Any]]) -> str:
    """The added columns follow from the file's name, so a filter on them drops whole files."""

    def listed(column: str) -> str:
        return f"[{', '.join(literal(columns[column]) for columns in files.values())}]"

    run_id = f"parse_path({_FILE})[-3]"
    added = (
        f"{listed(name)}[list_position({listed('run_id')}, {run_id})] as {name}"
        for name in ("probe", "model", "corpus")
    )
    rows = parquet(files, "union_by_name = true", f"filename = '{_FILE}'")
    return f"select {run_id} as run_id, {', '.join(added)}, * exclude ({_FILE}) from {rows}"
