"""Whether a study has the corpora and weights that its file names, and gives its scores again."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from features import UserError, Workspace
from features.corpora.fetch import fetch
from features.messages import counted, without_warnings
from features.store.corpus_versions import has_content
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.computing import configure
from probes.running.plans import PlannedRun
from probes.running.stored import StoredRun
from probes.running.tracking.describing import metric_key
from probes.shared.display.tables import Table, join_notes
from probes.studies.reading import StudyFile

# Half of the last digit that a table prints. Processors differ in the last digits of a vector.
TOLERANCE = 0.0005


def check_inputs(workspace: Workspace, study: StudyFile) -> None:
    """Read the corpora, and refuse what has another hash or revision than the file gives."""
    store = workspace.store
    for name, source in study.corpora.items():
        paths = (
            fetch(source.fetch, store.downloads / source.fetch) if source.fetch else source.paths
        )
        with without_warnings():
            if paths:
                corpus = workspace.add_corpus(name, *paths, **source.options)
            else:
                corpus = workspace.corpus(name, **source.options)
        if source.hash and not has_content(store.corpora / corpus.name / corpus.hash, source.hash):
            raise UserError(
                f"The corpus {name} is not the one that the study was made on: its hash is "
                f"{corpus.hash}, not {source.hash}. Get the same files, or delete the line `hash`."
            )
    for run, revision in zip(study.runs, study.revisions, strict=True):
        if revision:
            model = configure(run.probe, store, run.options)[1].model
            if model.revision != revision:
                raise UserError(
                    f"{model.name} has the revision {model.revision}, and the study was made with "
                    f"{revision}. Get the same weights, or delete the line `revision`."
                )


def scores_of(store: Store, record: RunRecord) -> dict[str, float]:
    """Under their names in MLflow's table."""
    rows = StoredRun(store, record).scores()
    return {metric_key(row): row["value"] for row in rows if row["value"] is not None}


def check_scores(
    store: Store,
    runs: Sequence[PlannedRun],
    expected: Sequence[Mapping[str, float]],
    earlier: Sequence[RunRecord],
) -> tuple[Table, bool]:
    """A row for each expected score, and whether all came out. A run that failed gave none."""
    rows: list[dict[str, Any]] = []
    verdicts = []
    for run, wanted in zip(runs, expected, strict=True):
        found = scores_of(store, run.record) if run.record else {}
        own = [_row(run, name, value, found.get(name)) for name, value in wanted.items()]
        rows += own
        if own or run.error:
            verdicts.append(not run.error and all(row["result"] == "same" for row in own))
    old = sum(run.record in earlier for run in runs)
    note = join_notes(
        f"Scores count as the same within {TOLERANCE}, or that share of a score above 1.",
        f"Not checked: {counted(len(runs) - len(verdicts), 'run')} without expected scores."
        if len(verdicts) < len(runs)
        else "",
        f"Not computed again: {counted(old, 'run')} that this workspace had. Use an empty one."
        if old
        else "",
    )
    title = f"The scores of {sum(verdicts)} of {counted(len(verdicts), 'run')} were reproduced"
    return Table(title, pl.DataFrame(rows, infer_schema_length=None), note), all(verdicts)


def _row(run: PlannedRun, name: str, expected: float, found: float | None) -> dict[str, Any]:
    if found is None:
        result = "FAILED" if run.error else "MISSING"
    else:
        is_same = math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        result = "same" if is_same else "DIFFERS"
    numbers = {"expected": f"{expected:.5g}", "found": None if found is None else f"{found:.5g}"}
    return {"run": run.title, "score": name, **numbers, "result": result}
