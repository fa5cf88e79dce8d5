"""Run a command in a fresh workspace for each of its writes: kill it there, then run it again.

Usage: kill_at_every_write.py FOLDER ARGUMENT...  It forks, so that what is slow happens once.
"""

import gc
import os
import signal
import sys
from itertools import count
from pathlib import Path

import pandas  # noqa: F401
import torch

import cli
import probes.running.prebuilding  # noqa: F401
from features.extraction.extractor import Extractor
from features.extraction.requests import ModelSpec

folder, *arguments = sys.argv[1:]
# A first load imports much, and tries out matrix products. No thread would survive a fork.
torch.set_num_threads(1)
os.environ["TOKENIZERS_PARALLELISM"] = "false"
Extractor(ModelSpec(arguments[arguments.index("--model") + 1]), "cpu")
gc.freeze()  # or each child's collector would copy the parent's memory


def attempt(home, fatal_write=None):
    """The exit status of the command in a child process."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    from features.building import planning

    planning.BLOCK_WORDS = 60
    os.environ["PROBE_HOME"] = str(home)
    writes, rename, run = count(), Path.replace, Extractor.run

    def dying_rename(draft, target):
        if next(writes) == fatal_write:
            os.truncate(draft, draft.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(draft, target)

    def counted_run(*given):
        with (home / "passes").open("a") as passes:
            passes.write("pass\n")
        return run(*given)

    Path.replace, Extractor.run = dying_rename, counted_run
    try:
        cli.main(arguments)
    except SystemExit as ending:
        os._exit(ending.code)


assert attempt(Path(folder, "whole")) == 0
for write in count():
    home = Path(folder, f"killed-{write:03}")
    if attempt(home, write) != -signal.SIGKILL:
        break
    assert attempt(home) == 0
