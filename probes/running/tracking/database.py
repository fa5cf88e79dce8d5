"""The workspace's own MLflow database: made safely, and mended when the workspace has moved."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from features.store.files import atomically, remove
from features.store.layout import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow's own settings keep retrying a server that is down for several minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def team_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def without_password(address: str) -> str:
    return re.sub(r"//[^/]*@", "//", address)


def mlruns(store: Store) -> Path:
    return store.home / "mlruns"


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Ours hold only while we use MLflow: the calling program may use it too."""
    ours = {name: value for name, value in SETTINGS.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        import_module("mlflow")
        with _quiet("mlflow"), _quiet("alembic"):
            yield
    finally:
        for name in ours:
            os.environ.pop(name, None)


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    level = (log := logging.getLogger(name)).level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def failure_in_words(error: Exception) -> str:
    """`MLflow at http://… (no answer)`."""
    cause = "no answer" if "Max retries exceeded" in str(error) else str(error).split("\n")[0]
    return f"MLflow at {without_password(team_server() or 'mlruns/mlflow.db')} ({cause[:200]})"


@mlflow_settings()
def open_client(store: Store) -> "MlflowClient":
    from mlflow import MlflowClient

    if server := team_server():
        return MlflowClient(server)
    database = mlruns(store) / "mlflow.db"
    with store.lock("mlflow"):
        if not database.exists():
            _create(database)
        _follow_move(database, artifact_root(store))
        return MlflowClient(database_uri(database))


def artifact_root(store: Store) -> str:
    return (mlruns(store) / "artifacts").as_uri()


def database_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _create(database: Path) -> None:
    """A database whose creation was cut short is broken for good, so it is made aside."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with atomically(database) as draft:
        draft.mkdir()  # a folder, so that a killed attempt's journal goes with it
        made = draft / database.name
        SqlAlchemyStore(database_uri(made), draft.as_uri()).engine.dispose()
        content = made.read_bytes()
        remove(draft)
        draft.write_bytes(content)


def _follow_move(database: Path, root: str) -> None:
    """MLflow keeps artifact paths absolute; after a move it would list no artifacts."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        experiments = connection.execute("select experiment_id, artifact_location from experiments")
        for experiment_id, old in experiments.fetchall():
            _, ours, name = old.rpartition("/mlruns/artifacts/")
            new = f"{root}/{name if ours else 'default'}"
            if new != old and (ours or experiment_id == 0):
                connection.execute(
                    "update experiments set artifact_location = ? where experiment_id = ?",
                    (new, experiment_id),
                )
                connection.execute(
                    "update runs set artifact_uri = replace(artifact_uri, ?, ?) "
                    "where experiment_id = ?",
                    (old, new, experiment_id),
                )
