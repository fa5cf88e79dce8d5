"""Run the benchmarks on an otherwise idle machine: python -m benchmarks [NAME]..."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import classifiers, extraction, numerics, store
from benchmarks.timing import hardware, race

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", help="extraction, mlp, linear, numerics, read, start, shards, scale"
)
parser.add_argument(
    "--corpus", default="sample", help="the sentences to build, such as GUM's folder"
)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--quick", action="store_true", help="small sizes, to see that all runs")
parser.add_argument(
    "--no-slow-peers", action="store_true", help="leave out NeuroX and one-at-a-time"
)
given = parser.parse_args()
rounds, quick = given.rounds, given.quick


def fits(title: str, contestants: Callable[[bool], classifiers.Contestants]) -> None:
    for warm_up in contestants(True).values():
        warm_up()
    race(title, contestants(quick), rounds)


benchmarks: dict[str, Callable[[Path], None]] = {
    "extraction": lambda folder: extraction.run(
        folder, given.corpus, 20 if quick else 1000, rounds, not given.no_slow_peers
    ),
    "mlp": lambda _: fits("SentEval's MLP grid, one layer", classifiers.mlp_grid),
    "linear": lambda _: fits("Linear probe with its path, 13 layers", classifiers.linear_path),
    "numerics": lambda _: numerics.run(quick, rounds),
    "read": lambda folder: store.reading(folder, 2000 if quick else 100_000, rounds),
    "start": lambda folder: store.starting(folder, rounds),
    "shards": lambda folder: store.many_shards(folder, 100 if quick else 10_000, rounds),
    "scale": lambda folder: store.scaling(folder, given.corpus, 3 if quick else 500),
}
if unknown := set(given.names) - set(benchmarks):
    parser.error(f"no benchmark is called {min(unknown)}")

logging.getLogger("layerprobe").setLevel(logging.ERROR)
print(hardware())
for name in given.names or benchmarks:
    with TemporaryDirectory() as scratch:
        benchmarks[name](Path(scratch))
