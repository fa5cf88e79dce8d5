"""The SQL views, made in memory from the manifests: an open database file would block writers.

A view of what is stored has the columns of its empty table in the schema `stored`, and the rows
of the store's files. The files in `sql/views` build further views on those.
"""

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import duckdb
import polars as pl

from features.corpora.tables import SCHEMAS
from features.query.labels import corpus_labels
from features.query.run_views import RunViews
from features.query.set_views import SetViews
from features.query.writing import constants, parquet, union
from features.store.corpus import Corpus
from features.store.layout import Store

_PACKAGE = Path(__file__).parent.parent
# An installed copy holds the folder inside this package; a checkout, beside it.
SQL = _PACKAGE / "_sql" if (_PACKAGE / "_sql").is_dir() else _PACKAGE.parent / "sql"

_SQL_TYPES = {pl.Int64: "bigint", pl.Int32: "integer", pl.String: "varchar", pl.Boolean: "boolean"}
_OF_EVERY_RUN = "run_id varchar, probe varchar, model varchar, corpus varchar"


def connect(store: Store, query: str | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with every view or, which is quicker, with those that `query` may use."""
    connection = duckdb.connect(config={"temp_directory": ""})
    for statement in view_statements(store, query):
        connection.execute(statement)
    return connection


def view_names(store: Store) -> list[str]:
    return sorted(_Catalogue(store).views())


def view_statements(store: Store, query: str | None = None) -> list[str]:
    catalogue = _Catalogue(store)
    views, statements = catalogue.views(), dict[str, str]()

    def define_mentioned(names: list[str]) -> None:
        for name in names:
            if name in views and name not in statements:
                body = views[name]().rstrip()
                if name in _WRITTEN:
                    uses = re.findall(r"\b(?:from|join) (\w+)", re.sub(r"--.*", "", body))
                    define_mentioned(uses)
                statements[name] = catalogue.statement(name, body)

    about_the_views = query is None or re.search(
        r"\b(show|information_schema|duckdb_\w+)\b", query, re.I
    )
    define_mentioned(list(views) if about_the_views else re.findall(r"\w+", (query or "").lower()))
    wants_macros = about_the_views or "vector_" in (query or "").lower()
    macros = [(SQL / "macros.sql").read_text("utf-8").rstrip()] if wants_macros else []
    return ["create schema if not exists stored;", *macros, *statements.values()]


class _Catalogue:
    def __init__(self, store: Store) -> None:
        self._store, self._runs, self.sets = store, RunViews(store), SetViews(store)

    def views(self) -> dict[str, Callable[[], str]]:
        """Each one's query. A user's own probe may have added some."""
        added = {path.stem for path in self._store.runs.glob("[!.]*/views/*.parquet")}
        of_runs = {
            name: partial(self._runs.rows, name) for name in sorted({*self._columns, *added})
        }
        of_store = {name: partial(query, self) for name, query in _OF_STORE.items()}
        written = {name: partial(path.read_text, "utf-8") for name, path in _WRITTEN.items()}
        return {**of_runs, "runs": self._runs.records, **of_store, **written}

    def statement(self, name: str, body: str) -> str:
        if name not in self._columns:
            return f'create or replace view "{name}" as\n{body};'
        columns = self._columns[name]
        columns = columns if name in _OF_STORE else f"{_OF_EVERY_RUN}, {columns}"
        return (
            f"create or replace table stored.{name} ({columns});\n"
            f"create or replace view {name} as\n{union([f'from stored.{name}', body])};"
        )

    @cached_property
    def _columns(self) -> dict[str, str]:
        declared = (SQL / "schemas.sql").read_text("utf-8")
        columns = dict(re.findall(r"create table stored\.(\w+) \((.*?)\);", declared, re.S))
        for name, schema in SCHEMAS.items():
            typed = (f'"{each}" {_SQL_TYPES[type(kind)]}' for each, kind in schema.items())
            columns[name] = ", ".join(["corpus varchar", *typed])
        return columns

    def corpus_rows(self, table: str) -> str:
        selects = []
        for label, corpus in self._corpora:
            shown = corpus.in_sql() if table in ("examples", "left_out") else corpus
            rows = parquet([shown.labels_folder / f"{table}.parquet"])
            selects.append(f"select {constants(corpus=label)}, * from {rows}")
        return union(selects)

    def cells(self) -> str:
        return union(
            f"select {constants(corpus=label)}, sentence_id, {constants(name=name)}, "
            f"#{number} as value from {parquet([corpus.labels_folder / 'columns.parquet'])} "
            f"where #{number} is not null"
            for label, corpus in self._corpora
            for number, name in enumerate(corpus.column_names(), 2)
        )

    @cached_property
    def _corpora(self) -> list[tuple[str, Corpus]]:
        versions = (path.parent for path in sorted(self._store.corpora.glob("*/*/manifest.json")))
        corpora, label = (Corpus(f.parent.name, f) for f in versions), corpus_labels(self._store)
        return [(label(corpus.name, corpus.hash), corpus) for corpus in corpora]


_OF_STORE: dict[str, Callable[[_Catalogue], str]] = {
    **{name: partial(_Catalogue.corpus_rows, table=name) for name in SCHEMAS},
    "cells": _Catalogue.cells,
    "feature_sets": lambda catalogue: catalogue.sets.feature_sets(),
    "activations": lambda catalogue: catalogue.sets.activations(),
    "token_scores": lambda catalogue: catalogue.sets.token_scores(),
}
_WRITTEN = {path.stem: path for path in sorted(SQL.glob("views/*.sql"))}
# No probe adds rows to these.
RESERVED_VIEWS = {*_OF_STORE, *_WRITTEN, "runs", "results"}
