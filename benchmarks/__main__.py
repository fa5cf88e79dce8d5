"""Run the benchmarks on an otherwise idle machine: python -m benchmarks [NAME]..."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers

from benchmarks import (
    building,
    calibration,
    classifiers,
    decoding,
    edits,
    extraction,
    growth,
    heads,
    numerics,
    store,
    timing,
    wide,
)
from benchmarks.timing import hardware, race

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help="as benchmarks/__main__.py lists them; default: all")
parser.add_argument(
    "--corpus", default="sample", help="the sentences to build, such as GUM's folder"
)
parser.add_argument("--blimp", nargs="+", default=[], help="three paradigms' files, for the pairs")
parser.add_argument("--times", type=float, default=1, help="more or less work, or draws")
parser.add_argument("--width", type=int, default=4096, help="of the model of wide")
parser.add_argument("--rows", nargs="+", default=[], help="of the calibration; default: all")
parser.add_argument("--cpu-time", action="store_true", help="compare CPU time, on a busy machine")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--quick", action="store_true", help="small sizes, to see that all runs")
parser.add_argument(
    "--no-slow-peers", action="store_true", help="leave out NeuroX and one-at-a-time"
)
given = parser.parse_args()
rounds, quick = given.rounds, given.quick
ROWS = 15_000 if quick else 1_500_000
if given.cpu_time:
    timing.clock = timing.cpu_time


def size(count: int) -> int:
    return 4 if quick else round(count * given.times)


def fits(title: str, contestants: Callable[[bool], classifiers.Contestants]) -> None:
    for warm_up in contestants(True).values():
        warm_up()
    race(title, contestants(quick), rounds)


benchmarks: dict[str, Callable[[Path], None]] = {
    "again": lambda folder: building.again(folder, given.corpus, size(200), rounds),
    "pairs-gpt2": lambda folder: decoding.pairs(
        folder, decoding.GPT2, given.blimp, size(200), rounds
    ),
    "template": lambda folder: decoding.template(folder, given.corpus, size(150), rounds),
    "pairs-roberta": lambda folder: decoding.pairs(
        folder, decoding.ROBERTA, given.blimp, size(12), rounds
    ),
    "patch": lambda folder: edits.patch(folder, size(40), rounds),
    "heads": lambda folder: heads.run(folder, size(24), range(12 if quick else 1, 13), rounds),
    "erase": lambda folder: edits.erase(folder, given.corpus, size(24), rounds),
    "generate": lambda folder: decoding.replies(folder, given.corpus, size(128), rounds),
    "command": lambda folder: building.whole_command(folder, given.corpus, size(600), rounds),
    "run": lambda folder: growth.small_run(folder, rounds),
    "limit": lambda folder: growth.limited(folder, ROWS, 100 if quick else 500, rounds),
    "import": lambda folder: growth.importing(folder, ROWS, ROWS * 2 // 15, rounds),
    "runs": lambda folder: growth.many_runs(folder, 20 if quick else 300, rounds),
    "extraction": lambda folder: extraction.run(
        folder, given.corpus, 20 if quick else size(1000), rounds, not given.no_slow_peers
    ),
    "mlp": lambda _: fits("SentEval's MLP grid, one layer", classifiers.mlp_grid),
    "linear": lambda _: fits("Linear probe with its path, 13 layers", classifiers.linear_path),
    "numerics": lambda _: numerics.run(quick, rounds),
    "read": lambda folder: store.reading(folder, 2000 if quick else 100_000, rounds),
    "start": lambda folder: store.starting(folder, rounds),
    "shards": lambda folder: store.many_shards(folder, 100 if quick else 10_000, rounds),
    "scale": lambda folder: store.scaling(folder, given.corpus, 3 if quick else 500),
    "wide": lambda folder: wide.run(
        folder, *((64, 0.1) if quick else (given.width, given.times)), rounds
    ),
    "calibration": lambda _: calibration.run(given.rows, 0.01 if quick else given.times),
}
if unknown := set(given.names) - set(benchmarks):
    parser.error(f"no benchmark is called {min(unknown)}")

logging.getLogger("layerprobe").setLevel(logging.ERROR)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
print(hardware())
for name in given.names or benchmarks:
    with TemporaryDirectory() as scratch:
        benchmarks[name](Path(scratch))
