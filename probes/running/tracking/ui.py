"""MLflow's pages for this workspace, served on loopback, with a view prepared for each."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from features import UserError
from features.messages import tell
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.naming import short_phrase
from probes.running.parameters import comparable_parameters, differing
from probes.running.stored import StoredRun
from probes.running.tracking.copying import copy_missing_runs
from probes.running.tracking.database import (
    SETTINGS,
    artifact_root,
    database_uri,
    mlflow_settings,
    mlruns,
    open_client,
    team_server,
    without_password,
)
from probes.running.tracking.describing import metric_key
from probes.shared.metrics import METRIC_COLUMNS

if TYPE_CHECKING:
    from mlflow import MlflowClient

HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5050)
_FIRST_RUN = "Start with `probe run agreement`."
_VIEW = "layerprobe"
_MOST_OPTIONS, _MOST_SCORES, _MOST_CURVES = 8, 11, 12
_LONGEST_TAG = 5000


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
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **SETTINGS, **os.environ}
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


@mlflow_settings()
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
        name: _prepare_view(client, store, *experiment)
        for name, experiment in experiments.items()
        if name == (wanted or name)
    }


def _prepare_view(
    client: "MlflowClient", store: Store, experiment_id: str, records: Sequence[RunRecord]
) -> str:
    """Fit the view to the experiment's runs, given newest first. Returns its place in the pages."""
    runs = [StoredRun(store, record) for record in records]
    scores = {metric_key(row): row for run in runs for row in run.scores()}
    curves = {metric_key(row): row for run in runs for row in run.main_curves()}
    options = [
        name
        for name in differing(comparable_parameters(records))
        if name not in ("probe", "model", "corpus")
    ]
    if any(record.parent for record in records):  # a paper's experiments differ in everything
        options = []
    columns = [
        *(f"metrics.`{key}`" for key in list(scores)[:_MOST_SCORES]),
        *(f"params.`{name}`" for name in ("model", *options[:_MOST_OPTIONS], "corpus")),
        *dict.fromkeys(f"tags.`{key}`" for record in records for key in record.tags),
    ]
    drawn = list((curves or scores).values())[:_MOST_CURVES]
    while len(view := json.dumps(_view(columns, drawn, bool(curves)))) > _LONGEST_TAG:
        (drawn if len(drawn) > 1 else columns).pop()
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{_VIEW}", view)
    query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
    return f"experiments/{experiment_id}/runs?{query}"


def _view(columns: list[str], drawn: list[dict[str, Any]], by_layer: bool) -> dict[str, Any]:
    """MLflow does not document this form. The browser test tells when it has changed."""
    line = {"xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0, "displayPoints": True}
    whole = "By layer (step)" if by_layer else "Scores"
    charts = [
        {
            "uuid": f"curve-{number}",
            "metricSectionId": f"main-{number}",
            "metricKey": metric_key(row),
        }
        | ({"type": "LINE", **line} if by_layer else {"type": "BAR"})
        for number, row in enumerate(drawn)
    ]
    sections = [
        {"uuid": f"main-{number}", "name": _heading(row) or whole}
        | {"display": True, "columns": 1, "cardHeight": 380}
        for number, row in enumerate(drawn)
    ]
    return {
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {"params.`model`": 240}
        | {name: 8 * len(name) - 40 for name in columns if name.startswith("metrics")},
        "compareRunCharts": charts,
        "compareRunSections": [
            *sections,
            {"uuid": "rest", "name": "Model metrics", "display": False},
        ],
        "isAccordionReordered": True,  # or else the sections are sorted by name
    }


def _heading(row: dict[str, Any]) -> str:
    """`pc 1, hidden`. MLflow cuts a chart's own title short, so each chart gets a section."""
    slices = [name for name in row if name not in METRIC_COLUMNS and row[name] is not None]
    return ", ".join(short_phrase(name, row[name]) for name in reversed(slices))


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
