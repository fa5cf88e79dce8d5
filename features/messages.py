"""Notices and progress, which go to standard error so that results can be piped."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

from rich import filesize

log = logging.getLogger("layerprobe")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def notice(message: str) -> None:
    """Tell the user something that they would not want to miss."""
    log.warning("%s", message)


@contextmanager
def silence() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def send_notices_to_stderr() -> None:
    """For the command line. A Python program configures the `layerprobe` logger as it likes."""
    log.handlers, log.propagate = [_StandardError()], False


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar replaces sys.stderr, to print above itself.
        print("\n".join(map(printable, record.getMessage().split("\n"))), file=sys.stderr)


def printable(text: str) -> str:
    """Without control characters, which could break a row or command the terminal."""
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else repr(match[0])[1:-1], text)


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
    """Show a bar with rate and time left. Yields the function that advances it."""
    from rich import progress as bars
    from rich.console import Console
    from rich.text import Text

    class Rate(bars.ProgressColumn):
        def render(self, task: bars.Task) -> Text:
            rate = task.completed / task.elapsed if task.elapsed else 0
            return Text(f"{rate:,.{0 if rate >= 10 else 2}f} {unit}/s")

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        Rate(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        speed_estimate_period=300,
        redirect_stdout=False,
        disable=not log.isEnabledFor(logging.WARNING),
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
