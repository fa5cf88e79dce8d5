"""One run of a probe: compute its result, then publish it in the store and in MLflow."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from features import Corpus, UserError, Workspace
from features.messages import counted, ranges
from features.store.frames import write_frame
from features.store.layout import Store
from features.store.runs import RunRecord, new_run_id, write_item_scores, writing_run
from features.study import Provided, Study
from features.vectors.models import Model
from features.vectors.needs import Need
from probes.running.artifacts import Source, source_of, write_artifacts
from probes.running.computing import compute, configure
from probes.running.filing import Filing, split_options
from probes.running.fingerprint import fingerprint, versions
from probes.running.naming import run_name
from probes.running.parameters import defaults_of
from probes.running.registry import built_in_probes, file_of, name_of
from probes.running.rows import check_output, save_rows
from probes.running.stored import StoredRun
from probes.running.tracking import background
from probes.running.tracking.copying import begin_copy, holding_mark
from probes.shared.classifiers.keeping import write_probes
from probes.shared.contract import Probe
from probes.shared.display.style import figure_style
from probes.shared.result import Result

Finished = tuple[StoredRun, Result]


def execute(
    probe: str | Path | type[Probe],
    workspace: Workspace,
    options: Mapping[str, Any],
    parent: str | None = None,
    varied: Sequence[str] = (),
) -> Finished:
    store, clock = workspace.store, time.monotonic()
    experiment, study = configure(probe, store, options)
    needs = experiment.needs(study)
    check_output(store, output := experiment.output_file())
    record = replace(_record_of(experiment, study, needs), parent=parent, varied=list(varied))
    record = split_options(Filing, options)[0].applied_to(record)
    with tracked(store, record):
        with figure_style():  # for the probes that make their figures at once
            result = compute(experiment, study, needs)
        record = replace(
            record,
            seconds=round(time.monotonic() - clock, 2),
            feature_sets=list(dict.fromkeys(vectors.feature_set for vectors in study.provided)),
            features=_features_in_words(study.provided),
            notices=study.notices,
            warnings=study.warnings,
            other_corpora=result.other_corpora,
        )
        run = write_run(store, record, result, source_of(study))
    if output:
        save_rows(store, result.output, output)
    return run, result


@contextmanager
def tracked(store: Store, begun: RunRecord) -> Iterator[None]:
    """Show a run in MLflow while it goes on, and copy its stored result there when it ends."""
    begin = background.hand_over if background.waiting else begin_copy
    with holding_mark(store, begun):
        end, ending = begin(store, begun, run_name(begun)), "KILLED"
        try:
            yield
        except Exception as error:
            ending = "REFUSED" if isinstance(error, UserError) else "FAILED"
            raise
        finally:
            end(ending)


def write_run(store: Store, record: RunRecord, result: Result, source: Source) -> StoredRun:
    metrics = result.metrics()
    names = dict.fromkeys([*metrics["metric"], *(each["metric"][0] for each in result.item_scores)])
    record = replace(
        record,
        finding=result.finding,
        score=result.score,
        declared={name: asdict(result.declaration(name)) for name in names},
        main_artifact=result.main_artifact,
        printed_tables=result.printed_tables,
    )
    with writing_run(store, record) as folder:
        for name, rows in {**result.views, "results": metrics}.items():
            write_frame(rows, folder / "views" / f"{name}.parquet")
        write_item_scores(record, result.item_scores, folder)
        write_probes(result.probes, folder)
        write_artifacts(result, folder / "artifacts", record.notices, source)
    return StoredRun(store, record)


def begin_record(probe: str, model: Model, corpus: Corpus, options: dict[str, Any]) -> RunRecord:
    return RunRecord(
        run_id=new_run_id(),
        probe=probe,
        model=model.name,
        revision=model.revision,
        corpus=corpus.name,
        corpus_hash=corpus.hash,
        options=options,
        depth=model.info.depth,
        time=datetime.now(UTC).isoformat(),
        versions=versions(),
    )


def _record_of(experiment: Probe, study: Study, needs: dict[str, Need]) -> RunRecord:
    probe, wanted = type(experiment), list(needs.values())
    identity, file = fingerprint(experiment, study, wanted), file_of(probe)
    options = asdict(study.settings) | {"model": study.model_name} | asdict(experiment)
    return replace(
        begin_record(name_of(probe), study.model, wanted[0].corpus, options),
        used=_used(options, wanted) | study.used,
        fingerprint=identity,
        probe_file=str(file) if file else None,
        probe_defaults={} if name_of(probe) in built_in_probes() else defaults_of(probe),
    )


def _used(options: Mapping[str, Any], needs: list[Need]) -> dict[str, Any]:
    """The layers, and what the needs make of the options that the user left open."""
    first = needs[0]
    found: dict[str, Sequence[str]] = {
        "site": [need.site for need in needs],
        "unit": [need.unit for need in needs],
        "pooling": [need.pooling for need in needs if need.pooling],
    }
    used = {
        name: ",".join(dict.fromkeys(values))
        for name, values in found.items()
        if values and options.get(name, "absent") in (None, ())
    }
    layers = _layers(need for need in needs if need.model == first.model)
    return used | {"layer": ranges(layers) if layers else None}


def _layers(readers: Iterable[Need | Provided]) -> list[int]:
    return sorted({layer for each in readers for layer in each.layers if layer is not None})


def _features_in_words(provided: list[Provided]) -> dict[str, str]:
    """`gpt2 hidden/word, layers 0-12, 25,094 rows`, by feature set."""
    described = {}
    for set_id in dict.fromkeys(vectors.feature_set for vectors in provided):
        read = [vectors for vectors in provided if vectors.feature_set == set_id]
        model = Path(read[0].model.label).name
        # The same rows may have been asked for twice, as at other layers.
        count, layers = max(each.rows for each in read), _layers(read)
        if edit := read[0].edit:
            model += f" (edited: {edit.site} {edit.layer})"
            parts = (each for each in read if (each.edit, each.layers) == (edit, read[0].layers))
            count = max(count, sum(each.rows for each in parts))
        at = f"layer{'s' if len(layers) > 1 else ''} {ranges(layers)}, " if layers else ""
        described[set_id] = f"{model} {read[0].kind}, {at}{counted(count, 'row')}"
    return described
