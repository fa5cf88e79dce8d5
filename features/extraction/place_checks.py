"""Try each row of `PLACES` on a model: a module with the right name may still do something else."""

from contextlib import ExitStack
from dataclasses import replace
from operator import call
from typing import NamedTuple

from torch import Tensor

from features.extraction.forward import MISFITS, Pass, Tap, agree
from features.extraction.general import GeneralPass
from features.extraction.hooks import changing_output
from features.extraction.places import PLACES
from features.extraction.requests import ModelInfo


class _Trial(NamedTuple):
    widths: list[int]  # of what is read, in each layer
    gives_output: bool  # whether it leads to the very vectors that each block goes on with


def with_places(general: GeneralPass, info: ModelInfo) -> ModelInfo:
    """With the places inside a block that the model lacks, and the widths of the others."""
    # The rest are checked against what transformers returns.
    trials = {name: _try(general, name) for name in PLACES if name not in ("attention", "hidden")}
    info = replace(info, neurons=max(trials["neuron"].widths, default=0))
    reasons = {name: _misfit(general, info, name, trial) for name, trial in trials.items()}
    missing = {name: reason for name, reason in reasons.items() if reason}
    return replace(
        info,
        missing_sites=missing | info.missing_sites,
        head_dim=0 if "head" in missing else info.head_dim,
        neurons=0 if "neuron" in missing else info.neurons,
    )


def has_side_path(general: GeneralPass) -> bool:
    """Without one, a text that is given all of another's hidden state ends as that one does."""
    if not (depth := len(general.blocks)):
        return False
    batch = [general.trial(0, 1, 2), general.trial(3, 4, 5)]
    first, late, last = (("hidden", layer) for layer in (0, depth - 1, depth))

    def ends_alike(tap: Tap) -> bool:
        patched = general(Pass(batch, [last], edits={tap: lambda both: both[3:].repeat(2, 1)}))
        return agree(*patched.vectors[last].chunk(2))

    return not (ends_alike(first) and ends_alike(late))


def _try(general: GeneralPass, place: str) -> _Trial:
    """Empty where its module is absent, is passed over, or sees only some of the tokens."""
    modules, outputs = general.modules[place], []
    taps = [(place, layer) for layer in range(1, len(modules) + 1)]
    batch = [general.trial(0, 1, 2), general.trial(3, 4, 5)]

    def keep(output: Tensor) -> Tensor:
        outputs.append(output.flatten(0, -2).clone())
        return output

    try:
        with ExitStack() as hooks:
            for module in modules:
                hooks.enter_context(changing_output(module, keep))
            found = general(Pass(batch, [*taps, ("hidden", len(modules))])).vectors
        states = [found[tap] for tap in taps]
        given = map(call, modules, states) if PLACES[place].side == "input" else states
        gives_output = all(agree(*pair) for pair in zip(given, outputs, strict=True))
    except MISFITS:
        return _Trial([], gives_output=False)
    return _Trial([state.shape[1] for state in states], gives_output)


def _misfit(general: GeneralPass, info: ModelInfo, name: str, trial: _Trial) -> str | None:
    place, widths = PLACES[name], set(trial.widths)
    has_experts = any(path.endswith("experts") for path, _ in general.encoder.named_modules())
    if place.in_feed_forward and has_experts:
        return f"a mixture of experts has no single {place.description}"
    if not general.modules[name]:
        return f"the {place.description} of its architecture is not known, or not in every layer"
    if len(widths) > 1:
        return f"the width of its {place.description} differs from layer to layer"
    if widths != {getattr(info, place.width)}:
        return f"its {place.description} does not give each token a vector of the expected shape"
    if not trial.gives_output:
        return f"what is read at its {place.description} does not give the layer's output"
    return None
