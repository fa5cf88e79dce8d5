"""Our classifiers beside what a researcher would write, on vectors shaped like activations.

Each function returns its contestants by name. A contestant does the work, and returns its
accuracy on test data.
"""

import copy
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.timing import quickest
from probes.shared.classifiers import mlp
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import C_PATH, fit_linear

Contestants = dict[str, Callable[[], float]]
DIM = 768


def linear_path(quick: bool) -> Contestants:
    """A 17-class probe with its regularisation path, at each of 13 layers."""
    classes = 17
    layers = [
        activations((2000 if quick else 8000, 1000, 1000), classes, signal, seed)
        for seed, signal in enumerate(np.linspace(3, 5, 1 if quick else 13))
    ]

    def ours(train: Data, dev: Data, test: Data) -> float:
        return float(np.mean(fit_linear(train, dev, classes).predict(test.x) == test.y))

    def theirs(threads: int | None, layers: list[list[Data]]) -> float:
        with threadpool_limits(threads):
            return float(np.mean([scikit_learn(*layer) for layer in layers]))

    # scikit-learn's threads can slow each other down, so it gets whichever setting is faster.
    threads = quickest((1, None), lambda threads: theirs(threads, layers[:1]))
    return {
        "layerprobe": lambda: float(np.mean([ours(*layer) for layer in layers])),
        f"scikit-learn, {threads or 'all'} thread(s)": lambda: theirs(threads, layers),
    }


def mlp_grid(quick: bool) -> Contestants:
    """SentEval's four weight decays on one layer of a two-class task."""
    train, dev, test = activations((2000, 500, 500) if quick else (100_000, 10_000, 10_000), 2, 1.5)

    def ours() -> float:
        return float(np.mean(mlp.fit_mlp(train, dev, 2, seed=0).predict(test.x) == test.y))

    return {"layerprobe": ours, "one-by-one torch": lambda: one_by_one(train, dev, test, 2)}


def activations(sizes: tuple[int, ...], classes: int, signal: float, seed: int = 0) -> list[Data]:
    """Splits of the given sizes, whose variance falls off as a power of the component's rank."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=sum(sizes))
    deviations = np.arange(1, DIM + 1) ** -0.6
    centres = rng.standard_normal((classes, DIM)) * np.sqrt(deviations)
    centres *= signal / np.linalg.norm(centres, axis=1, keepdims=True)
    components = rng.standard_normal((len(y), DIM), np.float32) + centres.astype(np.float32)[y]
    rotation, _ = np.linalg.qr(rng.standard_normal((DIM, DIM)))
    x = components @ (deviations[:, None] * rotation).astype(np.float32)
    x += rng.standard_normal(DIM, np.float32)
    return [Data(x[start:end], y[start:end]) for start, end in pairwise(np.cumsum([0, *sizes]))]


def scikit_learn(train: Data, dev: Data, test: Data) -> float:
    """The same split and grid. Like ours, it runs to convergence and does not refit."""
    scaler = StandardScaler().fit(train.x)
    search = LogisticRegressionCV(
        Cs=list(C_PATH),
        cv=PredefinedSplit(np.repeat([-1, 0], [len(train.y), len(dev.y)])),
        scoring="accuracy",
        l1_ratios=(0,),
        max_iter=1000,
        refit=False,
        use_legacy_attributes=False,
    )
    search.fit(scaler.transform(np.vstack([train.x, dev.x])), np.concatenate([train.y, dev.y]))
    return float(search.score(scaler.transform(test.x), test.y))


def one_by_one(train: Data, dev: Data, test: Data, classes: int) -> float:
    """The same protocol with torch's modules, autograd and Adam, one weight decay after another."""
    scaler = StandardScaler().fit(train.x)
    tensors = [
        (torch.as_tensor(scaler.transform(data.x)), torch.as_tensor(data.y))
        for data in (train, dev, test)
    ]
    fits = [_train_one(tensors[0], tensors[1], classes, decay) for decay in mlp.WEIGHT_DECAYS]
    return _accuracy(max(fits, key=lambda model: _accuracy(model, *tensors[1])), *tensors[2])


def _train_one(
    train: tuple[torch.Tensor, torch.Tensor],
    dev: tuple[torch.Tensor, torch.Tensor],
    classes: int,
    decay: float,
) -> torch.nn.Module:
    x, y = train
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(x.shape[1], 50), torch.nn.Sigmoid(), torch.nn.Linear(50, classes)
    )
    optimiser = torch.optim.Adam(model.parameters(), weight_decay=decay)
    best, best_accuracy, checks_without_gain = model, -1.0, 0
    for _ in range(mlp.MAX_CHECKS):
        for _ in range(mlp.EPOCHS_PER_CHECK):
            for rows in torch.randperm(len(y)).split(mlp.BATCH_SIZE):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
                optimiser.step()
        if (accuracy := _accuracy(model, *dev)) > best_accuracy:
            best, best_accuracy = copy.deepcopy(model), accuracy
        elif (checks_without_gain := checks_without_gain + 1) == mlp.PATIENCE:
            break
    return best


@torch.no_grad()
def _accuracy(model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    return float((model(x).argmax(dim=1) == y).float().mean())
