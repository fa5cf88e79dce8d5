"""The SQL views, made in memory from the manifests: an open database file would block writers.

This module lists the store's files as views in the schema `stored`. The files in `sql/views`
build the public views on those.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import duckdb

from features.extraction.sites import SITES, kind_of
from features.query.labels import ModelLabels
from features.query.run_views import RunViews
from features.query.writing import constants, parquet, union
from features.store.checking import newly_damaged
from features.store.corpus import Corpus
from features.store.corpus_names import corpus_entries, version_label
from features.store.layout import Store
from features.store.sets import WORD_BY_WORD, FeatureSet, SetManifest, stored_sets
from features.store.shards import Shard, damage

_PACKAGE = Path(__file__).parent.parent
# An installed copy holds the folder inside this package; a checkout, beside it.
SQL = _PACKAGE / "_sql" if (_PACKAGE / "_sql").is_dir() else _PACKAGE.parent / "sql"

_CORPUS_TABLES = ("sentences", "words", "examples", "left_out")


def connect(store: Store, query: str | None = None) -> duckdb.DuckDBPyConnection:
    """A connection with every view or, which is quicker, with those that `query` may use."""
    connection = duckdb.connect(config={"temp_directory": ""})
    for statement in view_statements(store, query):
        connection.execute(statement)
    return connection


def view_statements(store: Store, query: str | None = None) -> list[str]:
    definitions = _Catalogue(store).definitions()
    statements: dict[str, str] = {}

    def mentioned(text: str) -> list[str]:
        return [name for name in definitions if re.search(rf"(?<![\w]){name}\b", text, re.I)]

    def define(name: str) -> None:
        body = definitions[name]()
        if not name.startswith("stored."):
            uses = re.findall(r"\b(?:from|join) ([\w.]+)", re.sub(r"--.*", "", body))
            for used in uses:
                if used in definitions and used not in statements:
                    define(used)
        quoted = ".".join(f'"{part}"' for part in name.split("."))
        statements[name] = f"create or replace view {quoted} as\n{body.rstrip().rstrip(';')};"

    about_the_views = query is None or re.search(
        r"\b(show|information_schema|duckdb_\w+)\b", query, re.I
    )
    for name in definitions if about_the_views else mentioned(query or ""):
        if name not in statements:
            define(name)
    wants_macros = about_the_views or "vector_" in (query or "").lower()
    macros = [(SQL / "macros.sql").read_text("utf-8").rstrip()] if wants_macros else []
    return ["create schema if not exists stored;", *macros, *statements.values()]


class _Catalogue:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.corpus_label = partial(version_label, corpus_entries(store))
        self.model_labels = ModelLabels(store)
        self.runs = RunViews(store, self.model_labels, self.corpus_label)

    def definitions(self) -> dict[str, Callable[[], str]]:
        public = {
            path.stem: partial(path.read_text, "utf-8") for path in sorted(SQL.glob("views/*.sql"))
        }
        of_store: dict[str, Callable[[], str]] = {
            **{name: partial(self._corpus_rows, name) for name in _CORPUS_TABLES},
            **{"feature_sets": self._feature_sets, "activations": self._activations},
            "token_scores": self._token_scores,
            "cells": self._cells,
            "runs": self.runs.records,
        }
        of_runs = {name for name, read in public.items() if f"stored.{name}" in read()}
        of_runs -= set(of_store)
        # A view of ours gives way to a user's of that name, which may be the older of the two.
        written = {path.stem for path in self.store.runs.glob("[!.]*/views/*.parquet")}
        public = {name: read for name, read in public.items() if name not in written - of_runs}
        stored = of_store | {
            name: partial(self.runs.rows, name) for name in sorted(of_runs | written)
        }
        # The view that a user's own probe adds is public as it is stored.
        own = {name: partial("select * from stored.{}".format, name) for name in stored}
        return {f"stored.{name}": body for name, body in stored.items()} | own | public

    def _corpus_rows(self, table: str) -> str:
        selects = []
        for label, corpus in self._corpora:
            shown = corpus.in_sql() if table in ("examples", "left_out") else corpus
            rows = parquet([shown.labels_folder / f"{table}.parquet"])
            selects.append(f"select {constants(corpus=label)}, * from {rows}")
        return union(selects)

    def _cells(self) -> str:
        return union(
            f"select {constants(corpus=label)}, sentence_id, {constants(name=name)}, "
            f"#{number} as value from {parquet([corpus.labels_folder / 'columns.parquet'])} "
            f"where #{number} is not null"
            for label, corpus in self._corpora
            for number, name in enumerate(corpus.column_names(), 2)
        )

    @cached_property
    def _corpora(self) -> list[tuple[str, Corpus]]:
        versions = (path.parent for path in sorted(self.store.corpora.glob("*/*/manifest.json")))
        corpora = (Corpus(folder.parent.name, folder) for folder in versions)
        return [(self.corpus_label(corpus.name, corpus.hash), corpus) for corpus in corpora]

    @cached_property
    def _shards(self) -> list[tuple[FeatureSet, dict[int | None, list[Shard]], list[Shard]]]:
        """Each set with its intact shards by layer, and its damaged ones."""
        found = []
        for feature_set in stored_sets(self.store):
            intact, damaged = {}, []
            for layer in feature_set.layers():
                shards = feature_set.shards(layer)
                damaged += (bad := newly_damaged(feature_set.layer_folder(layer), shards))
                if good := [shard for shard in shards if not bad or shard not in bad]:
                    intact[layer] = good
            found.append((feature_set, intact, damaged))
        return found

    @cached_property
    def _models(self) -> dict[tuple[str, str], str]:
        """The column `model`, by a set's id and the label of a corpus that it serves."""
        links = [
            (feature_set, self.corpus_label(*corpus))
            for feature_set, _, _ in self._shards
            for corpus in feature_set.corpora()
        ]
        labels = self.model_labels.of_sets([(each.manifest, corpus) for each, corpus in links])
        return {(s.id, corpus): label for (s, corpus), label in zip(links, labels, strict=True)}

    def _links(self, feature_set: FeatureSet) -> Iterator[tuple[dict[str, Any], str]]:
        """For each corpus version that a set serves: the set's columns, and its index."""
        manifest = feature_set.manifest
        shown = (
            "revision",
            "variant",
            "untrained_seed",
            "site",
            "unit",
            "pooling",
            "precision",
            "storage",
            "dim",
        )
        for name, content in feature_set.corpora():
            columns = {
                "feature_set": feature_set.id,
                "model": self._models[feature_set.id, self.corpus_label(name, content)],
                "corpus": self.corpus_label(name, content),
                **{column: getattr(manifest, column) for column in shown},
            }
            yield columns, parquet([feature_set.index_path(name, content)])

    def _feature_sets(self) -> str:
        selects = []
        for feature_set, layers, damaged in self._shards:
            fullest = max(
                layers.values(), key=lambda shards: sum(s.rows for s in shards), default=[]
            )
            facts = {
                **_feed_columns(feature_set.manifest),
                "edit": feature_set.manifest.edit,
                "layers": json.dumps([layer for layer in layers if layer is not None]),
                "shards": sum(map(len, layers.values())),
                "damaged_shards": len(damaged),
                "bytes": sum(s.path.stat().st_size for shards in layers.values() for s in shards),
            }
            for columns, index in self._links(feature_set):
                stored = parquet(shard.path for shard in fullest)
                rows = (
                    f"(select count(*) from {stored} join {index} using (item))" if fullest else 0
                )
                selects.append(f'select {constants(**columns, **facts)}, {rows} as "rows"')
        return union(selects)

    def _activations(self) -> str:
        return union(self._stored_rows(lambda manifest: not SITES[manifest.site].uses_head))

    def _token_scores(self) -> str:
        keys = (
            "feature_set, model, variant, corpus, layer, sentence_id, word_id, position, token_id"
        )
        return union(
            f"select {keys}, vector[1] as log_probability, vector[2] as boundary, "
            f"vector[3]::integer as top_token_id, vector[4] as top_log_probability from ({rows})"
            for rows in self._stored_rows(lambda m: (m.site, m.unit) == ("scores", "subword"))
        )

    def _stored_rows(self, wanted: Callable[[SetManifest], bool]) -> list[str]:
        sets = [each for each in self._shards if wanted(each[0].manifest)]
        if damaged := [shard for _, _, bad in sets for shard in bad]:
            raise damage(damaged)
        selects = []
        for feature_set, layers, _ in sets:
            # The layer is a constant of each branch, so a filter on it drops whole branches.
            stored = union(
                f"select {constants(layer=layer)}, * from {parquet(s.path for s in shards)}"
                for layer, shards in layers.items()
            )
            for columns, index in self._links(feature_set) if layers else ():
                selects.append(
                    f"select {constants(**columns)}, layer, sentence_id, example_id, "
                    f"{_row_columns(feature_set)}, vector::float[] as vector "
                    f"from ({stored}) as shard join {index} as place using (item)"
                )
        return selects


def _feed_columns(manifest: SetManifest) -> dict[str, Any]:
    columns = asdict(manifest.as_feed()) | {"drop_outliers": manifest.drop_outliers}
    columns["feed"] = columns.pop("spacing")
    return columns | ({"feed": WORD_BY_WORD, "bos": False} if manifest.is_word_by_word else {})


# By the columns that tell a unit's stored rows apart.
_ROW_COLUMNS = {
    (): "word_id",
    ("head", "word_id"): "shard.word_id, head",
    ("word_id", "token_id", "position"): "nullif(shard.word_id, 0) as word_id, token_id, position",
    ("part",): "if(part = 0, word_id, end_word_id) as word_id, ['first', 'last'][part + 1] as part",
}


def _row_columns(feature_set: FeatureSet) -> str:
    return _ROW_COLUMNS[kind_of(feature_set.manifest.site, feature_set.manifest.unit).columns]
