"""Writing to the store so that a crash, at any point, leaves nothing half-written."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import xxhash
from filelock import BaseFileLock, FileLock, Timeout

from features.errors import UserError

T = TypeVar("T")

FORMAT_VERSION = 3  # see `migrations`

_DISK_FAULTS = {
    errno.ENOSPC: "the disk is full. Free some space (`probe features list`, `probe features rm`)",
    errno.EDQUOT: "the disk quota is used up. Free some space (`probe features rm`)",
    errno.EFBIG: "the file is larger than this system allows. Lift the limit",
    errno.EROFS: "the workspace is read-only. Copy it, or set PROBE_HOME to a writable folder",
    errno.EACCES: "it is read-only for you. Change its permissions, or set PROBE_HOME elsewhere",
    errno.EPERM: "it is read-only for you. Change its permissions, or set PROBE_HOME elsewhere",
    errno.ENOENT: "its folder was deleted meanwhile. Let `probe features rm` finish",
    errno.ENOTDIR: "a file stands where a folder is needed. Set PROBE_HOME to a folder",
}
_FOLDERS_THAT_LOCK: set[Path] = set()


@contextmanager
def explaining_disk_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        raise UserError(
            f"Cannot write {path}: {_DISK_FAULTS[error.errno]}, then run the command again. "
            "What was stored before is kept."
        ) from error


@contextmanager
def atomically(path: Path, draft_name: str | None = None) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder at; it becomes `path` once it is whole.

    The draft's name is fixed, so the next writer clears what a killed one left. Writers of one
    path must therefore hold a lock.
    """
    draft = path.with_name(f".{draft_name or path.name}.draft")
    with explaining_disk_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(draft)
        try:
            yield draft
            draft.replace(path)
        finally:
            remove(draft)


def remove(path: Path) -> None:
    """Delete a file or folder. A link is deleted, never what it points to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.is_symlink() or path.exists():
        path.unlink()


def lock(path: Path) -> BaseFileLock:
    """A lock that the system releases when its holder dies, and that any thread may release."""
    with explaining_disk_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    if path.parent not in _FOLDERS_THAT_LOCK:
        _check_locks_work(path)
        _FOLDERS_THAT_LOCK.add(path.parent)
    return FileLock(path, thread_local=False, fallback_to_soft=False)


def _check_locks_work(path: Path) -> None:
    try:
        with FileLock(path, blocking=False, fallback_to_soft=False):
            pass
    except Timeout:  # held by another, so they do
        pass
    except OSError as error:
        raise UserError(
            f"The file system of {path.parent} does not support locks ({error.strerror}), which "
            "keep two commands from writing at once. Set PROBE_HOME to a folder on another file "
            "system, or have this one mounted with the option flock."
        ) from error


def write_durably(path: Path, content: bytes | memoryview) -> None:
    """For a file without a checksum: after a power cut, it must not be there and be empty."""
    with atomically(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2)
    write_durably(path, text.encode())


def read_manifest(path: Path) -> dict[str, Any]:
    version, content = read_any_manifest(path)
    if version < FORMAT_VERSION:
        raise UserError(
            f"{path} has an earlier format than the rest of its workspace, so it was probably "
            "copied in. Delete store/manifest.json, and the next command converts it."
        )
    return content


def read_any_manifest(path: Path) -> tuple[int, dict[str, Any]]:
    """With the version of its format. A later one than ours is refused."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged. Restore it from a copy, or delete it and run the command again."
        ) from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has store format version {version}, and this layerprobe reads up to version "
            f"{FORMAT_VERSION}. Upgrade layerprobe, or set PROBE_HOME to another workspace."
        )
    return version, content


def from_fields(kind: type[T], fields: dict[str, Any], manifest: Path) -> T:
    """A later release may add a field and keep the format. To pass it over could mix vectors up."""
    try:
        return kind(**fields)
    except TypeError as error:
        raise UserError(
            f"{manifest} was written by a later layerprobe, or is damaged ({error}). Upgrade "
            "layerprobe, or restore the file from a copy."
        ) from error


def manifests(folder: Path) -> list[Path]:
    """The manifest of each finished subfolder."""
    found = sorted(folder.glob("*/manifest.json"))
    return [path for path in found if not path.parent.name.startswith(".")]


def last_change(status: os.stat_result) -> int:
    """`st_mtime` can be set back, and on Windows `st_ctime` is the time of creation."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def digest(*parts: object) -> str:
    """A name for JSON-like values that is the same in every release."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True).encode())


def digest_files(paths: Iterable[Path]) -> str:
    """A name for the files' names and bytes, wherever they lie."""
    parts = []
    for path in paths:
        try:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, xxhash.xxh3_128)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        parts.append((path.name, content.hexdigest()))
    return digest(parts)
