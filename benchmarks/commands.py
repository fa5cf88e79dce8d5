"""Whole `probe` commands, each in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.timing import race

# A child's peak starts at its parent's size, so a small process stands between.
_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def probe(home: Path, *arguments: object) -> int:
    return python(home, "-m", "cli", *arguments)


def python(home: Path, *arguments: object) -> int:
    """Run it in a workspace. Returns the peak memory of its largest process, in bytes."""
    command = [sys.executable, *map(str, arguments)]
    ended = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURING, *command],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PROBE_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    if ended.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{ended.stderr}")
    return int(ended.stdout) * (1 if sys.platform == "darwin" else 1024)


def race_with_memory(title: str, commands: Mapping[str, Callable[[], int]], rounds: int) -> None:
    peaks: dict[str, list[int]] = {name: [] for name in commands}
    race(title, {n: lambda n=n: peaks[n].append(commands[n]()) for n in commands}, rounds)
    print("  peak memory, in GB:", ", ".join(f"{max(each) / 1e9:.2f}" for each in peaks.values()))
