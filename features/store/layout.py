"""Where things lie in a workspace's `store/` folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from features.errors import UserError
from features.store.files import digest, lock, read_manifest, write_manifest


@dataclass(frozen=True)
class Store:
    """Opening a store writes nothing: its folders appear with the first thing stored."""

    home: Path

    def __post_init__(self) -> None:
        if self.home.exists() and not self.home.is_dir():
            raise UserError(f"The workspace {self.home} is a file. Set PROBE_HOME to a folder.")

    @property
    def root(self) -> Path:
        return self.home / "store"

    @property
    def corpora(self) -> Path:
        return self.root / "corpora"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def vectors(self) -> Path:
        return self.root / "vectors"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    def model_records(self) -> dict[Path, dict[str, Any]]:
        """What is known of each model's name, by the file that says it."""
        return {path: read_manifest(path) for path in self.models.glob("[!.]*.json")}

    def vocabulary(self, revision: str) -> Path:
        """Of the tokenizer with this revision."""
        return self.models / f"tokens-{digest(revision)}.parquet"

    def lock(self, name: str) -> BaseFileLock:
        """The lock to hold while writing the thing called `name`."""
        if not self.manifest.exists():
            with lock(self.root / ".locks" / "store"):
                write_manifest(self.manifest, {})
        return lock(self.root / ".locks" / name)
