"""Finding the folders that are still to convert."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from features.errors import UserError
from features.messages import tell
from features.store.files import FORMAT_VERSION, read_any_manifest


def old_manifests(folder: Path, pattern: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A damaged one is passed over: it must not keep the rest of the workspace shut."""
    for path in sorted(folder.glob(pattern)):
        try:
            version, content = read_any_manifest(path)
        except UserError as error:
            tell(str(error), level="status")
            continue
        if version < FORMAT_VERSION:
            yield path, content
