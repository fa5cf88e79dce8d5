"""Deleting runs from the store and from MLflow."""

from collections.abc import Sequence

from features import UserError
from features.store.files import remove
from features.store.layout import Store
from features.store.runs import RunRecord, delete_run, stored_runs
from probes.running.tracking.copying import RUN_ID, marker_of
from probes.running.tracking.database import (
    failure_in_words,
    mlflow_settings,
    mlruns,
    open_client,
    team_server,
)


def delete_runs(store: Store, records: Sequence[RunRecord]) -> None:
    """MLflow's copies go first, so that the command can be repeated if its server is down."""
    try:
        with mlflow_settings():
            _delete_copies(store, records)
    except Exception as error:  # MLflow passes on the errors of many back ends
        raise UserError(
            f"Cannot delete from {failure_in_words(error)}, so the runs are still in the store. "
            "Try again, or unset MLFLOW_TRACKING_URI to leave that server's copies."
        ) from error
    for record in records:
        delete_run(store, record)
        marker_of(store, record.run_id).unlink(missing_ok=True)


def _delete_copies(store: Store, records: Sequence[RunRecord]) -> None:
    client = open_client(store)
    # A reproduction shows the runs that it uses in its own experiment too.
    names = {record.experiment_name for record in stored_runs(store)}
    ids = [found.experiment_id for name in names if (found := client.get_experiment_by_name(name))]
    for record in records if ids else ():
        for copy in client.search_runs(ids, f"tags.`{RUN_ID}` = '{record.run_id}'"):
            client.delete_run(copy.info.run_id)
            if not team_server():  # MLflow only hides a run, and keeps its files
                for files in mlruns(store).glob(f"artifacts/**/{copy.info.run_id}"):
                    remove(files)
