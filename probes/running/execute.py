"""One run of a probe: compute its result, then publish it in the store and in MLflow."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from features.errors import UserError
from features.store.corpus import Corpus
from features.store.files import digest
from features.store.frames import write_frame
from features.store.layout import Store
from features.store.runs import RunRecord, new_run_id, stored_runs, writing_run
from features.study import Study
from features.vectors.models import Model
from features.vectors.needs import Need
from features.workspace import Workspace
from probes.running.artifacts import write_artifacts
from probes.running.computing import compute, configure
from probes.running.finding import name_of
from probes.running.tracking.copying import tracked
from probes.shared.classifiers.keeping import write_probes
from probes.shared.contract import Probe
from probes.shared.display.style import figure_style
from probes.shared.result import Result

_PACKAGES = ("layerprobe", "torch", "transformers", "scikit-learn", "numpy")


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run, as the store holds it."""

    run_id: str
    probe: str
    model: str
    corpus: str
    metrics: pl.DataFrame  # metric, layer, the slices, value, low, high, n
    artifacts: list[Path]
    notices: list[str]


def run(
    probe: str | Path | type[Probe], *, workspace: Workspace | None = None, **options: Any
) -> Run:
    """Run a probe, given by name, file or class. The options are its flags, with `_` for `-`."""
    if not isinstance(workspace, Workspace | None):
        raise UserError(f"workspace takes a Workspace, as in Workspace({str(workspace)!r}).")
    return execute(probe, workspace or Workspace(), options)[0]


def execute(
    probe: str | Path | type[Probe],
    workspace: Workspace,
    options: Mapping[str, Any],
    parent: str | None = None,
) -> tuple[Run, Result]:
    store, clock = workspace.store, time.monotonic()
    experiment, study = configure(probe, store, options)
    needs = experiment.needs(study)
    record = replace(_record_of(experiment, study, needs), parent=parent)
    with tracked(store, record):
        with figure_style():  # for the probes that make their figures at once
            result = compute(experiment, study, needs)
        record = replace(
            record,
            seconds=round(time.monotonic() - clock, 2),
            feature_sets=list(dict.fromkeys(vectors.feature_set for vectors in study.provided)),
            notices=study.notices,
            other_corpora=result.other_corpora,
        )
        synthetic = any(vectors.corpus.synthetic for vectors in study.provided)
        return write_run(store, record, result, synthetic), result


def write_run(store: Store, record: RunRecord, result: Result, synthetic: bool) -> Run:
    with writing_run(store, record) as folder:
        for name, rows in {**result.views, "results": result.metrics()}.items():
            write_frame(rows, folder / "views" / f"{name}.parquet")
        write_probes(result.probes, folder)
        write_artifacts(result, folder / "artifacts", record.notices, synthetic)
    artifacts = sorted(record.folder(store).glob("artifacts/*"))
    about = (record.run_id, record.probe, record.model, record.corpus)
    return Run(*about, result.metrics(), artifacts, record.notices)


def begin_record(probe: str, model: Model, corpus: Corpus, options: dict[str, Any]) -> RunRecord:
    return RunRecord(
        run_id=new_run_id(),
        probe=probe,
        model=model.name,
        revision=model.revision,
        corpus=corpus.name,
        corpus_hash=corpus.hash,
        options=options,
        time=datetime.now(UTC).isoformat(),
        versions={package: version(package) for package in _PACKAGES},
    )


def identical_run(probe: str, store: Store, options: Mapping[str, Any]) -> RunRecord | None:
    """The latest stored run with the same weights, corpus content, options and versions."""

    def identity(record: RunRecord) -> str:
        given = {**record.options, "corpus": None, "device": None}
        return digest(record.probe, record.revision, record.corpus_hash, given, record.versions)

    experiment, study = configure(probe, store, options)
    wanted = identity(_record_of(experiment, study, experiment.needs(study)))
    return next((run for run in reversed(stored_runs(store)) if identity(run) == wanted), None)


def _record_of(experiment: Probe, study: Study, needs: dict[str, Need]) -> RunRecord:
    if not needs:
        raise UserError("The probe's needs() asked for no vectors. Return at least one need.")
    corpus = next(iter(needs.values())).corpus
    options = asdict(study.settings) | experiment.recorded_options()
    return begin_record(name_of(type(experiment)), study.model, corpus, options)
