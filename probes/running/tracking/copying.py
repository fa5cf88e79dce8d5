"""Copying runs to MLflow. The store has each result first, so a server that is down loses none."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import Timeout

from features import UserError
from features.messages import counted, tell
from features.store.files import digest, explaining_disk_faults
from features.store.layout import Store
from features.store.runs import RunRecord, read_run, stored_runs
from probes.running.naming import run_name
from probes.running.stored import StoredRun
from probes.running.tracking.database import (
    artifact_root,
    failure_in_words,
    mlflow_settings,
    open_client,
    team_server,
)
from probes.running.tracking.describing import metric_key, note, shown_parameters
from probes.shared.display.style import COLOURS

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

RUN_ID, _COLOUR, _USER = "layerprobe.run_id", "mlflow.runColor", "mlflow.user"


@contextmanager
def holding_mark(store: Store, begun: RunRecord) -> Iterator[None]:
    """A marker file stands for each run that MLflow lacks the end of.

    Whoever finds one unlocked settles it: so a killed run is marked, and a result that missed the
    server is sent later.
    """
    with store.lock(f"tracking/{begun.run_id}"):
        _mark(store, begun)
        yield


def begin_copy(store: Store, begun: RunRecord, name: str) -> Callable[[str], None]:
    """Returns the function that ends the copy."""

    def end(ending: str) -> None:
        with _surviving_outage():
            _settle(client, store, marker_of(store, begun.run_id), ending)

    with _surviving_outage():
        client = open_client(store)
        _create_run(client, store, begun, name)  # first: a server that is down is tried only once
        settle_earlier_runs(client, store)
        return end
    return lambda ending: None


def copy_as_child(store: Store, record: RunRecord, parent: RunRecord, name: str) -> None:
    """Show an earlier run under a parent that uses its result."""
    child = replace(record, parent=parent.run_id, experiment=parent.experiment_name)
    with _surviving_outage():
        client = open_client(store)
        copy = _create_run(client, store, child, name)
        _log_result(client, copy, store, record)


def settle_earlier_runs(client: "MlflowClient", store: Store) -> None:
    sent = 0

    def parents_first(marker: Path) -> tuple[bool, Path]:
        stored = (store.runs / marker.name).exists()
        return stored and read_run(store, marker.name).parent is not None, marker

    for marker in sorted(_markers(store).glob("*"), key=parents_first):
        # One run that the server keeps refusing must not hold up the others.
        with (
            _surviving_outage(f"log the earlier run {marker.name}"),
            suppress(Timeout),
            store.lock(f"tracking/{marker.name}").acquire(blocking=False),
        ):
            if marker.exists() and _settle(client, store, marker, "KILLED"):
                sent += 1
    if sent:
        tell(f"Copied {counted(sent, 'earlier run')} to MLflow.", level="status")


def copy_missing_runs(client: "MlflowClient", store: Store) -> dict[str, list[RunRecord]]:
    """Copy the stored runs that MLflow lacks. Returns those that it shows, by experiment id.

    A run that the user has deleted in MLflow stays deleted.
    """
    settle_earlier_runs(client, store)
    records = {record.run_id: record for record in stored_runs(store)}
    copies = _copies(client)
    known = {copy.data.tags.get(RUN_ID) for copy in copies}
    if missing := [record for record in records.values() if record.run_id not in known]:
        for record in missing:
            _mark(store, record)
        settle_earlier_runs(client, store)
        copies = _copies(client)
    shown = defaultdict(list)
    for copy in copies:
        stored = records.get(copy.data.tags.get(RUN_ID, ""))
        if stored and copy.info.lifecycle_stage == "active":
            shown[copy.info.experiment_id].append(stored)
    return shown


def _copies(client: "MlflowClient") -> "list[Run]":
    """Newest first."""
    from mlflow.entities import ViewType

    ids = [each.experiment_id for each in client.search_experiments(ViewType.ALL, 50_000)]
    return list(client.search_runs(ids, "", ViewType.ALL, 50_000, ["start_time DESC"]))


def _mark(store: Store, record: RunRecord) -> None:
    marker = marker_of(store, record.run_id)
    with explaining_disk_faults(marker):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(record.experiment_name, encoding="utf-8")


def marker_of(store: Store, run_id: str) -> Path:
    return _markers(store) / run_id


def _markers(store: Store) -> Path:
    return store.root / "untracked" / digest(team_server())


@contextmanager
def _surviving_outage(doing: str = "log") -> Iterator[None]:
    try:
        with mlflow_settings():
            yield
    except Exception as error:  # MLflow passes on the errors of many back ends
        is_the_servers = team_server() and not isinstance(error, UserError)
        advice = " Check MLFLOW_TRACKING_URI." if is_the_servers else ""
        tell(
            f"Cannot {doing} to {failure_in_words(error)}. The result is kept in the store, and is "
            f"copied with the next run that reaches it.{advice}",
            level="status",
        )


def _settle(client: "MlflowClient", store: Store, marker: Path, ending: str) -> bool:
    """Finish a run's copy if the store has its result, else give it `ending`."""
    copy = _find(client, marker.read_text(encoding="utf-8"), marker.name)
    if finished := (store.runs / marker.name).exists():
        record = read_run(store, marker.name)
        copy = copy or _create_run(client, store, record, run_name(record))
        _log_result(client, copy, store, record)
    elif copy and ending == "REFUSED":  # the user's mistake is no experiment
        client.set_terminated(copy, "FAILED")
        client.delete_run(copy)
    elif copy:
        client.set_terminated(copy, ending)
    marker.unlink()
    return finished


