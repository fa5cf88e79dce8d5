"""`probe reproduce`: plan a paper's experiments, run those that are missing, and report."""

import time
from dataclasses import asdict, replace
from pathlib import Path

from features import UserError, Workspace
from features.settings import Settings
from features.store.layout import Store
from features.store.runs import RunRecord
from features.study import Study
from probes.reproduction.data import CorpusFinder
from probes.reproduction.evidence import Evidence
from probes.reproduction.experiments import EXPERIMENTS, PAPERS, Options
from probes.reproduction.options import ReproduceOptions
from probes.reproduction.planning import Step, plan_steps
from probes.reproduction.report import plan_table, report
from probes.running.artifacts import Source
from probes.running.execute import Finished, begin_record, tracked, write_run
from probes.running.filing import Filing
from probes.running.plans import carry_out
from probes.running.terminal import show_plan
from probes.running.tracking.copying import copy_as_child


def plan_paper(store: Store, paper: str, options: ReproduceOptions) -> list[Step]:
    """Find the corpora, size the experiments, and show the plan."""
    if paper not in PAPERS:
        raise UserError(f"There is no paper {paper!r}. Choose from {', '.join(PAPERS)}.")
    finder, shared = CorpusFinder(store, options.data), _shared_options(paper, options)
    experiments = EXPERIMENTS[paper](finder, Study(store, Settings(**shared)).model)
    steps = plan_steps(store, experiments, shared, options)
    show_plan(plan_table(paper, steps), options.dry_run)
    return steps


def reproduce(
    workspace: Workspace, paper: str, steps: list[Step], options: ReproduceOptions, filing: Filing
) -> Finished:
    """Returns the parent run."""
    store, clock = workspace.store, time.monotonic()
    first = next((need for step in steps for need in step.needs), None)
    if first is None:
        raise UserError(
            "No experiment can run. Give --data a folder that holds the paper's corpus."
        )
    used = {"paper": paper, **asdict(options), **_shared_options(paper, options)}
    record = filing.applied_to(begin_record("reproduce", first.model, first.corpus, used))
    name = record.name or f"{paper}, {Path(first.model.name).name}"
    record = replace(record, name=name, used={"task": paper})
    with tracked(store, record):
        children = [_as_child(store, step, record) for step in steps]
        steps = carry_out(workspace, children, parent=record.run_id)
        left_out = [f"{step.title} did not run: {step.error}" for step in steps if step.error]
        record = replace(
            record, seconds=round(time.monotonic() - clock, 2), notices=left_out, warnings=left_out
        )
        evidence = Evidence(store, first.model, {step.experiment.name: step for step in steps})
        result = report(paper, evidence, record)
        return write_run(store, record, result, Source("", first.corpus.synthetic)), result


def _shared_options(paper: str, options: ReproduceOptions) -> Options:
    return {
        "model": options.model or PAPERS[paper]["model"],
        "seed": options.seed,
        "device": options.device,
        "feed": "words",  # as in both papers
    }


def _as_child(store: Store, step: Step, parent: RunRecord) -> Step:
    name = f"{step.experiment.name}, {parent.options['paper']}"
    if step.record:
        copy_as_child(store, step.record, parent, name)
    filing = {"name": name, "experiment": parent.experiment_name}
    return replace(step, options={**step.options, **filing})
