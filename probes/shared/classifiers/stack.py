"""Several one-hidden-layer networks that train side by side on the same batches.

At SentEval's sizes a step of one network is mostly overhead. Stacked, the first layers are one
matrix product, and with gradients written out a step is some twenty calls for all of them.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from probes.shared.statistics.arrays import PART_ROWS, Array

LEARNING_RATE = 1e-3


class Stack:
    """Linear, dropout, sigmoid, linear: one member for each (dropout, weight decay) of `grid`.

    `sizes` is (dim, hidden, classes). Members start from the same weights, as in SentEval.
    Every tensor's first axis is the member; activations are (members, units, batch).
    """

    def __init__(
        self,
        sizes: tuple[int, int, int],
        grid: Sequence[tuple[float, float]],
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        self.device = device
        self.parameters = [
            start.to(device).repeat(len(grid), 1, 1) for start in _initial(sizes, generator)
        ]
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.steps = [torch.zeros((), device=device) for _ in self.parameters]
        self.dropout, self.decay = torch.tensor(grid, device=device).T[..., None, None]
        drops = any(dropout for dropout, _ in grid)
        self.noise = (
            torch.Generator(device).manual_seed(generator.initial_seed() + 1) if drops else None
        )

    def step(self, x: Tensor, y: Tensor) -> None:
        """One step of Adam on the mean cross-entropy of a batch `x` (batch, dim), `y` (batch,)."""
        gradients = self._gradients(x.to(self.device), y.to(self.device))
        for gradient, parameter in zip(gradients, self.parameters, strict=True):
            gradient.addcmul_(parameter, self.decay)
        adam(
            self.parameters,
            gradients,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=LEARNING_RATE,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def logits(self, x: Tensor) -> Iterator[Array]:
        """Each member's logits (n, classes), without dropout."""
        _, _, weights, biases = self.parameters
        first = torch.cat([self._first(part.to(self.device)) for part in x.split(PART_ROWS)], dim=2)
        for weight, bias, hidden in zip(weights, biases, first.sigmoid_(), strict=True):
            yield torch.addmm(bias, weight, hidden).T.cpu().numpy()

    def checkpoint(self, member: int) -> tuple[Array, ...]:
        """A copy of one member: weight and bias of the hidden layer, then of the output."""
        w1, b1, w2, b2 = (parameter[member].cpu().numpy().copy() for parameter in self.parameters)
        return w1, b1[:, 0], w2, b2[:, 0]

    def keep(self, members: list[int]) -> None:
        """Drop all other members."""
        for tensors in (self.parameters, self.means, self.squares):
            tensors[:] = [tensor[members] for tensor in tensors]
        self.dropout, self.decay = self.dropout[members], self.decay[members]

    def _first(self, x: Tensor) -> Tensor:
        weight, bias, _, _ = self.parameters
        return torch.mm(weight.flatten(0, 1), x.T).view(len(weight), -1, len(x)).add_(bias)

    def _gradients(self, x: Tensor, y: Tensor) -> list[Tensor]:
        w1, _, w2, b2 = self.parameters
        hidden = self._first(x)
        if self.noise is not None:
            # One draw serves all members, so that none depends on which others still run.
            draw = torch.rand(hidden.shape[1:], generator=self.noise, device=x.device)
            kept = (draw >= self.dropout) / (1 - self.dropout)
            hidden *= kept
        hidden.sigmoid_()
        errors = torch.baddbmm(b2, w2, hidden).softmax(dim=1)
        errors.scatter_(1, y.expand(len(w2), 1, -1), -1.0, reduce="add").div_(len(y))
        inner = torch.bmm(w2.mT, errors).mul_(hidden)
        inner.addcmul_(inner, hidden, value=-1)  # The sigmoid's slope is h * (1 - h).
        if self.noise is not None:
            inner *= kept
        return [
            torch.mm(inner.flatten(0, 1), x).view_as(w1),
            inner.sum(dim=2, keepdim=True),
            torch.bmm(errors, hidden.mT),
            errors.sum(dim=2, keepdim=True),
        ]


def _initial(sizes: tuple[int, int, int], generator: torch.Generator) -> Iterator[Tensor]:
    """Weights and biases as torch.nn.Linear draws them."""
    for inputs, outputs in (sizes[:2], sizes[1:]):
        bound = inputs**-0.5
        for columns in (inputs, 1):
            yield torch.empty(outputs, columns).uniform_(-bound, bound, generator=generator)
