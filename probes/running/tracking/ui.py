"""MLflow's pages for this workspace, served on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from features.errors import UserError
from features.store.layout import Store
from features.store.runs import stored_runs
from probes.running.tracking.copying import experiment_of, settle_earlier_runs
from probes.running.tracking.database import (
    artifact_root,
    database_uri,
    mlruns,
    open_client,
    team_server,
    without_password,
)

HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5050)


@contextmanager
def serving(store: Store, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Start the server, and yield the address of the latest run's table once it answers."""
    if server := team_server():
        raise UserError(
            f"Runs go to MLFLOW_TRACKING_URI ({without_password(server)}): open that server's own "
            "page, or unset the variable to see this workspace's runs."
        )
    port = _free_port(port)
    client = open_client(store)
    settle_earlier_runs(client, store)
    runs = stored_runs(store)
    latest = client.get_experiment_by_name(experiment_of(runs[-1])) if runs else None
    page = f"experiments/{latest.experiment_id if latest else 0}/runs?workflowType=machine_learning"
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)),
        *("--backend-store-uri", database_uri(mlruns(store) / "mlflow.db"), "--workers", "1"),
        *("--default-artifact-root", artifact_root(store), "--no-serve-artifacts"),
    ]
    # The job runner is a dozen more processes, for features that no probe uses.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=environment, cwd=mlruns(store), stdout=log, stderr=log
        ) as process,
    ):
        try:
            while not _answers(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"MLflow did not start:\n{log.read().decode()[-2000:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}/#/{page}", process
        finally:
            process.terminate()


def _free_port(wanted: int | None) -> int:
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        try:
            with socket.create_server((HOST, port)) as trial:
                return int(trial.getsockname()[1])
        except (OSError, OverflowError):
            continue
    raise UserError(
        f"The port {wanted or _USUAL_PORTS[0]} is not free. Choose another with --port."
    )


def _answers(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0
