"""What a fit takes and what it returns. A saved probe loads with NumPy and safetensors alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from scipy.special import expit, log_softmax

from features.errors import UserError
from probes.shared.statistics.arrays import Array, Scaler

FORMAT = "layerprobe-fitted-1"


@dataclass(frozen=True)
class Data:
    """Vectors `x` (n, dim) with targets `y` (n,): class indices, or values for regression."""

    x: Array
    y: Array

    def take(self, rows: Array) -> "Data":
        return Data(self.x[rows], self.y[rows])


@dataclass(frozen=True)
class Fitted:
    """Standardisation, then affine layers with a sigmoid between them.

    Each of `weights` is (outputs, inputs). `settings` holds what validation chose.
    """

    scaler: Scaler
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    settings: dict[str, float]
    classes: tuple[str, ...] = ()
    regression: bool = False

    def predict(self, x: Array) -> Array:
        """Class indices (n,), or values for regression."""
        outputs = self._outputs(x)
        return outputs[:, 0] if self.regression else outputs.argmax(axis=1)

    def log_probabilities(self, x: Array) -> Array:
        """Natural logarithms (n, classes), finite also for a class that training never saw."""
        if self.regression:
            raise UserError("A regression probe has no class probabilities; use predict().")
        return np.asarray(log_softmax(self._outputs(x), axis=1))

    def neuron_importance(self) -> Array:
        """(dim,): the root sum of squares of the paths from a standardised input to the outputs."""
        squares = np.ones(len(self.biases[-1]))
        for weight in reversed(self.weights):
            squares = squares @ np.square(weight)
        importance: Array = np.sqrt(squares) * (self.scaler.factor != 0)
        return importance

    def to_bytes(self) -> bytes:
        """The contents of a safetensors file that `load` reads."""
        arrays = {"mean": self.scaler.mean, "factor": self.scaler.factor}
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"weight.{layer}": weight, f"bias.{layer}": bias}
        facts = {"settings": self.settings, "classes": self.classes, "regression": self.regression}
        return safetensors.numpy.save(
            {name: np.ascontiguousarray(array) for name, array in arrays.items()},
            metadata={FORMAT: json.dumps(facts)},
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                facts = json.loads((file.metadata() or {})[FORMAT])
            arrays = safetensors.numpy.load_file(path)
        except (OSError, KeyError, safetensors.SafetensorError) as error:
            raise UserError(
                f"{path} cannot be read as a fitted probe ({error}). "
                "Give the .safetensors file from a run's artifacts."
            ) from error
        layers = range(sum(name.startswith("weight.") for name in arrays))
        return cls(
            Scaler(arrays["mean"], arrays["factor"]),
            tuple(arrays[f"weight.{layer}"] for layer in layers),
            tuple(arrays[f"bias.{layer}"] for layer in layers),
            facts["settings"],
            tuple(facts["classes"]),
            facts["regression"],
        )

    def _outputs(self, x: Array) -> Array:
        dim = len(self.scaler.mean)
        if np.shape(x)[1:] != (dim,):
            raise UserError(f"This probe takes vectors of shape (n, {dim}), not {np.shape(x)}.")
        x = self.scaler(x)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = (expit(x) if layer else x) @ weight.T + bias
        return x


def validation_score(logits: Array, y: Array) -> tuple[float, float]:
    """Accuracy, then log likelihood to break ties: the greater pair is the better classifier."""
    likelihood = log_softmax(logits, axis=1)[np.arange(len(y)), y].mean(dtype=np.float64)
    return float(np.mean(logits.argmax(axis=1) == y)), float(likelihood)


def check_usable(train: Data, dev: Data) -> None:
    for name, data in (("training", train), ("validation", dev)):
        if not len(data.y):
            raise UserError(f"There are no {name} examples. Use more data, or raise --limit.")
        if not np.isfinite(data.y).all():
            raise UserError(f"Some {name} targets are NaN or infinite. Mend or remove those rows.")
        if not np.isfinite(data.x).all():
            raise UserError(
                f"Some {name} vectors hold NaN or infinity. "
                "If they were built in half precision, build them in float32."
            )
