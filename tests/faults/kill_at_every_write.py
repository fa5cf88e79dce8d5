"""Run a command in a fresh workspace for each of its writes: kill it there, then run it again.

Usage: kill_at_every_write.py FOLDER ARGUMENT...  It forks, so that torch is imported only once.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import pandas  # noqa: F401
import transformers.models.bert.modeling_bert
import transformers.models.bert.tokenization_bert  # noqa: F401

import cli
import probes.running.prebuilding  # noqa: F401
from features.extraction.extractor import Extractor

folder, *arguments = sys.argv[1:]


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
