"""Copying runs to MLflow. The store has each result first, so a server that is down loses none."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from filelock import Timeout

from features.errors import UserError
from features.messages import counted, notice
from features.store.files import digest, explaining_disk_faults
from features.store.layout import Store
from features.store.runs import RunRecord, read_run
from probes.running.tracking.database import (
    artifact_root,
    open_client,
    team_server,
    without_password,
)
from probes.shared.result import METRIC_COLUMNS, slice_text

if TYPE_CHECKING:
    from mlflow import MlflowClient

_RUN_ID = "layerprobe.run_id"


@contextmanager
def tracked(store: Store, begun: RunRecord) -> Iterator[None]:
    """Show a run in MLflow while it goes on, and copy its stored result there when it ends.

    A marker file stands for each run that MLflow lacks the end of. Whoever finds one unlocked
    settles it: so a killed run is marked, and a result that missed the server is sent later.
    """
    marker = _markers(store) / begun.run_id
    with store.lock(f"tracking/{begun.run_id}"):
        with explaining_disk_faults(marker):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.write_text(experiment_of(begun), encoding="utf-8")
        client, ending = None, "KILLED"
        try:
            with _surviving_outage():
                client = _begin(store, begun)
            yield
        except Exception as error:
            ending = "REFUSED" if isinstance(error, UserError) else "FAILED"
            raise
        finally:
            if client:
                with _surviving_outage():
                    _settle(client, store, marker, ending)


def copy_as_child(store: Store, record: RunRecord, parent: str) -> None:
    """Show an earlier run under a parent that uses its result."""
    with _surviving_outage():
        client = open_client(store)
        copy = _create_run(client, store, replace(record, parent=parent))
        _log_result(client, copy, store, record)


def settle_earlier_runs(client: "MlflowClient", store: Store) -> None:
    sent = 0
    for marker in sorted(_markers(store).glob("*")):
        # One run that the server keeps refusing must not hold up the others.
        with (
            _surviving_outage(f"log the earlier run {marker.name}"),
            suppress(Timeout),
            store.lock(f"tracking/{marker.name}").acquire(blocking=False),
        ):
            if marker.exists() and _settle(client, store, marker, "KILLED"):
                sent += 1
    if sent:
        notice(f"Copied {counted(sent, 'earlier run')} to MLflow.")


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
        notice(
            f"Cannot {doing} to MLflow at {where} ({cause[:200]}). The result is kept in the "
            f"store, and is copied with the next run that reaches it.{advice}"
        )


def _begin(store: Store, begun: RunRecord) -> "MlflowClient":
    client = open_client(store)
    _create_run(client, store, begun)  # first: a server that is down is then tried only once
    settle_earlier_runs(client, store)
    return client


def _settle(client: "MlflowClient", store: Store, marker: Path, ending: str) -> bool:
    """Finish a run's copy if the store has its result, else give it `ending`."""
    copy = _find(client, marker.read_text(encoding="utf-8"), marker.name)
    if finished := (store.runs / marker.name).exists():
        record = read_run(store, marker.name)
        copy = copy or _create_run(client, store, record)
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


def _create_run(client: "MlflowClient", store: Store, record: RunRecord) -> str:
    from mlflow.entities import Param

    # MLflow nests runs only within an experiment, so a child joins its parent's.
    tags = {_RUN_ID: record.run_id, "layerprobe.probe": record.probe}
    if record.parent and (parent := _find(client, experiment_of(record), record.parent)):
        tags["mlflow.parentRunId"] = parent
    name = f"{Path(record.model).name} on {record.corpus}"
    copy = client.create_run(
        _experiment_id(client, store, experiment_of(record)),
        start_time=_started(record),
        tags=tags,
        # MLflow shows some twenty letters of it, so what tells runs apart comes first.
        run_name=f"{record.probe}: {name}" if record.parent else name,
    )
    parameters = {
        **record.options,
        **{"model": record.model, "revision": record.revision},
        **{"corpus": record.corpus, "corpus_hash": record.corpus_hash},
        **{f"version.{package}": number for package, number in record.versions.items()},
    }
    shown = [Param(name, _text(value)) for name, value in parameters.items()]
    client.log_batch(copy.info.run_id, params=shown)
    return str(copy.info.run_id)


def _started(record: RunRecord) -> int:
    """In milliseconds."""
    return int(datetime.fromisoformat(record.time).timestamp() * 1000)


def experiment_of(record: RunRecord) -> str:
    return "reproduce" if record.parent else record.probe


def _log_result(client: "MlflowClient", copy: str, store: Store, record: RunRecord) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

    # With the run's own time, a second try logs the same points, which MLflow keeps once.
    folder, ended = record.folder(store), _started(record) + int(record.seconds * 1000)
    results = record.view(store, "results")
    if len(record.corpora_of("predictions")) == 1:  # the key needs no slice, and had none in 0.1
        results = results.drop("test_corpus", strict=False)
    metrics = [
        Metric(metric_key(row), row["value"], ended, row["layer"] or 0)
        for row in results.iter_rows(named=True)
        if row["value"] is not None
    ]
    client.log_batch(copy, metrics=metrics)
    inputs = [
        DatasetInput(
            Dataset("features", set_id, "local", json.dumps({"uri": f"store/features/{set_id}"})),
            [InputTag("mlflow.data.context", "features")],
        )
        for set_id in record.feature_sets
    ]
    client.log_inputs(copy, inputs)
    if record.notices:
        client.set_tag(copy, "mlflow.note.content", _as_code("\n".join(record.notices)[:4000]))
    client.log_artifacts(copy, str(folder / "artifacts"))
    client.set_terminated(copy, end_time=ended)


def metric_key(row: dict[str, Any]) -> str:
    """`accuracy/attractors_2`. Where text had to change, a digest keeps different keys apart."""
    slices = {k: v for k, v in row.items() if k not in METRIC_COLUMNS and v is not None}
    parts = [row["metric"], *(f"{name}_{slice_text(value)}" for name, value in slices.items())]
    # MLflow reads a key as a path, so the only point that stays is a number's.
    points = ["", *("." if isinstance(value, float) else "" for value in slices.values())]
    safe = [
        re.sub(rf"[^\w\- {point}]", "_", part, flags=re.ASCII)[:60]
        for part, point in zip(parts, points, strict=True)
    ]
    key = "/".join(safe)[:240]
    return key if key.split("/") == parts else f"{key}_{digest(parts)[:6]}"


def _text(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text if len(text) <= 6000 else f"{text[:5900]}… (whole in the SQL view runs)"


def _as_code(text: str) -> str:
    """MLflow shows a run's note as Markdown, and notices quote the user's text."""
    return "\n".join(f"    {line}" for line in text.splitlines())