def _find(client: "MlflowClient", name: str, run_id: str) -> str | None:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return None
    runs = client.search_runs([experiment.experiment_id], f"tags.`{RUN_ID}` = '{run_id}'")
    return str(runs[0].info.run_id) if runs else None


def _experiment_id(client: "MlflowClient", store: Store, name: str) -> str:
    with store.lock("mlflow"):
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                _restore(client, experiment.experiment_id, name)
            return str(experiment.experiment_id)
        location = None if team_server() else f"{artifact_root(store)}/{quote(name)}"
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return str(client.create_experiment(name, location, kind))


def _restore(client: "MlflowClient", experiment_id: str, name: str) -> None:
    """A deleted experiment keeps its name, and MLflow restores it only with all its runs."""
    if team_server():
        raise UserError(
            f"its experiment {name} is deleted: restore it, or give another --experiment"
        )
    client.restore_experiment(experiment_id)
    for run in client.search_runs([experiment_id], max_results=50_000):
        client.delete_run(run.info.run_id)


def _create_run(client: "MlflowClient", store: Store, record: RunRecord, name: str) -> str:
    from mlflow.entities import Param
    from mlflow.tracking.context.default_context import DefaultRunContext

    experiment_id = _experiment_id(client, store, record.experiment_name)
    user = os.environ.get("MLFLOW_TRACKING_USERNAME") or DefaultRunContext().tags()[_USER]
    tags = record.tags | {RUN_ID: record.run_id, "layerprobe.probe": record.probe, _USER: user}
    if record.parent and (parent := _find(client, record.experiment_name, record.parent)):
        tags["mlflow.parentRunId"] = parent
    with store.lock("mlflow"):  # so that runs that begin together get different colours
        tags[_COLOUR] = _next_colour(client, experiment_id)
        copy = client.create_run(experiment_id, _started(record), tags, name)
    shown = [Param(key, value) for key, value in shown_parameters(record).items()]
    client.log_batch(copy.info.run_id, params=shown)
    return str(copy.info.run_id)


def _next_colour(client: "MlflowClient", experiment_id: str) -> str:
    """MLflow's own choice is random, and often gives two curves nearly the same."""
    latest = client.search_runs([experiment_id], max_results=1)
    last = latest[0].data.tags.get(_COLOUR) if latest else None
    return COLOURS[(COLOURS.index(last) + 1) % len(COLOURS)] if last in COLOURS else COLOURS[0]


def _started(record: RunRecord) -> int:
    """In milliseconds."""
    return int(datetime.fromisoformat(record.time).timestamp() * 1000)


def _log_result(client: "MlflowClient", copy: str, store: Store, record: RunRecord) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

    # With the run's own time, a second try logs the same points, which MLflow keeps once.
    folder, ended = record.folder(store), _started(record) + int(record.seconds * 1000)
    run = StoredRun(store, record)
    added = [row for row in run.scores() if row["metric"] not in run.declared]
    metrics = [
        Metric(metric_key(row), row["value"], ended, row["layer"] or 0)
        for row in (*run.rows.iter_rows(named=True), *added)
        if row["value"] is not None
    ]
    client.log_batch(copy, metrics=metrics)
    inputs = [
        DatasetInput(
            Dataset(words, set_id, "local", json.dumps({"uri": f"store/features/{set_id}"})),
            [InputTag("mlflow.data.context", "features")],
        )
        for set_id, words in record.features.items()
    ]
    client.log_inputs(copy, inputs)
    if text := note(record):
        client.set_tag(copy, "mlflow.note.content", text)
    client.log_artifacts(copy, str(folder / "artifacts"))
    if main := record.main_artifact:  # MLflow lists artifacts by name
        with TemporaryDirectory() as scratch:
            first = shutil.copyfile(folder / "artifacts" / main, Path(scratch, f"0_{main}"))
            client.log_artifact(copy, str(first))
    client.set_terminated(copy, end_time=ended)
