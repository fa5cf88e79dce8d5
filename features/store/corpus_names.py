"""Which version of a corpus each name stands for."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from features.store.files import manifests, read_manifest, write_manifest
from features.store.layout import Store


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
    entries = (CorpusEntry(**read_manifest(path)) for path in manifests(store.corpora))
    return {entry.name: entry for entry in entries}


def version_label(entries: dict[str, CorpusEntry], name: str, content: str) -> str:
    """What the views call a version: an earlier one never answers to the plain name."""
    return name if name in entries and entries[name].hash == content else f"{name}@{content[:8]}"
