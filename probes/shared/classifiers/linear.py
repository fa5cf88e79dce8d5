"""Linear probes on standardised inputs, with the regularisation chosen on validation data."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from probes.shared.classifiers.fitted import Data, Fitted, check_usable, validation_score
from probes.shared.classifiers.logistic import Logistic
from probes.shared.gpu import making_room
from probes.shared.statistics.arrays import Array, Scaler, in_parts
from probes.shared.statistics.gram import Centred, cholesky

# C and alpha mean what they do in scikit-learn's LogisticRegression and Ridge.
C_PATH = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)
ALPHA_PATH = (1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 10.0, 1.0, 1e-1, 1e-2)
# The path is solved well enough to choose a C, and only that one is solved closely.
SEARCH_TOLERANCE = 1e-3
FINAL_TOLERANCE = 1e-6


def fit_linear(train: Data, dev: Data, classes: int, device: str = "cpu") -> Fitted:
    """Multinomial logistic regression. C is chosen by accuracy on `dev`, ties by log loss."""
    check_usable(train, dev)
    scaler = Scaler.fit(train.x)
    seen, y = np.unique(train.y, return_inverse=True)
    axes, x = _rotated(train, scaler)
    dev_x = dev.standardised(scaler)

    def dev_score(solution: Array) -> tuple[float, float]:
        weight, bias = _layer(solution, axes, seen, classes)
        return validation_score(dev_x @ weight.T + bias, dev.y)

    best, solution = _best_on_path(x, y, dev_score, device)
    weight, bias = _layer(solution, axes, seen, classes)
    return Fitted(scaler, (weight,), (bias,), {"C": best})


@making_room
def _best_on_path(
    x: Array,
    y: Array,
    score: Callable[[Array], tuple[float, float]],
    device: str,
    streamed: bool = False,
) -> tuple[float, Array]:
    """A C, and its solution by class."""
    problem = Logistic(x, y, device, streamed)
    path: dict[float, Array] = {}
    solution = problem.start()
    for c in C_PATH:
        solution = path[c] = problem.solve(c, solution, SEARCH_TOLERANCE)
    best = max(path, key=lambda c: score(problem.by_class(path[c])))
    return best, problem.by_class(problem.solve(best, path[best], FINAL_TOLERANCE))


def fit_ridge(train: Data, dev: Data) -> Fitted:
    """Alpha is chosen by squared error on `dev`."""
    check_usable(train, dev)
    scaler, level = Scaler.fit(train.x), train.y.mean(dtype=np.float64)
    x, y = Centred(train.standardised(scaler)), train.y[:, None] - level
    gram, sums = x.gram(), x.sums(y)
    path = np.hstack([x.solve(cholesky(gram.copy("F"), alpha), y, sums) for alpha in ALPHA_PATH])
    biases = level - x.mean @ path
    predicted = np.concatenate([scaler(part) @ path + biases for part in in_parts(dev.x)])
    best = int(np.square(predicted - dev.y[:, None]).mean(axis=0).argmin())
    weight, bias = path.T[[best]], biases[[best]]
    return Fitted(scaler, (weight,), (bias,), {"alpha": ALPHA_PATH[best]}, regression=True)


def with_unseen_classes(
    weights: Array, biases: Array, seen: Array, classes: int, temperature: float = 1.0
) -> tuple[Array, Array]:
    """Weight (classes, dim) and bias (classes,), from those of the classes that were `seen`."""
    weight = np.zeros((classes, weights.shape[1]), np.float32)
    weight[seen] = weights
    # An unseen class gets half the odds of the least likely one. The seen classes' weights sum
    # to zero, so one of them always beats it.
    bias = np.full(classes, biases.min() - temperature * np.log(2), np.float32)
    bias[seen] = biases
    return weight, bias


def _layer(solution: Array, axes: Array, seen: Array, classes: int) -> tuple[Array, Array]:
    """A solution on the principal axes as weight and bias."""
    return with_unseen_classes(solution[:, :-1] @ axes.T, solution[:, -1], seen, classes)


def _rotated(train: Data, scaler: Scaler) -> tuple[Array, Array]:
    """The principal axes, and the standardised vectors on them with a column of ones.

    The L2 penalty is unchanged.
    """
    n, dim = train.x.shape
    room = np.empty((n, dim + 1), np.float32) if train.room is None else train.room
    x = np.subtract(train.x, scaler.mean, out=room[:, :-1], dtype=np.float32)
    x *= scaler.factor
    if 2 * n < dim:
        axes = np.linalg.svd(x.T, full_matrices=False).U
    else:
        # NumPy's would work in float64, on copies.
        _, axes = linalg.eigh((x.T @ x).T, driver="evd", overwrite_a=True, check_finite=False)
    rotated = room[:, : axes.shape[1] + 1]
    for part, onto in zip(in_parts(x), in_parts(rotated), strict=True):
        onto[:, :-1] = part @ axes
    rotated[:, -1] = 1
    return axes, rotated
