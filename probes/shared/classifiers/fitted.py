"""What a fit takes and what it returns. A saved probe loads with NumPy and safetensors alone."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import safetensors.numpy
from scipy.special import expit, log_softmax, logsumexp

from features import UserError, Vectors
from features.messages import tell
from probes.shared.classifiers.tokens import Tokens
from probes.shared.statistics.arrays import Array, Scaler, in_parts

FORMAT = "layerprobe-fitted-1"
# Another feed is not refused: whether a probe survives a prompt is a fair question.
_SAME_SPACE = ("revision", "untrained_seed", "site")

Given = Array | Vectors | Tokens


@dataclass(frozen=True)
class Data:
    """Vectors `x` (n, dim) with targets `y` (n,): class indices, or values for regression."""

    x: Any  # a matrix; or `Tokens`, until they are fitted on
    y: Array
    room: Array | None = None  # `x` and one more column, if a fit may overwrite them

    def take(self, rows: Array) -> "Data":
        return Data(self.x[rows], self.y[rows])

    def for_one_fit(self, rows: Array) -> "Data":
        """The rows that a mask marks, in a room, so that the fit needs no other copy of them."""
        if isinstance(self.x, Tokens):
            return self.take(rows)
        chosen = np.flatnonzero(rows)
        room = np.empty((len(chosen), self.x.shape[1] + 1), np.float32)
        for part, onto in zip(in_parts(chosen), in_parts(room), strict=True):
            onto[:, :-1] = self.x[part]
        return Data(room[:, :-1], self.y[rows], room)

    def centred(self, scaler: Scaler) -> Array:
        """In the room, if there is one."""
        out = None if self.room is None else self.x
        return np.asarray(np.subtract(self.x, scaler.mean, out=out, dtype=np.float32))

    def standardised(self, scaler: Scaler) -> Array:
        x = self.centred(scaler)
        return np.asarray(np.multiply(x, scaler.factor, out=x))


@dataclass(frozen=True)
class Fitted:
    """Standardisation, then affine layers with a sigmoid between them.

    Each of `weights` is (outputs, inputs). `settings` holds what validation chose, and `reads`
    which vectors the probe was fitted on. A method's `x` is a matrix (n, dim), or `Vectors`.
    """

    scaler: Scaler
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    settings: dict[str, float]
    classes: tuple[str, ...] = ()
    regression: bool = False
    reads: dict[str, Any] = field(default_factory=dict)
    positive: str | None = None  # the class that scores speak for; it is the last
    threshold: float | None = None  # a score above it raises the alarm

    @property
    def is_linear(self) -> bool:
        return len(self.weights) == 1

    @property
    def direction(self) -> Array:
        """In the model's own coordinates: (classes, dim), or (dim,) for numbers or two classes.

        Of two classes, it points to the second.
        """
        return self._affine()[0].astype(np.float32)

    @property
    def bias(self) -> Array:
        """What the probe adds to `x @ direction.T`."""
        return self._affine()[1]

    def outputs(self, given: Given) -> Array:
        if isinstance(given, Tokens):
            return given.aggregated(self.outputs)
        return np.concatenate([self._outputs(part) for part in in_parts(self._matrix(given))])

    def _outputs(self, x: Array) -> Array:
        x = self.scaler(x)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = (expit(x) if layer else x) @ weight.T + bias
        return x

    def predict(self, x: Given) -> Array:
        """Class indices (n,), or values for regression."""
        outputs = self.outputs(x)
        return outputs[:, 0] if self.regression else outputs.argmax(axis=1)

    def log_probabilities(self, x: Given) -> Array:
        """Natural logarithms (n, classes), finite also for a class that training never saw."""
        if self.regression:
            raise UserError("A regression probe has no class probabilities; use predict().")
        logits = self.outputs(x) / self.settings.get("temperature", 1)
        return np.asarray(log_softmax(logits, axis=1))

    def class_scores(self, x: Given) -> Array:
        """(n, classes): each one's log-odds against the rest, or its lead over the only other.

        Probabilities would round to 1, and lose the order among sure examples.
        """
        if len(self.biases[-1]) <= 2:
            outputs = self.outputs(x)
            return outputs if self.regression else outputs - outputs[:, ::-1]
        logs = self.log_probabilities(x)
        best = np.arange(len(logs)), logs.argmax(axis=1)
        others = logs.copy()
        others[best] = -np.inf
        rest = np.log1p(-np.exp(others))
        rest[best] = logsumexp(others, axis=1)
        return np.asarray(logs - rest)

    def scores(self, x: Given) -> Array:
        """(n,): as the column `score` of `predictions`."""
        return prediction_scores(self.class_scores(x), self.positive)

    def towards(self, positive: str) -> Self:
        """The same classifier, with another class as the positive one."""
        order = np.argsort([name == positive for name in self.classes], kind="stable")
        return replace(
            self,
            weights=(*self.weights[:-1], self.weights[-1][order]),
            biases=(*self.biases[:-1], self.biases[-1][order]),
            classes=tuple(self.classes[at] for at in order),
            positive=positive,
            threshold=self.threshold if positive == self.positive else None,
        )

    def flagged(self, scores: Array) -> pl.Series:
        """Null without a threshold."""
        if self.threshold is None:
            return pl.repeat(None, len(scores), dtype=pl.Boolean, eager=True)
        return pl.Series(scores > self.threshold)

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
        names = ("settings", "classes", "regression", "reads", "positive", "threshold")
        facts = {name: getattr(self, name) for name in names}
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
            **facts | {"classes": tuple(facts["classes"])},
        )

    def _affine(self) -> tuple[Array, Array]:
        if not self.is_linear:
            raise UserError("An MLP has no direction. Fit --classifier linear or mass-mean.")
        weight = self.weights[0] * self.scaler.factor.astype(np.float64)
        bias = self.biases[0] - weight @ self.scaler.mean
        if len(bias) == 2:
            weight, bias = np.diff(weight, axis=0), np.diff(bias)
        return (weight[0], bias[0]) if len(bias) == 1 else (weight, bias)

    def _matrix(self, x: Array | Vectors) -> Array:
        if isinstance(x, Vectors):
            _check_same_space(self.reads, x)
            x = x.matrix(self.reads["layer"])
        matrix, dim = np.asarray(x), len(self.scaler.mean)
        if matrix.shape[1:] != (dim,):
            of = f" It was fitted on {self.reads['model']}." if self.reads else ""
            raise UserError(f"This probe takes the shape (n, {dim}), not {matrix.shape}.{of}")
        return matrix


def reads_of(vectors: Vectors) -> dict[str, Any]:
    """Which vectors a probe is fitted on, so that it is never applied to others unawares."""
    need = vectors.need
    return asdict(need.recipe) | {
        "model": need.model.label,
        "feed": need.spacing,
        **{name: getattr(need.model.info, name) for name in ("architecture", "depth", "dim")},
        "feature_set": vectors.feature_set,
        "unit": "word" if need.unit == "target" else need.unit,  # the same vectors, stored apart
        "targets": int(need.kind.of_words and need.unit != "root"),
        "choice": need.corpus.choice,
        "columns": need.corpus.layout.roles if need.corpus.layout else {},
    }


def _check_same_space(fitted_on: dict[str, Any], vectors: Vectors) -> None:
    if not fitted_on:
        raise UserError("This probe does not say what it was fitted on. Give it a matrix.")
    given = reads_of(vectors)
    if any(given[name] != fitted_on[name] for name in _SAME_SPACE):
        raise UserError(
            f"This probe was fitted on {_described(fitted_on)}, and these vectors are of "
            f"{_described(given)}. Its direction means nothing there: fit a probe on them."
        )
    for name in ("unit", "pooling"):
        if given[name] != fitted_on[name]:
            tell(
                f"This probe was fitted on vectors with the {name} {fitted_on[name]}, and these "
                f"have {given[name]}."
            )
            break


def _described(reads: dict[str, Any]) -> str:
    return f"{reads['model']} (revision {reads['revision'][:8]}, site {reads['site']})"


def prediction_scores(class_scores: Array, positive: str | None) -> Array:
    """One score an example: the positive or second class's, or else the predicted one's."""
    is_of_last = positive or class_scores.shape[-1] == 2
    return class_scores[..., -1] if is_of_last else class_scores.max(axis=-1)


def validation_score(logits: Array, y: Array) -> tuple[float, float]:
    """Accuracy, then log likelihood to break ties: the greater pair is the better classifier."""
    likelihood = log_softmax(logits, axis=1)[np.arange(len(y)), y].mean(dtype=np.float64)
    return float(np.mean(logits.argmax(axis=1) == y)), float(likelihood)


def check_usable(train: Data, dev: Data) -> None:
    for name, data in (("training", train), ("validation", dev)):
        if not len(data.y):
            raise UserError(f"There are no {name} examples. Use more data, or raise --limit.")
        if not np.isfinite(data.y).all():
            raise UserError(f"Some {name} targets are NaN or infinite. Fix or remove those rows.")
        if not all(np.isfinite(part).all() for part in in_parts(data.x)):
            raise UserError(
                f"Some {name} vectors hold NaN or infinity. "
                "If they were built in half precision, build them in float32."
            )
