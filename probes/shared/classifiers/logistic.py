"""A solver for L2-regularised logistic regression on inputs with uncorrelated columns.

Activations are so ill-conditioned that plain L-BFGS needs hundreds of steps. On their principal
axes the Hessian is close to a diagonal that costs nothing to compute, and L-BFGS started from
that diagonal needs a few dozen.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from features.messages import tell
from probes.shared.statistics.arrays import PART_ROWS, Array

if TYPE_CHECKING:
    import torch

MAX_STEPS = 1000
REMEMBERED_STEPS = 10
# Keeps out subnormal probabilities, which slow matrix products many times over.
LOGIT_FLOOR = -40
# With fewer values in x, times classes, "auto" means the CPU: importing torch would take longer.
SMALL_PROBLEM = 20_000_000

Product = Callable[[Array], Array]


class Logistic:
    """The problem for `x` (n, columns), whose last column of ones is the unpenalised intercept.

    Every class up to the greatest occurs in `y`. Weights are (outputs, columns) and logits
    (outputs, n): one output a class, but a single one for two classes, as in scikit-learn.
    """

    def __init__(self, x: Array, y: Array, device: str, streamed: bool = False) -> None:
        self.y = y
        self.binary = y.max() == 1
        self.mean_squares = np.einsum("ij,ij->j", x, x) / len(x)
        small = device == "auto" and x.size * (int(y.max()) + 1) < SMALL_PROBLEM
        self.forward, self.backward = _products(x, "cpu" if small else device, streamed)

    def start(self) -> Array:
        """The weights that predict the classes' shares."""
        prior = np.log(np.bincount(self.y))
        intercepts = np.diff(prior) if self.binary else prior
        weights = np.zeros((len(intercepts), len(self.mean_squares)), np.float32)
        weights[:, -1] = intercepts
        return weights

    def by_class(self, weights: Array) -> Array:
        """The same classifier as (classes, columns), summing to zero over the classes."""
        rows = np.vstack([np.zeros_like(weights), weights]) if self.binary else weights
        return np.asarray(rows - rows.mean(axis=0))

    def solve(self, c: float, weights: Array, tolerance: float) -> Array:
        """Descend from `weights` until a step promises less than `tolerance` of the objective."""
        penalty = np.full(weights.shape[1], 1 / (c * len(self.y)), np.float32)
        penalty[-1] = 0
        logits = self.forward(weights)
        value, errors = self._objective(weights, logits.copy(), penalty)
        gradient = self._gradient(weights, errors, penalty)
        history: deque[tuple[Array, Array, float]] = deque(maxlen=REMEMBERED_STEPS)
        for _ in range(MAX_STEPS):
            step = _descent(gradient, self._curvature(errors) + penalty, history)
            promised = -float(np.vdot(gradient, step))
            # Logits are linear in the weights, so halving the step needs no new matrix product.
            shift = self.forward(step)
            while promised > tolerance * value:
                # With a thousand classes each of these arrays is larger than the vectors.
                moved = np.add(logits, shift, out=errors)
                reached, errors = self._objective(weights + step, moved, penalty)
                if reached <= value - 1e-4 * promised:
                    break
                step, promised = step / 2, promised / 2
                shift /= 2
            else:
                return weights
            value, weights = reached, weights + step
            logits += shift
            del shift
            previous, gradient = gradient, self._gradient(weights, errors, penalty)
            change = gradient - previous
            if (bend := float(np.vdot(step, change))) > 0:
                history.append((step, change, bend))
        tell(f"A linear fit had not converged after {MAX_STEPS} steps; its score may be too low.")
        return weights

    def _objective(self, weights: Array, logits: Array, penalty: Array) -> tuple[float, Array]:
        """The penalised mean log loss, and each example's gradient by its logits.

        `logits` is overwritten.
        """
        losses, errors = (_binary_loss if self.binary else _softmax_loss)(logits, self.y)
        size = float(np.vdot(weights, penalty * weights))
        return float(losses.mean(dtype=np.float64)) + size / 2, errors

    def _gradient(self, weights: Array, errors: Array, penalty: Array) -> Array:
        gradient: Array = self.backward(errors) / len(self.y) + penalty * weights
        return gradient

    def _curvature(self, errors: Array) -> Array:
        """An estimate of the loss's Hessian diagonal, from each output's mean p * (1 - p)."""
        size = np.abs(errors)
        by_output = (size.sum(axis=1) - np.einsum("ij,ij->i", size, size)) / len(self.y)
        return np.outer(np.maximum(by_output, 1e-9), self.mean_squares)


def _binary_loss(logits: Array, y: Array) -> tuple[Array, Array]:
    signs = (1 - 2 * y).astype(np.float32)
    losses = np.logaddexp(0, np.maximum(signs * logits, LOGIT_FLOOR))
    return losses, -signs * np.expm1(-losses)


def _softmax_loss(logits: Array, y: Array) -> tuple[Array, Array]:
    true = y, np.arange(len(y))
    errors = np.subtract(logits, logits.max(axis=0), out=logits)
    true_logits = errors[true]
    np.exp(np.maximum(errors, LOGIT_FLOOR, out=errors), out=errors)
    totals = errors.sum(axis=0)
    errors /= totals
    errors[true] -= 1
    return np.log(totals) - true_logits, errors


def _descent(
    gradient: Array, diagonal: Array, history: Sequence[tuple[Array, Array, float]]
) -> Array:
    """The L-BFGS two-loop recursion, starting from a diagonal Hessian."""
    direction = -gradient
    shares = []
    for step, change, bend in reversed(history):
        shares.append(float(np.vdot(step, direction)) / bend)
        direction -= shares[-1] * change
    direction /= diagonal
    if history:
        _, change, bend = history[-1]
        direction *= bend / float(np.vdot(change, change / diagonal))
    for (step, change, bend), share in zip(history, reversed(shares), strict=True):
        direction += (share - float(np.vdot(change, direction)) / bend) * step
    return direction


def _products(x: Array, device: str, streamed: bool) -> tuple[Product, Product]:
    """Multiplication by `x.T` and by `x`. On the CPU this spares the seconds of importing torch."""
    if device != "cpu":
        from features.extraction.devices import resolve_device

        if (target := resolve_device(device)).type != "cpu":
            return _products_on(target, x, streamed)
    return (lambda weights: weights @ x.T), (lambda errors: errors @ x)


def _products_on(target: "torch.device", x: Array, streamed: bool) -> tuple[Product, Product]:
    import torch

    parts = torch.as_tensor(x).split(PART_ROWS) if streamed else [torch.as_tensor(x, device=target)]

    def forward(weights: Array) -> Array:
        rows = torch.as_tensor(weights, device=target)
        return torch.cat([(rows @ part.to(target).T).cpu() for part in parts], dim=1).numpy()

    def backward(errors: Array) -> Array:
        shares = torch.as_tensor(errors).split(list(map(len, parts)), dim=1)
        products = (e.to(target) @ part.to(target) for e, part in zip(shares, parts, strict=True))
        return np.asarray(reduce(torch.add, products).cpu())

    return forward, backward
