"""Several runs as one plan: what they cost, and carrying them out with shared passes.

Grids, studies and reproductions all run this way.
"""

import operator
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import polars as pl

from features import UserError, Workspace
from features.building.costs import cost_of, guess_memory, guess_tokens
from features.building.provide import build, missing
from features.building.wanted import wanted_by
from features.messages import counted, readable_size, tell, without_warnings
from features.settings import Settings
from features.store.layout import Store
from features.store.runs import RunRecord
from features.vectors.models import keeping_loaded
from features.vectors.needs import Need
from probes.running.computing import configure
from probes.running.execute import Finished, execute
from probes.running.filing import Filing
from probes.running.fingerprint import fingerprint
from probes.running.naming import grid_names, phrase
from probes.running.parameters import defaults_of
from probes.running.registry import name_of
from probes.shared.contract import Probe
from probes.shared.display.tables import Table

Show = Callable[[Callable[[], Finished]], Finished]  # makes a run, and shows it


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    probe: type[Probe]
    options: Mapping[str, Any]
    title: str
    varied: Sequence[str] = ()  # what tells it from the others of its plan, in few words
    needs: Sequence[Need] = ()
    fits: int = 0
    record: RunRecord | None = None  # once it has run
    error: Exception | None = None  # why it cannot

    @property
    def is_due(self) -> bool:
        return not (self.record or self.error)


Planned = TypeVar("Planned", bound=PlannedRun)


def named_runs(runs: Sequence[tuple[type[Probe], Mapping[str, Any]]]) -> list[PlannedRun]:
    """Each is called by the options in which the runs of its probe differ."""
    names = {}
    for probe in {probe for probe, _ in runs}:
        usual = defaults_of(probe, Settings, Filing)
        names[probe] = iter(grid_names([usual | dict(own) for kind, own in runs if kind is probe]))
    named = []
    for probe, options in runs:
        varied, name = next(names[probe])
        words = [name_of(probe), *varied] if len(names) > 1 or not varied else varied
        own, title = {**options, "name": name}, name or " ".join(words)
        named.append(PlannedRun(probe=probe, options=own, title=title, varied=varied))
    return named


def plan(
    store: Store, runs: Sequence[Planned], finished: Sequence[RunRecord] = ()
) -> list[Planned]:
    """Give each run its needs or its error, and its record if its experiment has `finished` it.

    A mistake in an option's name or value stops all, since that takes no work to find.
    """
    for run in runs:
        configure(run.probe, store, run.options)
    with without_warnings():  # each run gives its own when its turn comes
        return [_with_needs(store, run, finished) for run in runs]


def _with_needs(store: Store, run: Planned, finished: Sequence[RunRecord]) -> Planned:
    experiment, study = configure(run.probe, store, run.options)
    try:
        if run.error:
            raise run.error
        needs = list(experiment.needs(study).values())
        wanted = fingerprint(experiment, study, needs)
        fits = experiment.count_fits(study, len(needs[0].layers))
    except Exception as error:
        return _failed(run, error)
    repeats = [
        each
        for each in finished
        if each.fingerprint == wanted
        and run.options.get("experiment") in (None, each.experiment_name)
    ]
    return replace(run, needs=needs, fits=fits, record=repeats[-1] if repeats else None)


def cost_table(store: Store, runs: Sequence[PlannedRun]) -> Table:
    """A row for the runs that share their passes."""
    rows = [_cost(store, batch) for batch in _batches([run for run in runs if run.is_due])]
    counts = {
        "to do": sum(run.is_due for run in runs),
        "finished before": sum(bool(run.record) for run in runs),
        "cannot run": sum(bool(run.error) for run in runs),
    }
    states = ", ".join(f"{number} {state}" for state, number in counts.items() if number)
    note = "Estimates. Stored vectors cost nothing. Memory is for libraries, weights and vectors."
    return Table(f"{counted(len(runs), 'run')}: {states}", pl.DataFrame(rows), note if rows else "")


def _cost(store: Store, batch: Sequence[PlannedRun]) -> dict[str, Any]:
    needs = _needs(batch)
    blocks = missing(store, needs, every_layer=True)
    return {
        "model": phrase("model", needs[0].model.name),
        "corpus": needs[0].corpus.name,
        "runs": len(batch),
        "tokens": f"{guess_tokens(blocks):,.0f}",
        "fits": sum(run.fits for run in batch) or None,
        "disk": readable_size(cost_of(blocks).size),
        "memory": readable_size(guess_memory(wanted_by(store, needs), blocks)),
    }


@keeping_loaded()
def carry_out(
    workspace: Workspace,
    runs: Sequence[Planned],
    show: Show = operator.call,
    parent: str | None = None,
) -> list[Planned]:
    """Make the runs that are due. One that fails comes back with its error, and the rest go on."""
    due = [run for run in runs if run.is_due]
    done: dict[int, Planned] = {}
    for batch in _batches(due):
        store, device = workspace.store, batch[0].options.get("device", Settings.device)
        with suppress(Exception):  # the run that it concerns meets it again, and fails alone
            build(store, missing(store, _needs(batch), every_layer=True), device)
        for run in batch:
            tell(f"\nRun {len(done) + 1} of {len(due)}: {run.title}", level="status")
            try:
                made, _ = show(
                    partial(execute, run.probe, workspace, run.options, parent, run.varied)
                )
                done[id(run)] = replace(run, record=made.record)
            except Exception as error:
                done[id(run)] = _failed(run, error)
    return [done.get(id(run), run) for run in runs]


def check_none_failed(runs: Sequence[PlannedRun]) -> None:
    """Only if each failure was a mistake in the input is this one too."""
    if failed := [run for run in runs if run.error]:
        kept = " The others are stored." if any(run.record for run in runs) else ""
        causes = "".join(f"\n{run.title}: {run.error}" for run in failed)
        kind = (
            UserError if all(isinstance(run.error, UserError) for run in failed) else RuntimeError
        )
        raise kind(f"{len(failed)} of {counted(len(runs), 'run')} failed.{kept}{causes}")


def _batches(runs: Sequence[Planned]) -> list[list[Planned]]:
    """The runs of one model on one corpus, model by model."""
    found: dict[str, dict[str, list[Planned]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        found[run.needs[0].model.identity][run.needs[0].corpus.hash].append(run)
    return [batch for by_corpus in found.values() for batch in by_corpus.values()]


def _needs(runs: Sequence[PlannedRun]) -> list[Need]:
    return [need for run in runs for need in run.needs]


def _failed(run: Planned, error: Exception) -> Planned:
    cause = str(error) if isinstance(error, UserError) else traceback.format_exc()
    tell(f"{run.title} is left out: {cause}", level="status")
    return replace(run, error=error.with_traceback(None))  # its frames hold the run's matrices
