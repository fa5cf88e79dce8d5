"""The mass-mean probe of Marks and Tegmark (2024): the difference of the class means.

A vector gets the class of the nearest mean, so two classes part half-way between theirs.
"""

import numpy as np

from probes.shared.classifiers.fitted import Data, Fitted, check_usable
from probes.shared.classifiers.linear import with_unseen_classes
from probes.shared.statistics.arrays import Scaler

# Of the means' own spread: the least variance that is taken to lie within the classes.
LEAST_VARIANCE = 1e-6


def fit_mass_mean(train: Data, dev: Data, classes: int) -> Fitted:
    """Nothing is tuned, and the means are those of the model's own coordinates."""
    check_usable(train, dev)
    scaler = Scaler.fit(train.x)
    seen, y = np.unique(train.y, return_inverse=True)
    x = train.centred(scaler)
    members = (y[:, None] == each for each in range(len(seen)))
    means = np.array([x.mean(axis=0, dtype=np.float64, where=each) for each in members])
    weights, squares = means - means.mean(axis=0), np.square(means).sum(axis=1)
    biases = (squares.mean() - squares) / 2
    # The variance within the classes, along the weights, turns outputs into probabilities.
    spread = float(np.square(weights).sum())
    within = np.square(x @ weights.T.astype(np.float32) - (means @ weights.T)[y]).sum(axis=1).mean()
    temperature = max(float(within) / spread, LEAST_VARIANCE * spread) if spread else 1.0
    standardised = np.divide(
        weights, scaler.factor, out=np.zeros_like(weights), where=scaler.factor != 0
    )
    weight, bias = with_unseen_classes(standardised, biases, seen, classes, temperature)
    return Fitted(scaler, (weight,), (bias,), {"temperature": temperature})
