"""A classifier for each layer, with the controls. Every classifying probe goes through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from features.errors import UserError
from features.messages import counted, progress
from features.options import option
from features.store.needs import Need
from features.store.vectors import Matrix, Vectors
from features.study import Study
from probes.fitting.controls import control_labels, online_codelength, shuffled_labels
from probes.fitting.fitted import Array, Data, Fitted, Scaler, merit
from probes.fitting.linear import fit_linear
from probes.framework.folds import Fold, groups_of, make_folds
from probes.framework.probe import Probe
from probes.framework.scoring import Classification, LayerFit

Fit = Callable[[Data, Data], Fitted]


@dataclass(frozen=True, kw_only=True)
class ClassifyingProbe(Probe):
    classifier: Literal["linear", "mlp"] = option(
        "linear", "Logistic regression, or SentEval's MLP; either is tuned on validation data."
    )
    grid: bool = option(False, "With mlp: also search 50, 100, 200 units by dropout 0, 0.1, 0.2.")
    seeds: int = option(1, "Average over this many seeds, from --seed on.", minimum=1)
    folds: int | None = option(None, "Cross-validate in this many folds.", minimum=2)
    control: bool = option(False, "Also fit a control task, and report selectivity.")
    mdl: bool = option(False, "Also report the online codelength and compression.")
    untrained: bool = option(False, "Also probe the same architecture with random weights.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grid and self.classifier != "mlp":
            raise UserError("--grid is the MLP's grid. Add --classifier mlp, or leave it out.")

    def seed_values(self, study: Study) -> range:
        return range(study.seed, study.seed + self.seeds)

    def with_untrained(self, study: Study, needs: dict[str, Need]) -> dict[str, Need]:
        """`needs`, and with --untrained each one's twin for every seed."""
        twins = {
            f"{name}/untrained-{seed}": replace(need, model=need.model.untrained(seed))
            for seed in self.seed_values(study)
            for name, need in needs.items()
        }
        return needs | twins if self.untrained else needs

    def labelled(self, study: Study, features: dict[str, Vectors], *names: str) -> "Labelled":
        """The named vectors one below the other, with the twins that `with_untrained` added."""
        seeds = self.seed_values(study) if self.untrained else ()
        twins = [[features[f"{name}/untrained-{seed}"] for name in names] for seed in seeds]
        parts = [features[name] for name in names]
        rows = pl.concat([part.rows for part in parts], how="diagonal_relaxed")
        return Labelled(rows, parts[0].layers, _stacked(parts), [_stacked(twin) for twin in twins])

    def classify(self, study: Study, data: "Labelled", what: str) -> Classification:
        """Fit and test every layer. `what` names the task in messages."""
        rows, folds = data.rows, make_folds(data.rows, self.folds)
        study.tell(*check_classes(rows, folds, what))
        classes = tuple(sorted(rows["label"].unique()))
        y = rows["label"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64)
        task = _Task(self, study, rows, y, classes, folds)
        fits = {}
        with progress(f"Fitting {what}", len(data.layers), "layers") as advance:
            for layer in data.layers:
                x = data.matrix(layer)
                if is_constant(x):
                    study.tell(
                        f"Layer {layer} is skipped: it has the same vector for every example."
                    )
                else:
                    fits[layer] = task.fit_layer(
                        x, [partial(twin, layer) for twin in data.untrained]
                    )
                advance(1)
        if not fits:
            raise UserError(f"{what}: no layer is left to probe. Choose another --layer or unit.")
        tested = np.any([fold.test for fold in folds], axis=0)
        return Classification(rows.filter(tested), y[tested], classes, list(task.seeds), fits)


@dataclass(frozen=True)
class Labelled:
    """Rows with `label`, `split`, `example_id` and `sort_key`, and their vectors by layer.

    A `word_type` column makes the control task Hewitt and Liang's; a `group` column is kept
    within one fold and resampled whole.
    """

    rows: pl.DataFrame
    layers: Sequence[int | None]
    matrix: Callable[[int | None], Matrix]
    untrained: Sequence[Callable[[int | None], Matrix]] = field(default_factory=list)


def is_constant(x: Matrix) -> bool:
    """Whether all rows are the same, apart from rounding."""
    return not Scaler.fit(x[:20]).factor.any() and not Scaler.fit(x).factor.any()


