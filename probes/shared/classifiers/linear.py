"""Linear probes on standardised inputs, with the regularisation chosen on validation data."""

import numpy as np

from probes.shared.classifiers.fitted import Data, Fitted, check_usable, merit
from probes.shared.classifiers.logistic import Logistic
from probes.shared.statistics.arrays import Array, Scaler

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
    axes, x = _rotated(scaler(train.x))
    problem = Logistic(x, y, device)
    dev_x = scaler(dev.x)

    def dev_merit(c: float) -> tuple[float, float]:
        weight, bias = _layer(problem.by_class(path[c]), axes, seen, classes)
        return merit(dev_x @ weight.T + bias, dev.y)

    path: dict[float, Array] = {}
    solution = problem.start()
    for c in C_PATH:
        solution = path[c] = problem.solve(c, solution, SEARCH_TOLERANCE)
    best = max(path, key=dev_merit)
    solution = problem.solve(best, path[best], FINAL_TOLERANCE)
    weight, bias = _layer(problem.by_class(solution), axes, seen, classes)
    return Fitted(scaler, (weight,), (bias,), {"C": best})


def fit_ridge(train: Data, dev: Data) -> Fitted:
    """Ridge regression in closed form. Alpha is chosen by squared error on `dev`."""
    check_usable(train, dev)
    scaler = Scaler.fit(train.x)
    x = scaler(train.x).astype(np.float64)
    mean = train.y.mean(dtype=np.float64)
    squares, axes = _principal_axes(x)
    along_axes = (train.y - mean) @ x @ axes
    weights = along_axes / np.add.outer(ALPHA_PATH, squares) @ axes.T
    errors = np.square(weights @ scaler(dev.x).T + mean - dev.y).mean(axis=1)
    best = int(errors.argmin())
    settings = {"alpha": ALPHA_PATH[best]}
    return Fitted(scaler, (weights[[best]],), (np.array([mean]),), settings, regression=True)


def _layer(solution: Array, axes: Array, seen: Array, classes: int) -> tuple[Array, Array]:
    """A solution on the principal axes as weight (classes, dim) and bias (classes,)."""
    weight = np.zeros((classes, len(axes)), np.float32)
    weight[seen] = solution[:, :-1] @ axes.T
    # An unseen class gets half the odds of the least likely one. The seen classes' weights sum
    # to zero, so one of them always beats it.
    bias = np.full(classes, solution[:, -1].min() - np.log(2), np.float32)
    bias[seen] = solution[:, -1]
    return weight, bias


def _rotated(x: Array) -> tuple[Array, Array]:
    """The principal axes, and `x` on them with a column of ones. The L2 penalty is unchanged."""
    _, axes = _principal_axes(x)
    rotated = np.ones((len(x), axes.shape[1] + 1), np.float32)
    np.matmul(x, axes, out=rotated[:, :-1])
    return axes, rotated


def _principal_axes(x: Array) -> tuple[Array, Array]:
    """Sums of squares (rank,) along orthonormal axes (dim, rank) that span the rows of `x`."""
    if 2 * len(x) < x.shape[1]:
        axes, singular_values, _ = np.linalg.svd(x.T, full_matrices=False)
        return singular_values**2, axes
    squares, axes = np.linalg.eigh(x.T @ x)
    return squares, axes
