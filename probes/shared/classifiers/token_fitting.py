"""Any classifier, fitted on each token with its example's label."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.classifiers.tokens import Tokens
from probes.shared.statistics.arrays import Array

# For standardised outputs. They keep a border finite where classes part fully, or not at all.
PENALTY, LEAST_SLOPE = 0.05, 0.25


def fit_on_tokens(fit: Callable[[Data, Data], Fitted], train: Data, dev: Data) -> Fitted:
    fitted = fit(_by_token(train), _by_token(dev))
    if fitted.regression:
        return fitted
    *hidden, bias = fitted.biases
    shift = _shift_for(fitted.outputs(dev.x), dev.y)
    return replace(fitted, biases=(*hidden, (bias + shift).astype(np.float32)))


def _by_token(data: Data) -> Data:
    assert isinstance(data.x, Tokens)
    room = data.x.room()
    return Data(room[:, :-1], data.y[data.x.owner], room)


def _shift_for(outputs: Array, y: Array) -> Array:
    """What to add to each class's output, for the border to lie between whole examples.

    Among tokens, the class with the longer texts is the commoner, and nearly every text has some
    token above the tokens' border. This is Platt scaling, with the slope divided out again.
    """
    from scipy.optimize import minimize

    centre = outputs.mean(axis=0, dtype=np.float64)
    spread = (outputs - centre).std() or 1
    standardised = (outputs - centre) / spread

    def loss(terms: Array) -> float:
        logs = log_softmax(terms[0] * standardised + terms[1:], axis=1)
        return float(PENALTY * terms @ terms - logs[np.arange(len(y)), y].sum())

    bounds = [(LEAST_SLOPE, None), *[(None, None)] * len(centre)]
    slope, *offsets = minimize(loss, np.append(1, np.zeros_like(centre)), bounds=bounds).x
    return np.asarray(np.array(offsets) / slope * spread - centre)
