"""SentEval's classifier: one sigmoid hidden layer, Adam, and a grid searched on validation data.

Two things differ from SentEval. Inputs are standardised, because [CLS] in the low layers varies
too little for Adam to find the signal before it is stopped. And a small training set gets more
than four epochs between checks, for the same reason.
"""

import math
from dataclasses import dataclass
from itertools import product

import torch

from features.extraction.devices import resolve_device
from probes.shared.classifiers.fitted import Data, Fitted, check_usable, validation_score
from probes.shared.classifiers.stack import Stack
from probes.shared.gpu import making_room
from probes.shared.statistics.arrays import Array, Scaler

WEIGHT_DECAYS = (1e-5, 1e-4, 1e-3, 1e-2)
HIDDEN_SIZES = (50, 100, 200)
DROPOUTS = (0.0, 0.1, 0.2)
BATCH_SIZE = 64
EPOCHS_PER_CHECK = 4
MIN_STEPS_PER_CHECK = 64
PATIENCE = 5
MAX_CHECKS = 50


@dataclass
class _Member:
    """One point of the grid, with its best checkpoint so far."""

    settings: dict[str, float]
    score: tuple[float, float] = (-math.inf, -math.inf)
    parameters: tuple[Array, ...] = ()
    checks_without_gain: int = 0


def fit_mlp(
    train: Data, dev: Data, classes: int, seed: int, wide_grid: bool = False, device: str = "cpu"
) -> Fitted:
    """The grid's best checkpoint by accuracy on `dev`, ties by log loss.

    The grid is four weight decays; `wide_grid` crosses them with hidden sizes and dropout.
    """
    check_usable(train, dev)
    scaler = Scaler.fit(train.x)
    train, dev = (Data(data.standardised(scaler), data.y) for data in (train, dev))
    best = _best_of_grid(train, dev, classes, seed, wide_grid, device)
    return Fitted(scaler, best.parameters[::2], best.parameters[1::2], best.settings)


@making_room
def _best_of_grid(
    train: Data,
    dev: Data,
    classes: int,
    seed: int,
    wide_grid: bool,
    device: str,
    streamed: bool = False,
) -> _Member:
    target = resolve_device(device)
    home = "cpu" if streamed else target
    x, dev_x = (torch.as_tensor(data.x, device=home) for data in (train, dev))
    y = torch.tensor(train.y, dtype=torch.int64, device=home)
    sizes, dropouts = (HIDDEN_SIZES, DROPOUTS) if wide_grid else (HIDDEN_SIZES[:1], DROPOUTS[:1])
    grid = list(product(dropouts, WEIGHT_DECAYS))
    members: list[_Member] = []
    with torch.inference_mode():
        for hidden in sizes:
            generator = torch.Generator().manual_seed(seed)
            stack = Stack((x.shape[1], hidden, classes), grid, generator, target)
            group = [_Member({"hidden": hidden, "dropout": p, "weight_decay": w}) for p, w in grid]
            _train(stack, group, x, y, dev_x, dev.y, generator)
            members += group
    return max(members, key=lambda member: member.score)


def _train(
    stack: Stack,
    members: list[_Member],
    x: torch.Tensor,
    y: torch.Tensor,
    dev_x: torch.Tensor,
    dev_y: Array,
    generator: torch.Generator,
) -> None:
    """Train until each member has stopped, and leave its best checkpoint in it."""
    epochs = max(EPOCHS_PER_CHECK, math.ceil(MIN_STEPS_PER_CHECK / math.ceil(len(y) / BATCH_SIZE)))
    for check in range(1, MAX_CHECKS + 1):
        for _ in range(epochs):
            for rows in torch.randperm(len(y), generator=generator).to(x.device).split(BATCH_SIZE):
                stack.step(x.index_select(0, rows), y.index_select(0, rows))
        for index, (member, logits) in enumerate(zip(members, stack.logits(dev_x), strict=True)):
            now = validation_score(logits, dev_y)
            # As in SentEval, only accuracy counts as a gain, and a gain does not reset the count.
            member.checks_without_gain += now[0] <= member.score[0]
            if now > member.score:
                member.score, member.parameters = now, stack.checkpoint(index)
                member.settings["epochs"] = check * epochs
        running = [i for i, member in enumerate(members) if member.checks_without_gain < PATIENCE]
        if not running:
            return
        stack.keep(running)
        members = [members[index] for index in running]
