"""`probe reproduce`: plan a paper's experiments, run those that are missing, and report."""

import time
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path

from rich.console import Console

from features import UserError, Workspace
from features.building.provide import provide
from features.messages import tell
from features.settings import Settings
from features.store.runs import RunRecord
from features.study import Study
from probes.reproduction.data import CorpusFinder
from probes.reproduction.evidence import Evidence
from probes.reproduction.experiments import EXPERIMENTS, PAPERS, Options
from probes.reproduction.options import ReproduceOptions
from probes.reproduction.planning import Step, plan_steps
from probes.reproduction.report import plan_table, report
from probes.running.artifacts import Source
from probes.running.execute import begin_record, execute, tracked, write_run
from probes.running.filing import Filing
from probes.running.stored import StoredRun
from probes.running.terminal import show_table
from probes.running.tracking.copying import copy_as_child
from probes.running.tracking.describing import experiment_of
from probes.shared.result import Result


def reproduce(
    workspace: Workspace, paper: str, options: ReproduceOptions, filing: Filing | None = None
) -> tuple[StoredRun, Result] | None:
    """Returns the parent run; None for a dry run."""
    if paper not in PAPERS:
        raise UserError(f"There is no paper {paper!r}. Choose from {', '.join(PAPERS)}.")
    store, clock = workspace.store, time.monotonic()
    shared: Options = {
        "model": options.model or PAPERS[paper]["model"],
        "seed": options.seed,
        "device": options.device,
        "feed": "words",  # as in both papers
    }
    finder = CorpusFinder(store, options.data)
    model = Study(store, Settings(**shared)).model
    experiments = EXPERIMENTS[paper](finder, model)
    steps = plan_steps(store, experiments, shared, options)
    # For a dry run the plan is the result; otherwise it is a notice.
    show_table(plan_table(paper, steps), console=Console(stderr=not options.dry_run))
    for step in steps:
        _tell_if_left_out(step)
    if options.dry_run:
        return None
    if all(step.problem for step in steps):
        raise UserError(
            "No experiment can run. Give --data a folder that holds the paper's corpus."
        )

    corpus = next(step.needs[0].corpus for step in steps if step.needs)
    record = begin_record("reproduce", model, corpus, {"paper": paper, **asdict(options), **shared})
    record = (filing or Filing()).applied_to(record)
    name = record.name or f"{paper}, {Path(model.name).name}"
    record = replace(record, name=name, used={"task": paper})
    with tracked(store, record):
        finished = []
        for _, group in groupby(steps, lambda step: step.options.get("corpus")):
            finished += _run_together(workspace, list(group), record, options.device)
        left_out = [
            f"{step.experiment.title} did not run: {step.problem}"
            for step in finished
            if step.problem
        ]
        record = replace(
            record, seconds=round(time.monotonic() - clock, 2), notices=left_out, warnings=left_out
        )
        evidence = Evidence(store, model, {step.experiment.name: step for step in finished})
        result = report(paper, evidence, record)
        return write_run(store, record, result, Source("", corpus.synthetic)), result


def _run_together(
    workspace: Workspace, steps: list[Step], parent: RunRecord, device: str
) -> list[Step]:
    """Steps on one corpus are built first, all at once, since they may share a forward pass."""
    provide(
        workspace.store, [need for step in steps if not step.record for need in step.needs], device
    )
    return [_run(workspace, step, parent) for step in steps]


def _run(workspace: Workspace, step: Step, parent: RunRecord) -> Step:
    store, name = workspace.store, f"{step.experiment.name}, {parent.options['paper']}"
    if step.record:
        copy_as_child(store, step.record, parent, name)
    if step.record or step.problem:
        return step
    tell(f"\n{step.experiment.title}", level="status")
    try:
        options = {**step.options, "name": name, "experiment": experiment_of(parent)}
        run, _ = execute(step.experiment.probe, workspace, options, parent.run_id)
    except UserError as error:
        return _tell_if_left_out(replace(step, problem=str(error)))
    return replace(step, record=run.record)


def _tell_if_left_out(step: Step) -> Step:
    if step.problem:
        tell(f"{step.experiment.title} is left out: {step.problem}", level="status")
    return step
