"""Notices and progress, which go to standard error so that results can be piped."""

import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from rich import filesize

log = logging.getLogger("layerprobe")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
Level = Literal["warning", "detail", "status"]


@dataclass
class Notices:
    """What a run was told to keep, each wording once."""

    all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


_keeping: ContextVar[Notices | None] = ContextVar("keeping", default=None)


def tell(*messages: str, level: Level = "warning") -> None:
    """The one way to tell the user something.

    A `warning` could change how a result is read, and is shown under it. A `detail` says how the
    work was done, and is shown with --verbose. A run keeps both. A `status` says what the user is
    waiting for: it is shown at once, and not kept.
    """
    kept = _keeping.get()
    for message in messages:
        if kept and level != "status":
            if message in kept.all:
                continue
            kept.all.append(message)
            if level == "warning":
                kept.warnings.append(message)
        loudness = logging.INFO if level == "detail" else logging.WARNING
        log.log(loudness, "%s", message, extra={"is_warning": level == "warning"})


@contextmanager
def keeping(notices: Notices) -> Iterator[Notices]:
    """Warnings and details go into `notices` too, also from code that knows of no run."""
    token = _keeping.set(notices)
    try:
        yield notices
    finally:
        _keeping.reset(token)


@contextmanager
def answer_first(verbose: bool) -> Iterator[None]:
    """Hold warnings back until the end, also a bad one; and hide details unless `verbose`."""
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        if _is_warning(record):
            held.append(record)
            return False
        return verbose or record.levelno > logging.INFO

    log.addFilter(hold)
    try:
        yield
    finally:
        log.removeFilter(hold)
        sys.stdout.flush()
        for record in {each.getMessage(): each for each in held}.values():  # each wording once
            log.handle(record)


def _is_warning(record: logging.LogRecord) -> bool:
    return getattr(record, "is_warning", False)


@contextmanager
def silence() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Show only statuses, each wording once."""
    seen: set[str] = set()

    def is_shown(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return is_new and record.levelno > logging.INFO and not _is_warning(record)

    log.filters.insert(0, is_shown)  # ahead of `answer_first`, which would hold them
    try:
        yield
    finally:
        log.removeFilter(is_shown)


def send_notices_to_stderr() -> None:
    """For the command line. A Python program configures the `layerprobe` logger as it likes."""
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = "\n".join(map(printable, record.getMessage().split("\n")))
        if _is_warning(record):
            from rich.console import Console
            from rich.text import Text

            marked = Text.assemble(("Warning: ", "bold yellow"), text)
            Console(stderr=True).print(marked, soft_wrap=True)
        else:  # looked up each time: a progress bar replaces sys.stderr, to print above itself
            print(text, file=sys.stderr)


def printable(text: str) -> str:
    """Without control characters, which could break a row or command the terminal."""
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else repr(match[0])[1:-1], text)


def shortened(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b, …`."""
    return ", ".join([*names[:most], "…"] if len(names) > most else names)


def counted(number: int, noun: str) -> str:
    """`counted(1200, "row")` is "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ranges(numbers: list[int]) -> str:
    """`[0, 1, 2, 8]` is "0-2,8"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) or "–"


def readable_size(size: float) -> str:
    return filesize.decimal(round(size))


def readable_time(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """On a terminal, show a bar with rate and time left. Yields the function that advances it."""
    from rich import progress as bars
    from rich.console import Console
    from rich.text import Text

    class Rate(bars.ProgressColumn):
        def render(self, task: bars.Task) -> Text:
            rate = task.completed / task.elapsed if task.elapsed else 0
            return Text(f"{rate:,.{0 if rate >= 10 else 2}f} {unit}/s")

    console = Console(stderr=True)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        Rate(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        transient=True,
        speed_estimate_period=300,
        redirect_stdout=False,
        disable=not (console.is_terminal and log.isEnabledFor(logging.WARNING)),
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
