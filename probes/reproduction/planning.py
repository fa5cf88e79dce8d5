"""The plan of a reproduction: each experiment's size, and the time and disk that it takes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from features import UserError
from features.building.costs import cost_of, guess_tokens
from features.building.provide import missing
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from features.vectors.needs import Need
from probes.reproduction.experiments import Experiment, Options
from probes.reproduction.options import ReproduceOptions
from probes.running.plans import PlannedRun, plan
from probes.running.registry import find_probe
from probes.tpdn.cost import fit_seconds
from probes.tpdn.roles import SCHEMES

LONGEST = 30 * 60  # seconds that an experiment may take at full size

# Nominal speeds, not measured ones: a machine must get the same plan again, in order to resume.
_OPERATIONS_A_SECOND = 6e10  # a core's
_CORES_A_GPU = 80
_SECONDS_A_VECTOR = {"spans": 4e-3, "senteval": 7e-4, "agreement": 4e-4, "pca": 3e-3}  # to fit


@dataclass(frozen=True, kw_only=True)
class Step(PlannedRun):
    experiment: Experiment
    scaled_down: Options = field(default_factory=dict)  # the options that make it smaller
    seconds: float = 0
    bytes: float = 0

    @property
    def size(self) -> str:
        flags = ", ".join(f"--{name} {value}" for name, value in self.scaled_down.items())
        return f"scaled down: {flags}" if flags else "full size" if self.needs else "–"


def plan_steps(
    store: Store, experiments: Sequence[Experiment], shared: Options, chosen: ReproduceOptions
) -> list[Step]:
    """By default an experiment has its full size if that takes at most half an hour."""
    steps: dict[str, Step] = {}
    finished = stored_runs(store)
    for experiment in experiments:
        step = _sized(store, experiment, shared, chosen, steps, finished)
        if step.is_due:
            built_by_then = [need for each in steps.values() if each.is_due for need in each.needs]
            seconds, size = _seconds(store, step, built_by_then)
            step = replace(step, seconds=seconds, bytes=size)
        steps[experiment.name] = step
    return list(steps.values())


def _sized(
    store: Store,
    experiment: Experiment,
    shared: Options,
    chosen: ReproduceOptions,
    earlier: dict[str, Step],
    finished: Sequence[RunRecord],
) -> Step:
    corpus = {"corpus": experiment.corpus.name} if experiment.corpus else {}
    asked = {"limit": chosen.limit} if chosen.limit and experiment.corpus else {}

    def step(smaller: Options) -> Step:
        changes = smaller | asked
        if changes.get("limit", 0) >= _largest_task(experiment):  # such a limit does nothing
            changes.pop("limit", None)
        wanted = Step(
            probe=find_probe(experiment.probe),
            options={**shared, **corpus, **experiment.options, **changes},
            title=experiment.title,
            experiment=experiment,
            scaled_down={} if experiment.problem else changes,
            error=UserError(experiment.problem) if experiment.problem else None,
        )
        return plan(store, [wanted], finished)[0]

    if chosen.quick:
        return step(experiment.quick)
    if (full := step({})).error:
        return full
    if experiment.sized_like:
        too_long = earlier[experiment.sized_like].size != full.size
    else:
        empty = Store(store.root / "nowhere")  # what is built already must not change the size
        too_long = not chosen.full and _seconds(empty, full, [])[0] > LONGEST
    return step(experiment.scaled_down) if too_long else full


def _largest_task(experiment: Experiment) -> int:
    corpus = experiment.corpus
    return max(corpus.sentences.height, *corpus.tasks.values(), 0) if corpus else 0


def _seconds(store: Store, step: Step, before: list[Need]) -> tuple[float, float]:
    """The time and the bytes that a step adds to building `before`."""
    before = [need for need in before if need.corpus.hash == step.needs[0].corpus.hash]
    total, shared = (
        missing(store, needs, every_layer=True) for needs in ([*before, *step.needs], before)
    )
    size = cost_of(total).size - cost_of(shared).size
    building = (
        2 * step.needs[0].model.info.parameters * (guess_tokens(total) - guess_tokens(shared))
    )
    cores = _cores(step.options["device"])
    if step.experiment.probe == "tpdn":
        fitting = _network_seconds(step) / cores
    else:
        vectors = sum(need.rows.height * len(need.layers) for need in step.needs)
        fitting = vectors * _SECONDS_A_VECTOR.get(step.experiment.probe, 0) / min(cores, 4) ** 0.5
    return building / _OPERATIONS_A_SECOND / cores + fitting + 3, size


def _network_seconds(step: Step) -> float:
    targets = step.needs[0]
    train = targets.rows.filter(split="train").height
    return fit_seconds(
        "network",
        schemes=SCHEMES,
        layers=len(targets.layers),
        seeds=step.options["seeds"],
        train=train,
        held_out=targets.rows.height - train,
        filler_dim=targets.model.info.input_dim,
        dim=targets.model.info.dim,
    )


def _cores(device: str) -> int:
    from features.extraction.devices import resolve_device

    if resolve_device(device).type == "cuda":
        return _CORES_A_GPU
    return min(os.cpu_count() or 1, 6)  # beyond that, a laptop's further cores add little
