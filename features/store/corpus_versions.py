"""What tells one version of a corpus from another. It grows without renaming what is stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from features.corpora.derive.agreement import NO_FINITE_WORD
from features.corpora.packed import in_parts
from features.corpora.tables import SCHEMAS, Tables
from features.store.files import digest, manifests, read_manifest
from features.store.frames import digest_frames

# Where a row stood in its file, and what follows from the text and the words.
_NOT_CONTENT = ("source", "line", "pair_char_start", "char_start", "char_end")
# Each table's last column in version 0.1. Those after it count only where they hold something.
_LAST_CORE_COLUMN = {
    "sentences": "sort_key",
    "words": "misc",
    "examples": "wrong_form",
    "left_out": "text",
}


@dataclass(frozen=True)
class Content:
    """Tables that were just read, and their place among the stored versions."""

    tables: Tables

    @cached_property
    def core_hash(self) -> str:
        """Of the columns that version 0.1 had, and named a corpus by."""
        splits = pl.DataFrame({"split": sorted(self.tables.published_splits)})
        core = {name: self._split_columns(name)[0] for name in SCHEMAS}
        words = self.tables.packed_words.height, in_parts(core.pop("words"))
        sentences, examples, left_out = (rows.collect() for rows in core.values())
        return digest_frames(sentences, words, examples, left_out, splits)

    @cached_property
    def hash(self) -> str:
        """Of everything. It is `core_hash` unless a later column, or a table's own, has values."""
        later = {name: self._split_columns(name)[1].collect() for name in SCHEMAS}
        restated = ["sentence_id", *(self.tables.layout.restated if self.tables.layout else ())]
        later["columns"] = self.tables.columns.drop(restated, strict=False)
        later["pairs"] = self.tables.pairs
        filled = {
            f"{table}.{column.name}": digest_frames(column.to_frame())
            for table, frame in later.items()
            for column in frame
            if column.count() and (column.cast(pl.String) != "").any()
        }
        return digest(self.core_hash, filled) if filled else self.core_hash

    def without_spare_rows(self) -> "Content":
        """As version 0.1 read a table: a row that lacked its label was no sentence either."""
        tables = self.tables
        kept = pl.col("sentence_id") <= tables.sentences.height - tables.spare_rows
        frames = ("sentences", "columns", "unlabelled")
        fewer: dict[str, Any] = {name: getattr(tables, name).filter(kept) for name in frames}
        fewer["packed_words"] = tables.packed_words.changed(lambda words: words.filter(kept))
        return Content(replace(tables, **fewer, spare_rows=0, lacks_spare_rows=True))

    def _split_columns(self, table: str) -> tuple[pl.LazyFrame, pl.LazyFrame]:
        tables = self.tables
        rows = tables.packed_words.scan() if table == "words" else getattr(tables, table).lazy()
        if table == "left_out":  # version 0.1 did not list these, and the words imply them
            rows = rows.filter(pl.col("reason") != NO_FINITE_WORD)
        names = [name for name in rows.collect_schema() if name not in _NOT_CONTENT]
        core = names.index(_LAST_CORE_COLUMN[table]) + 1
        return rows.select(names[:core]), rows.select(names[core:])

    def is_in(self, version: Path) -> bool:
        """Whether a stored version is this content, as far as it was stored."""
        if version.name not in (self.hash, self.core_hash, digest(self.hash)):
            return False
        return (version / "manifest.json").exists() and stored_content(version) in (self.hash, None)

    def version_in(self, corpus: Path) -> str:
        """The hash that this content goes by among a corpus's versions."""
        stored = [manifest.parent for manifest in manifests(corpus)]
        if same := [version for version in stored if self.is_in(version)]:
            return min(same, key=lambda version: stored_content(version) is None).name
        # Version 0.1 read BLiMP without its pairs, under this hash.
        if self.tables.format == "blimp" and corpus / self.core_hash not in stored:
            return self.core_hash
        # A version of 0.1 may have kept this hash when it gained columns that are now gone.
        return digest(self.hash) if corpus / self.hash in stored else self.hash


def stored_content(version: Path) -> str | None:
    """The `Content.hash` of a stored version; None if it is as version 0.1 left it."""
    return read_manifest(version / "manifest.json").get("content")