def check_classes(rows: pl.DataFrame, folds: Sequence[Fold], what: str) -> list[str]:
    """Refuse labels that cannot be learned and tested; return notices on those that barely can."""
    counts = rows["label"].value_counts().sort("count", "label", descending=[True, False])
    sizes = ", ".join(f"{label}: {count}" for label, count in counts.head(6).rows())
    if counts.height < 2:
        raise UserError(
            f"{what} needs two classes, and has {sizes or 'no example'}. Use other data."
        )
    for fold in folds:
        trained = rows["label"].filter(fold.train).value_counts()["count"]
        if (trained >= 2).sum() < 2 or not fold.dev.any() or not fold.test.any():
            raise UserError(
                f"{what} has too few examples to split ({sizes}): {fold.train.sum()} would train, "
                f"{fold.dev.sum()} tune and {fold.test.sum()} test, and training needs two classes "
                "of two or more. Use more data, a larger --limit, or --folds."
            )
    unseen = pl.concat(
        rows.filter(
            fold.test & ~rows["label"].is_in(rows["label"].filter(fold.train).implode()).to_numpy()
        )
        for fold in folds
    )
    if unseen.is_empty():
        return []
    labels = unseen["label"].unique(maintain_order=True)
    return [
        f"{what}: {counted(labels.len(), 'label')} of the test split never in training "
        f"({', '.join(labels[:5])}{', …' * (labels.len() > 5)}; first in sentence "
        f"{unseen['sentence_id'][0]}). Their {counted(unseen.height, 'example')} count as errors."
    ]


def _stacked(parts: Sequence[Vectors]) -> Callable[[int | None], Matrix]:
    if len(parts) == 1:
        return parts[0].matrix
    return lambda layer: np.concatenate([part.matrix(layer) for part in parts])


@dataclass(frozen=True)
class _Task:
    options: ClassifyingProbe
    study: Study
    rows: pl.DataFrame
    y: Array
    classes: tuple[str, ...]
    folds: list[Fold]

    @property
    def seeds(self) -> range:
        return self.options.seed_values(self.study)

    def fit_layer(self, x: Matrix, untrained: Sequence[Callable[[], Matrix]]) -> LayerFit:
        # The linear fit has no random part, so its seeds would all agree.
        seeds = self.seeds if self.options.classifier == "mlp" else self.seeds[:1]
        runs = [self._cross_fit(x, self.y, seed) for seed in seeds]
        predicted, validation, fitted = zip(*runs, strict=True)
        result = LayerFit(
            np.array(predicted),
            np.mean(validation, axis=0),
            replace(fitted[0], classes=self.classes),
        )
        if untrained:
            twins = zip(untrained, self.seeds, strict=True)
            result.untrained = np.mean(
                [self._hits(twin(), self.y, seed) for twin, seed in twins], 0
            )
        if self.options.control:
            hits = [self._hits(x, self._control_labels(seed), seed) for seed in self.seeds]
            result.control = np.mean(hits, axis=0)
        if self.options.mdl:
            train = self.folds[0].train
            sent, groups = Data(x[train], self.y[train]), groups_of(self.rows)[train]
            count = len(self.classes)
            bits = [online_codelength(self._fit(s), sent, count, s, groups) for s in self.seeds]
            result.code = (float(np.mean(bits)), int(train.sum()))
        return result

    def _fit(self, seed: int) -> Fit:
        count, device = len(self.classes), self.study.device
        if self.options.classifier == "linear":
            return partial(fit_linear, classes=count, device=device)
        from probes.fitting.mlp import fit_mlp

        return partial(
            fit_mlp, classes=count, seed=seed, wide_grid=self.options.grid, device=device
        )

    def _cross_fit(self, x: Matrix, y: Array, seed: int) -> tuple[Array, Array, Fitted]:
        """Test predictions; accuracy and log likelihood on dev; the first fold's fit."""
        data, predicted = Data(x, y), np.full(len(y), -1)
        validation, fits = [], []
        for fold in self.folds:
            dev = data.take(fold.dev)
            fits.append(fitted := self._fit(seed)(data.take(fold.train), dev))
            predicted[fold.test] = fitted.predict(x[fold.test])
            validation.append(merit(fitted.log_probabilities(dev.x), dev.y))
        return predicted[predicted >= 0], np.mean(validation, axis=0), fits[0]

    def _hits(self, x: Matrix, y: Array, seed: int) -> Array:
        tested = np.any([fold.test for fold in self.folds], axis=0)
        hits: Array = self._cross_fit(x, y, seed)[0] == y[tested]
        return hits

    def _control_labels(self, seed: int) -> Array:
        if "word_type" not in self.rows:
            return shuffled_labels(self.y, seed)
        return control_labels(self.rows["word_type"].to_list(), self.y, self.folds[0].train, seed)
