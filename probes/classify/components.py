"""Probes that read one head, or a few neurons (sparse probes: Gurnee et al. 2023).

The choice is part of the fit, so each fold and each control makes its own. The probe that comes
out takes the site's whole vector, and gives no weight to the rest of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from features import UserError
from features.extraction.requests import ModelInfo
from features.vectors.reading import Matrix
from probes.shared.classifiers.cross_fitting import CrossFitting, Learner, dev_score
from probes.shared.classifiers.fitted import Data, Fitted
from probes.shared.classifiers.outcome import LayerFit
from probes.shared.statistics.arrays import Array, Scaler

RANDOM_DRAWS = 5


@dataclass(frozen=True)
class Choice:
    """What there is to choose from in a layer."""

    count: int  # of heads or neurons
    width: int  # of them all. A span or an arc has two such vectors, side by side.
    sizes: Sequence[int] = ()  # how many neurons to keep, in rising order; none for heads

    def columns(self, x: Matrix, components: Sequence[int] | Array) -> Array:
        every = np.arange(x.shape[1]).reshape(-1, self.count, self.width // self.count)
        return every[:, components].ravel()


def choice_of(site: str, top: Sequence[str], info: ModelInfo) -> Choice | None:
    """None if the probe reads the site's whole vector."""
    if top and site != "neuron":
        raise UserError("--top chooses among neurons. Add --site neuron.")
    if site == "head":
        return Choice(info.heads, info.heads * info.head_dim)
    count = info.neurons
    for size in top:
        if not (size.isdecimal() and 0 < int(size) <= count):
            raise UserError(f"--top takes numbers from 1 to {count}, such as 1,4,16; got {size!r}.")
    return Choice(count, count, sorted(set(map(int, top)))) if top else None


@dataclass(frozen=True)
class Chosen(Fitted):
    components: Sequence[int] = ()  # those that it reads, from 0, the best first
    variants: dict[int, Fitted] = field(default_factory=dict)  # by head, or by how many neurons


@dataclass(kw_only=True)
class ComponentFit(LayerFit):
    variants: dict[int, LayerFit]  # by head, or by how many neurons
    random: dict[int, LayerFit]  # by how many neurons, with the draws in place of seeds


@dataclass(frozen=True, kw_only=True)
class ComponentFitting(CrossFitting):
    choice: Choice

    def fit_layer(self, x: Matrix, seeds: Sequence[int]) -> ComponentFit:
        y, classes = self.dataset.y, len(self.dataset.classes)
        fits = [self.fit_folds(self._chooser(classes, seed), x, y) for seed in seeds]
        variants = {
            key: self._tested_briefly(x, [[fit.variants[key] for fit in own] for own in fits])
            for key in fits[0][0].variants
        }
        draws = range(seeds[0], seeds[0] + RANDOM_DRAWS)
        random = {
            size: self._tested_briefly(x, [self._fit_at_random(x, size, seed) for seed in draws])
            for size in self.choice.sizes
        }
        return ComponentFit(**vars(self.test(x, fits)), variants=variants, random=random)

    def learner(self, classes: int, seed: int) -> Learner:
        return self._chooser(classes, seed)

    def _chooser(self, classes: int, seed: int) -> Callable[[Data, Data], Chosen]:
        choose = self._top_neurons if self.choice.sizes else self._best_head
        return partial(choose, partial(self._fit_on, super().learner(classes, seed)))

    def _tested_briefly(self, x: Matrix, fits: Sequence[Sequence[Fitted]]) -> LayerFit:
        """Every class's score for every head would fill the memory."""
        return replace(self.test(x, fits), class_scores=None)

    def _fit_at_random(self, x: Matrix, size: int, seed: int) -> list[Fitted]:
        drawn = np.random.default_rng(seed).permutation(self.choice.count)[:size].tolist()
        learner = super().learner(len(self.dataset.classes), seed)
        return self.fit_folds(partial(self._fit_on, learner, drawn), x, self.dataset.y)

    def _best_head(self, fit_on: Callable[..., Fitted], train: Data, dev: Data) -> Chosen:
        heads = {head + 1: fit_on([head], train, dev) for head in range(self.choice.count)}
        best = max(heads, key=lambda head: dev_score(heads[head], dev))
        return Chosen(**vars(heads[best]), components=[best - 1], variants=heads)

    def _top_neurons(self, fit_on: Callable[..., Fitted], train: Data, dev: Data) -> Chosen:
        """A raw difference can favour a neuron that is only loud, so dev may prefer the other."""
        raw, sizes, candidates = _differences(train, self.dataset.is_numeric), self.choice.sizes, []
        for differences in (raw, raw * Scaler.fit(train.x).factor):
            by_neuron = differences.reshape(-1, self.choice.count).max(axis=0)
            top = np.argsort(-by_neuron, kind="stable")[: sizes[-1]].tolist()
            fits = {size: fit_on(top[:size], train, dev) for size in sizes}
            candidates.append(Chosen(**vars(fits[sizes[-1]]), components=top, variants=fits))

        def over_all_sizes(each: Chosen) -> tuple[float, ...]:
            return tuple(np.mean([dev_score(fit, dev) for fit in each.variants.values()], axis=0))

        return max(candidates, key=over_all_sizes)

    def _fit_on(self, learner: Learner, components: list[int], train: Data, dev: Data) -> Fitted:
        columns = self.choice.columns(train.x, components)
        fitted = learner(*(Data(each.x[:, columns], each.y) for each in (train, dev)))

        def widened(values: Array) -> Array:
            whole = np.zeros((*values.shape[:-1], train.x.shape[1]), values.dtype)
            whole[..., columns] = values
            return whole

        scaler = Scaler(widened(fitted.scaler.mean), widened(fitted.scaler.factor))
        first, *rest = fitted.weights
        return replace(fitted, scaler=scaler, weights=(widened(first), *rest))


def _differences(train: Data, is_numeric: bool) -> Array:
    """For each column, how far apart the classes' means lie; for numbers, its covariance."""
    if is_numeric:
        return np.asarray(np.abs((train.y - train.y.mean()).astype(np.float32) @ train.x))
    classes, counts = np.unique(train.y, return_counts=True)
    means = np.array([train.x[train.y == each].mean(axis=0, dtype=np.float64) for each in classes])
    shares = counts / counts.sum()
    return np.asarray(np.sqrt(shares @ np.square(means - shares @ means)))
