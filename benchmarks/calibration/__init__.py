"""Do the intervals hold? Each probe's own code, run many times on data whose truth is known.

A row of the table is a function marked `@design`, in any module of this folder.
"""

import logging
import pkgutil
import time
from collections.abc import Sequence
from importlib import import_module

from benchmarks.calibration.designs import DESIGNS, Design, Tally, measure

LEAST_COVERAGE, MOST_FALSE_CLAIMS = 0.93, 0.07
HEADINGS = (
    *("row", "interval of", "draws"),
    *("covers: noise", "clustered", "effect", "clustered"),
    *("claims: noise", "clustered", "effect", "clustered"),
)


def every_design() -> dict[str, Design]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return DESIGNS


def run(names: Sequence[str] = (), times: float = 1) -> None:
    """Print the table in Markdown, with `times` the usual number of draws."""
    designs, seconds = every_design(), {}
    if unknown := set(names) - set(designs):
        raise SystemExit(f"No row is called {min(unknown)}. The rows: {', '.join(designs)}.")
    logging.getLogger("layerprobe").setLevel(logging.ERROR)
    print(_line(HEADINGS), _line([":--", ":--", *["--:"] * (len(HEADINGS) - 2)]), sep="\n")
    for name in names or designs:
        start, draws = time.process_time(), max(2, round(times * designs[name].draws))
        _print_row(name, draws, measure(designs[name], draws))
        seconds[name] = time.process_time() - start
    print(
        f"\nIn per cent. † Covers under {LEAST_COVERAGE:.0%}, or claims an effect on noise in over "
        f"{MOST_FALSE_CLAIMS:.0%}. A true 95% is measured with a standard error of 22 / √draws "
        "points."
    )
    print("CPU seconds:", ", ".join(f"{name} {each:.0f}" for name, each in seconds.items()))


def _print_row(name: str, draws: int, tallies: list[Tally]) -> None:
    claims = [
        _cell(each.claims, not each.case.effect and (each.claims or 0) > MOST_FALSE_CLAIMS)
        for each in tallies
    ]
    metrics = dict.fromkeys(metric for each in tallies for metric in each.coverage) or [""]
    for number, metric in enumerate(metrics):
        shares = (each.coverage.get(metric) for each in tallies)
        covers = [_cell(share, share is not None and share < LEAST_COVERAGE) for share in shares]
        if number:
            print(_line(["", metric, "", *covers, *[""] * len(claims)]), flush=True)
        else:
            print(_line([f"`{name}`", metric, str(draws), *covers, *claims]), flush=True)


def _cell(share: float | None, misses: bool) -> str:
    return "" if share is None else f"{100 * share:.1f}{'†' if misses else ''}"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
