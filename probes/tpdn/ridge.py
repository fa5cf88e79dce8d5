"""The closed-form relative of the tensor product network: kernel ridge regression.

A sentence's features are the sum of its fillers in each role, and their sum over all roles. That
shared bag of words is what predicts for a role that is rare in training, or absent from it.
"""

import numpy as np
from scipy import linalg

from probes.shared.statistics.arrays import Array
from probes.tpdn.roles import Bindings

PENALTIES = np.logspace(-4, 3, 15)  # in units of the kernel's mean eigenvalue


class TensorRidge:
    """One decomposition serves every layer and penalty. The masks are (sentences,)."""

    def __init__(self, bindings: Bindings, train: Array, dev: Array, test: Array) -> None:
        self._train, self._dev = train, dev
        kernel = _kernel(bindings, train)
        # Centring the features leaves the intercept unpenalised.
        kernel -= kernel[train].mean(axis=0, dtype=np.float64)
        kernel -= kernel.mean(axis=1, keepdims=True, dtype=np.float64)
        spectrum, self._basis = linalg.eigh(kernel[train], driver="evd", overwrite_a=True)
        self._spectrum = spectrum.clip(0)[:, None]
        self._dev_kernel, self._test_kernel = kernel[dev] @ self._basis, kernel[test] @ self._basis

    def predict(self, targets: Array) -> Array:
        """From `targets` (sentences, dim) to (test sentences, dim), at the best penalty on dev."""
        mean = targets[self._train].mean(axis=0)
        rotated = self._basis.T @ (targets[self._train] - mean)
        unit = float(self._spectrum.mean()) or 1.0

        def predicted(kernel: Array, penalty: float) -> Array:
            return np.asarray(kernel @ (rotated / (self._spectrum + penalty * unit)) + mean)

        def dev_error(penalty: float) -> float:
            return float(
                np.square(predicted(self._dev_kernel, penalty) - targets[self._dev]).mean()
            )

        return predicted(self._test_kernel, min(PENALTIES.tolist(), key=dev_error))


def _kernel(bindings: Bindings, train: Array) -> Array:
    """The inner products of all sentences' features with the training ones': (sentences, train)."""
    _, bags = bindings.sums(np.arange(len(bindings.roles)))
    kernel: Array = bags @ bags[train].T
    column = np.cumsum(train) - 1
    by_role = np.argsort(bindings.roles, kind="stable")
    for tokens in np.split(by_role, np.cumsum(np.bincount(bindings.roles))[:-1]):
        if train[bindings.sentences[tokens]].any():
            sentences, sums = bindings.sums(tokens)
            trained = train[sentences]
            kernel[np.ix_(sentences, column[sentences[trained]])] += sums @ sums[trained].T
    return kernel
