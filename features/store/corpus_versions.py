"""The versions of a corpus: what tells them apart, and which of them its name stands for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from features.corpora.records import Layout
from features.corpora.tables import SCHEMAS, Tables
from features.store.files import digest, from_fields, manifests, read_manifest, write_manifest
from features.store.frames import digest_frames, write_frame
from features.store.layout import Store

# The tables that tell versions apart. `left_out` is one, so rewording a reason renames corpora.
CONTENT = (*SCHEMAS, "columns", "pairs")
# Where a row stood in its file, and what follows from the text and the words.
_NOT_CONTENT = ("source", "line", "pair_char_start", "char_start", "char_end")
_PART = 131_072  # rows that are digested together; another number would rename large corpora


@dataclass(frozen=True)
class CorpusEntry:
    name: str
    hash: str  # of the current version
    paths: list[str] = field(default_factory=list)  # relative to the workspace if inside it
    options: dict[str, Any] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)  # of files known to give this version

    def save(self, store: Store) -> None:
        write_manifest(store.corpora / self.name / "manifest.json", asdict(self))

    def folder(self, store: Store) -> Path:
        return store.corpora / self.name / self.hash

    def was_read_from(self, digests: list[str], store: Store) -> bool:
        return any(each in self.digests for each in digests) and self.folder(store).exists()


def corpus_entries(store: Store) -> dict[str, CorpusEntry]:
    entries = (
        from_fields(CorpusEntry, read_manifest(path), path) for path in manifests(store.corpora)
    )
    return {entry.name: entry for entry in entries}


def content_of(tables: Tables) -> str:
    frames = {
        name: tables.scan_words() if name == "words" else getattr(tables, name).lazy()
        for name in CONTENT
    }
    return digest_content(frames, tables.published_splits, tables.layout)


def digest_content(
    tables: Mapping[str, pl.LazyFrame], published_splits: Sequence[str], layout: Layout | None
) -> str:
    """A column counts only where it holds something, so adding one renames no corpus."""
    digests = []
    for name in CONTENT:
        restated = ("sentence_id", *(layout.restated if layout else ()))
        rows = tables[name].drop(restated if name == "columns" else _NOT_CONTENT, strict=False)
        for part in _in_parts(rows):
            if filled := sorted(column.name for column in part if column.count()):
                digests.append((name, filled, digest_frames(part[filled])))
    return digest(digests, sorted(published_splits))


def _in_parts(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    for start in count(0, _PART):
        yield (part := rows.slice(start, _PART).collect())
        if part.height < _PART:
            return


def has_content(version: Path, content: str) -> bool:
    manifest = version / "manifest.json"
    return manifest.exists() and read_manifest(manifest)["content"] == content


def hash_for(corpus: Path, content: str) -> str:
    """That of the stored version with this content. A new version is named after its content."""
    versions = (path.parent for path in manifests(corpus))
    return next((each.name for each in versions if has_content(each, content)), content)


def task_sizes(examples: pl.DataFrame) -> dict[str, int]:
    return dict(examples.group_by("task", maintain_order=True).len().rows())


def write_version(tables: Tables, content: str, folder: Path) -> None:
    for name in (*CONTENT, "unlabelled"):
        frame = tables.scan_words() if name == "words" else getattr(tables, name)
        write_frame(frame, folder / f"{name}.parquet")
    about = {
        "content": content,
        "format": tables.format,
        "published_splits": tables.published_splits,
        "tasks": task_sizes(tables.examples),
        "layout": tables.layout and asdict(tables.layout),
        "notes": [asdict(note) for note in tables.notes],
    }
    write_manifest(folder / "manifest.json", about)  # last: it marks the version as whole
