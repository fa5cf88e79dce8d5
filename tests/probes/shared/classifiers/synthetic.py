"""Vectors with a known answer."""

import numpy as np

from probes.shared.classifiers.fitted import Data


def planted(classes=3, signal=3.0, sizes=(600, 300, 1000), dim=24, seed=0):
    """Training, validation and test data: correlated, off centre, and noise if `signal` is 0."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((classes, dim))
    centres *= signal / np.linalg.norm(centres, axis=1, keepdims=True)
    mixing = rng.standard_normal((dim, dim)) / np.arange(1, dim + 1)[:, None]
    splits = []
    for size in sizes:
        y = rng.integers(classes, size=size)
        x = (centres[y] + rng.standard_normal((size, dim))) @ mixing + 5
        splits.append(Data(x.astype(np.float32), y))
    return splits


def accuracy(probe, data):
    return np.mean(probe.predict(data.x) == data.y)
