"""A second process that tracks a command's run, so that MLflow's slow start runs beside the work.

The command sends it the run, and later the run's ending. What it prints is passed on as notices.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from features.messages import send_notices_to_stderr, tell

waiting: "list[subprocess.Popen[bytes]]" = []


def start() -> None:
    """Start the process for the next run. Call it before the slow imports."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the command, which then says how the run ended
    )
    waiting.append(process)
    atexit.register(process.kill)  # if no run came


def hand_over(*run: object) -> Callable[[str], None]:
    """Give the process `begin_copy`'s arguments. Returns the function that ends the copy."""
    process = waiting.pop()
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(pickle.dumps((dict(os.environ), run)))

    def end(ending: str) -> None:
        if said := process.communicate(ending.encode())[0].decode(errors="replace").strip():
            tell(said, level="status")
        if process.returncode:
            tell(
                "MLflow was not told how this run ended. The next run will tell it.", level="status"
            )

    return end


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to the command too
    gc.disable()
    send_notices_to_stderr()
    from probes.running.tracking.copying import begin_copy, holding_mark
    from probes.running.tracking.database import mlflow_settings

    with mlflow_settings():  # imports it, while the command does its own imports
        environment, (store, begun, name) = pickle.load(sys.stdin.buffer)
    os.environ.update(environment)  # a user's probe file may have named a server since
    end = begin_copy(store, begun, name)
    if ending := sys.stdin.buffer.read().decode():
        end(ending)
    else:  # the command was killed, and its lock is free
        with holding_mark(store, begun):
            end("KILLED")


if __name__ == "__main__":
    _serve()
    sys.stdout.flush()
    os._exit(0)  # the command is waiting, and taking MLflow's modules apart is slow
