"""Turning a workspace of an earlier format into today's. Nothing else knows of those formats.

Format 1 is layerprobe 0.1's and format 2 is 0.2's. A workspace may mix them, so each folder is
judged by its own manifest. That is written last, and the store's last of all: a migration that is
killed goes on where it stopped. No vector is rewritten.
"""

import os

from features.errors import UserError
from features.messages import tell
from features.store.files import FORMAT_VERSION, lock, read_any_manifest, write_manifest
from features.store.layout import Store


def migrate(store: Store) -> None:
    if _is_current(store):
        return
    if not os.access(store.root, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise UserError(
            f"The workspace {store.home} was made by an earlier layerprobe and must be converted, "
            "but it is read-only. Copy it to a folder that you can write to, and set PROBE_HOME "
            "to the copy."
        )
    # Only now, since every command opens a workspace and most must start quickly.
    from features.store.migrations import corpora, feature_sets, runs

    with lock(store.root / ".locks" / "migration"):
        if _is_current(store):  # another process was quicker
            return
        tell(f"Converting the workspace {store.home} to format {FORMAT_VERSION}.", level="status")
        if not store.manifest.exists():  # or the first write would mark it as converted
            store.manifest.write_text('{"format_version": 1}')
        corpora.migrate(store)
        feature_sets.migrate(store)
        runs.migrate(store)
        write_manifest(store.manifest, {})


def _is_current(store: Store) -> bool:
    if not store.manifest.exists():
        return not store.corpora.exists()
    return read_any_manifest(store.manifest)[0] == FORMAT_VERSION
