"""Downloading the papers' corpora from their publishers."""

import hashlib
import logging
from pathlib import Path

from features.corpora.sources import SOURCES, SourceFile
from features.corpora.unpacking import Member, members
from features.errors import UserError
from features.messages import log, tell

TIMEOUT = (5, 30)  # seconds to connect, and to wait for more of a file


def fetch(name: str, folder: Path) -> list[Path]:
    """Download a corpus's files into `folder`, except those that are there and sound."""
    if name not in SOURCES:
        raise UserError(f"There is no download named {name!r}. Choose from: {', '.join(SOURCES)}.")
    source = SOURCES[name]
    tell(
        f"{source.title}. Licence: {source.licence}. Please cite {source.citation}.", level="status"
    )
    for file in source.files:
        path = folder / file.name
        if path.exists() and not _fault(file, path):
            continue
        if failures := _retrieve(file, path):
            wanted = "".join(f"\n  {one.urls[0]}" for one in source.files)
            raise UserError(
                f"{file.name} could not be downloaded: {'; '.join(failures)}.\n"
                f"Try again later, or download it yourself from:{wanted}\n"
                f"Then add the file, or the folder of files, with: probe data add {name} PATH"
            )
    return [folder / file.name for file in source.files]


def _retrieve(file: SourceFile, path: Path) -> list[str]:
    """Why each address failed; nothing if one served. Pooch renames only a finished file."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    download = pooch.HTTPDownloader(progressbar=log.isEnabledFor(logging.WARNING), timeout=TIMEOUT)
    failures = []
    path.unlink(missing_ok=True)
    for url in file.urls:
        try:
            pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=download)
        except OSError as error:  # as the errors of `requests` are
            failures.append(f"{url} {_explained(error)}")
            continue
        if not (fault := _fault(file, path)):
            return []
        failures.append(f"{url} {fault}")
        path.unlink()
    return failures


def _fault(file: SourceFile, path: Path) -> str | None:
    """What shows that `path` is not the publisher's file."""
    try:
        members(path)
        start = Member(path).start(100).strip().lower()
    except UserError:
        return "sent a damaged archive"
    if not start or start.startswith((b"<!doctype", b"<html")):
        return "sent a web page or an empty file"
    if file.checksum is None:
        tell(
            f"No checksum is known for {file.name}, so its content is not verified.", level="status"
        )
    elif (found := _checksum(path, file.checksum.partition(":")[0])) != file.checksum:
        if file.confirmed:
            return f"sent a file whose checksum is {found}, not {file.checksum}"
        tell(
            f"{file.name} differs from the copy that we tested: its checksum is {found}.",
            level="status",
        )
    return None


def _checksum(path: Path, kind: str) -> str:
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git" else hashlib.sha256()
    with Member(path).open() as stream:
        return f"{kind}:{hashlib.file_digest(stream, lambda: start).hexdigest()}"


def _explained(error: OSError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"answered {response.status_code} {response.reason}"
    if hasattr(error, "request"):
        return "could not be reached, or broke off (are you offline?)"
    return f"could not be saved: {error}"
