"""From a path to streams of plain bytes. Archives are streamed and never extracted."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from features.errors import UserError
from features.messages import readable_size

MAX_UNPACKED = 4_000_000_000  # bytes, for one archive or compressed file
MAX_RATIO = 500  # of unpacked to packed size; real corpora stay under 30
ALWAYS_ALLOWED = 50_000_000  # bytes, whatever the ratio
ZIP_MAGIC = b"PK\x03\x04"

_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP_DAMAGE = (*_DAMAGE, RuntimeError, ValueError)  # a password or unknown method; bad offsets
_NOT_DATA = re.compile(
    r"(readme([-_]\w+)?|licen[cs]e(-\w+)?|copying|citation|contributing|changelog)"
    r"(\.(md|txt|rst|cff))?"
    r"|\..*|~\$.*|.*~|__macosx|icon\r|thumbs\.db|desktop\.ini|stats\.xml|eval\.log"
    r"|dataset_(dict|infos?)\.json|cache-[0-9a-f]{16}\w*\.arrow",
    re.IGNORECASE,
)


def is_data(relative: PurePath) -> bool:
    """False for what lies beside a corpus in its folder: hidden files, READMEs, licences."""
    return not any(_NOT_DATA.fullmatch(part) for part in relative.parts)


def plain_name(name: str) -> str:
    """`dev.conllu` for `dev.conllu.gz`."""
    return re.sub(r"\.(gz|bz2|xz)$", "", name, flags=re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    """A file on disk, or one entry of a zip archive."""

    path: Path
    entry: str | None = None

    @property
    def location(self) -> Path:
        """For messages and names only: an entry is never opened or written by this path."""
        if self.entry is None:
            return self.path
        return self.path.joinpath(*self.entry.replace("\\", "/").split("/"))

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """The unpacked bytes. Compression is told by the first bytes, not by the name."""
        with _explaining_damage(self.location), ExitStack() as stack:
            stream: Any = stack.enter_context(self.path.open("rb"))
            if self.entry is not None:
                with _explaining_damage(self.location, _ZIP_DAMAGE):
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.entry))
            start = stream.peek(10)
            for magic, unpack in _COMPRESSIONS.items():
                if re.match(magic, start):
                    stream = stack.enter_context(unpack(stream))
            yield stream

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)


def members(path: Path) -> list[Member]:
    """The files that a path stands for, once they are known to unpack within the limits."""
    found = [Member(path)]
    if found[0].start(4) == ZIP_MAGIC:
        with _explaining_damage(path, _ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        check_size(path, sum(entry.file_size for entry in entries))
        names = sorted({entry.filename for entry in entries})
        if "xl/workbook.xml" not in names:  # a workbook is a zip too
            found = [Member(path, name) for name in names if is_data(PurePosixPath(name))]
    # Measuring first refuses a bomb, or a download that was cut short, before a row is held.
    size = 0
    for member in found:
        with member.open() as stream:
            while block := stream.read(1 << 20):
                size += len(block)
                check_size(path, size)
    return found


def check_size(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    allowed = max(packed, min(MAX_UNPACKED, max(ALWAYS_ALLOWED, MAX_RATIO * packed)))
    if unpacked > allowed:
        raise UserError(
            f"{path} unpacks to more than {readable_size(allowed)}, the limit for a file of "
            f"{readable_size(packed)}. If you trust it, unpack it yourself and give the result."
        )


@contextmanager
def _explaining_damage(path: Path, errors: tuple[type[Exception], ...] = _DAMAGE) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise UserError(
            f"{path} cannot be read: {error}. Check its permissions; if it is damaged or cut "
            "short, get it again, or unpack it yourself."
        ) from error
