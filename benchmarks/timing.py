"""Timing contestants in turns, so that a machine's slow spells hit them all."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from timeit import timeit
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Times = dict[str, list[float]]
clock = time.perf_counter  # or `cpu_time`


def cpu_time() -> float:
    """Of this process and its children. Other work on the machine alters it less."""
    return sum(os.times()[:4])


def race(title: str, contestants: Mapping[str, Callable[[], object]], rounds: int) -> Times:
    """Print each contestant's median time, and the median over rounds of its ratio to the first."""
    times: Times = {name: [] for name in contestants}
    answers = {}
    for number in range(rounds):
        for name in reversed(times) if number % 2 else times:
            start = clock()
            answers[name] = contestants[name]()
            times[name].append(clock() - start)
    print(f"\n{title}")
    for name, seconds in times.items():
        ratios = [
            own / first for own, first in zip(seconds, next(iter(times.values())), strict=True)
        ]
        accuracy = f"  accuracy {answers[name]:.4f}" if isinstance(answers[name], float) else ""
        print(
            f"  {name:34}{statistics.median(seconds):9.3f} s  {statistics.median(ratios):6.2f}"
            f" times  ({min(ratios):.2f} to {max(ratios):.2f}){accuracy}",
            flush=True,
        )
    return times


def race_to_equal(title: str, contestants: Mapping[str, Callable[[], Any]], rounds: int) -> None:
    """A race whose contestants must all return the same array."""
    answers: list[Any] = []
    race(title, {n: lambda f=f: answers.append(f()) for n, f in contestants.items()}, rounds)
    check_equal(answers)


def check_equal(answers: Sequence[Any]) -> None:
    first, *others = answers
    difference = max(np.abs(each - first).max() for each in others) / np.abs(first).max()
    print(f"  the results differ by at most {difference:.0e} of the largest")
    if not difference < 1e-4:
        raise SystemExit("The contestants' results are not equal.")


def quickest(settings: Iterable[T], work: Callable[[T], object]) -> T:
    """The setting at which a contestant does a small piece of its work soonest."""
    return min(settings, key=lambda setting: timeit(lambda: work(setting), number=1))


def hardware() -> str:
    import torch

    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    packages = ("torch", "transformers", "numpy", "scikit-learn", "duckdb", "polars")
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, "
        f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, {gpu}\n"
        + ", ".join(f"{package} {version(package)}" for package in packages)
    )
