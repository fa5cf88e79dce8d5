"""Copying runs to MLflow. The store has each result first, so a server that is down loses none."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from filelock import Timeout

from features.messages import counted, tell
from features.store.files import digest, explaining_disk_faults
from features.store.layout import Store
from features.store.runs import RunRecord, read_run, stored_runs
from probes.running.parameters import defaults
from probes.running.stored import StoredRun
from probes.running.tracking.database import (
    artifact_root,
    open_client,
    team_server,
    without_password,
)
from probes.running.tracking.describing import (
    LETTERS_SHOWN,
    experiment_of,
    metric_key,
    note,
    run_name,
    shown_parameters,
)
from probes.shared.display.style import COLOURS

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_RUN_ID, _COLOUR = "layerprobe.run_id", "mlflow.runColor"


@contextmanager
def holding_mark(store: Store, begun: RunRecord) -> Iterator[None]:
    """A marker file stands for each run that MLflow lacks the end of.

    Whoever finds one unlocked settles it: so a killed run is marked, and a result that missed the
    server is sent later.
    """
    with store.lock(f"tracking/{begun.run_id}"):
        _mark(store, begun)
        yield


def begin_copy(store: Store, begun: RunRecord, usual: dict[str, Any]) -> Callable[[str], None]:
    """Returns the function that ends the copy. `usual` holds the defaults of the run's options."""

    def end(ending: str) -> None:
        with _surviving_outage():
            _settle(client, store, _markers(store) / begun.run_id, ending)

    with _surviving_outage():
        client = open_client(store)
        _create_run(client, store, begun, usual)  # first: a server that is down is tried only once
        settle_earlier_runs(client, store)
        return end
    return lambda ending: None


def copy_as_child(store: Store, record: RunRecord, parent: RunRecord, name: str) -> None:
    """Show an earlier run under a parent that uses its result."""
    child = replace(record, parent=parent.run_id, experiment=experiment_of(parent), name=name)
    with _surviving_outage():
        client = open_client(store)
        copy = _create_run(client, store, child, defaults(child.probe))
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
    known = {copy.data.tags.get(_RUN_ID) for copy in copies}
    if missing := [record for record in records.values() if record.run_id not in known]:
        for record in missing:
            _mark(store, record)
        settle_earlier_runs(client, store)
        copies = _copies(client)
    shown = defaultdict(list)
    for copy in copies:
        stored = records.get(copy.data.tags.get(_RUN_ID, ""))
        if stored and copy.info.lifecycle_stage == "active":
            shown[copy.info.experiment_id].append(stored)
    return shown


def _copies(client: "MlflowClient") -> "list[Run]":
    """Newest first."""
    from mlflow.entities import ViewType

    ids = [each.experiment_id for each in client.search_experiments(ViewType.ALL, 50_000)]
    return list(client.search_runs(ids, "", ViewType.ALL, 50_000, ["start_time DESC"]))


def _mark(store: Store, record: RunRecord) -> None:
    marker = _markers(store) / record.run_id
    with explaining_disk_faults(marker):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(experiment_of(record), encoding="utf-8")


def _markers(store: Store) -> Path:
    return store.root / "untracked" / digest(team_server())


@contextmanager
def _surviving_outage(doing: str = "log") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # MLflow passes on the errors of many back ends
        where = without_password(team_server() or "mlruns/mlflow.db")
        cause = "no answer" if "Max retries exceeded" in str(error) else str(error).split("\n")[0]
        advice = " Check MLFLOW_TRACKING_URI." if team_server() else ""
        tell(
            f"Cannot {doing} to MLflow at {where} ({cause[:200]}). The result is kept in the "
            f"store, and is copied with the next run that reaches it.{advice}",
            level="status",
        )


def _settle(client: "MlflowClient", store: Store, marker: Path, ending: str) -> bool:
    """Finish a run's copy if the store has its result, else give it `ending`."""
    copy = _find(client, marker.read_text(encoding="utf-8"), marker.name)
    if finished := (store.runs / marker.name).exists():
        record = read_run(store, marker.name)
        copy = copy or _create_run(client, store, record, defaults(record.probe))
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
    runs = client.search_runs([experiment.experiment_id], f"tags.`{_RUN_ID}` = '{run_id}'")
    return str(runs[0].info.run_id) if runs else None


def _experiment_id(client: "MlflowClient", store: Store, name: str) -> str:
    with store.lock("mlflow"):
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        location = None if team_server() else f"{artifact_root(store)}/{quote(name)}"
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return str(client.create_experiment(name, location, kind))


def _create_run(
    client: "MlflowClient", store: Store, record: RunRecord, usual: dict[str, Any]
) -> str:
    from mlflow.entities import Param

    tags = record.tags | {_RUN_ID: record.run_id, "layerprobe.probe": record.probe}
    if record.parent and (parent := _find(client, experiment_of(record), record.parent)):
        tags["mlflow.parentRunId"] = parent
    experiment_id = _experiment_id(client, store, experiment_of(record))
    with store.lock("mlflow"):  # so that runs that begin together see each other's names
        name = run_name(record, usual, partial(_namesake, client, store, experiment_id))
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


def _namesake(
    client: "MlflowClient", store: Store, experiment_id: str, name: str
) -> dict[str, str] | None:
    """The parameters of the first run whose name looks the same where MLflow cuts it."""
    # In a pattern `_` is any letter, which spares us quoting.
    pattern = re.sub(r"[^\w ,.\-]", "_", name[:LETTERS_SHOWN])
    pattern += "%" if len(name) >= LETTERS_SHOWN else ""
    found = client.search_runs(
        [experiment_id], f"run_name LIKE '{pattern}'", max_results=1, order_by=["start_time"]
    )
    if found and (run_id := found[0].data.tags.get(_RUN_ID)) and (store.runs / run_id).exists():
        return shown_parameters(read_run(store, run_id))
    return dict(found[0].data.params) if found else None  # unfinished, or a colleague's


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
