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
from features.messages import tell
from features.store.layout import Store
from probes.running.tracking.copying import copy_missing_runs
from probes.running.tracking.database import (
    artifact_root,
    database_uri,
    mlruns,
    open_client,
    team_server,
    without_password,
)
from probes.running.tracking.views import prepare_view

HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5050)
_FIRST_RUN = "Start with `probe run agreement`."


@contextmanager
def serving(
    store: Store, port: int | None, experiment: str | None = None
) -> Iterator[tuple[dict[str, str], subprocess.Popen[bytes]]]:
    """Start the server. Once it answers, yield each experiment's address, the latest first."""
    if server := team_server():
        raise UserError(
            f"Runs go to MLFLOW_TRACKING_URI ({without_password(server)}): open that server's own "
            "page, or unset the variable to see this workspace's runs."
        )
    port = _free_port(port)
    pages = _prepared_pages(store, experiment)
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
            yield {name: f"http://{HOST}:{port}/#/{page}" for name, page in pages.items()}, process
        finally:
            process.terminate()


def _prepared_pages(store: Store, wanted: str | None) -> dict[str, str]:
    client = open_client(store)
    experiments = {
        client.get_experiment(key).name: (key, records)
        for key, records in copy_missing_runs(client, store).items()
    }
    if wanted and wanted not in experiments:
        others = f"These have: {', '.join(experiments)}." if experiments else _FIRST_RUN
        raise UserError(f"No experiment {wanted!r} has runs. {others}")
    if not experiments:
        tell(f"There are no runs yet in {store.home}. {_FIRST_RUN}", level="status")
        return {"MLflow": "experiments?workflowType=machine_learning"}
    return {
        name: prepare_view(client, store, *experiment)
        for name, experiment in experiments.items()
        if name == (wanted or name)
    }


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
