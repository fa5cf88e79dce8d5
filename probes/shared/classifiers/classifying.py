"""A classifier for each layer, with the controls. Every classifying probe goes through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from features.errors import UserError
from features.messages import counted, ranges
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.shared.classifiers.cross_fitting import CrossFitting, Kind, Learner
from probes.shared.classifiers.labelled import Labelled, gathered
from probes.shared.classifiers.linear import fit_linear, fit_ridge
from probes.shared.classifiers.mass_mean import fit_mass_mean
from probes.shared.classifiers.outcome import Classification, Outcome, Regression
from probes.shared.contract import Probe
from probes.shared.folds import Fold, make_folds
from probes.shared.layers import varying_layers


@dataclass(frozen=True, kw_only=True)
class ClassifyingProbe(Probe):
    classifier: Literal["linear", "mlp", "mass-mean"] = option(
        "linear", "Logistic regression, SentEval's MLP, or the difference of the class means."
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

    def labelled(self, study: Study, features: dict[str, Vectors], *names: str) -> Labelled:
        """The named vectors one below the other, with the twins that `with_untrained` added."""
        seeds = self.seed_values(study) if self.untrained else ()
        twins = [[features[f"{name}/untrained-{seed}"] for name in names] for seed in seeds]
        return gathered([features[name] for name in names], twins)

    def classify(self, study: Study, data: Labelled, what: str) -> Classification:
        """Fit and test every layer. `what` names the task in messages."""
        rows, folds = data.rows, make_folds(data.rows, self.folds)
        study.tell(*check_classes(rows, folds, what))
        classes = tuple(sorted(rows["label"].unique()))
        y = rows["label"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64)
        fitting = CrossFitting(Classification, self._learner(study), rows, y, classes, folds)
        return self._fit_layers(study, fitting, data, what)

    def regress(self, study: Study, data: Labelled, what: str) -> Regression:
        """Like `classify`, with ridge regression, for labels that are numbers."""
        rows, folds = data.rows, make_folds(data.rows, self.folds)
        self.check_numbers(rows, what)
        y = rows["label"].cast(pl.Float64).to_numpy()
        fitting = CrossFitting(Regression, lambda classes, seed: fit_ridge, rows, y, (), folds)
        return self._fit_layers(study, fitting, data, what)

    def check_numbers(self, rows: pl.DataFrame, what: str) -> None:
        """Refuse a regression that cannot be fitted and tested."""
        if self.mdl or self.classifier != "linear":
            given = "--mdl" if self.mdl else f"--classifier {self.classifier}"
            raise UserError(
                f"{given} needs classes, and {what} is read as numbers. Leave it out, or give "
                "--label-type class."
            )
        check_values(rows, make_folds(rows, self.folds), what)

    def _learner(self, study: Study) -> Learner:
        if self.classifier == "linear":
            return lambda classes, seed: partial(fit_linear, classes=classes, device=study.device)
        if self.classifier == "mass-mean":
            return lambda classes, seed: partial(fit_mass_mean, classes=classes)
        from probes.shared.classifiers.mlp import fit_mlp

        return lambda classes, seed: partial(
            fit_mlp, classes=classes, seed=seed, wide_grid=self.grid, device=study.device
        )

    def _fit_layers(
        self, study: Study, fitting: CrossFitting[Kind], data: Labelled, what: str
    ) -> Kind:
        fits, seeds = {}, self.seed_values(study)
        # The linear fit has no random part, so its seeds would all agree.
        fitted_seeds = seeds if self.classifier == "mlp" else seeds[:1]
        if len(fitted_seeds) < len(seeds):
            study.tell(
                "A linear fit has no random part: --seeds varies only the controls.", detail=True
            )
        if self.folds:
            study.tell(
                f"Cross-validating in {self.folds} folds, in place of the corpus's splits.",
                detail=True,
            )
        task = data.rows["task"][0] if "task" in data.rows else what
        for layer, x in varying_layers(study, f"Fitting {what}", data.layers, data.matrix):
            fit = fits[layer] = fitting.fit_layer(x, fitted_seeds)
            reads = data.reads | {"task": task, "layer": layer}
            fit.fitted = replace(fit.fitted, reads=reads)
            fit.control = fitting.control(x, seeds) if self.control else None
            fit.code = fitting.codelength(x, seeds) if self.mdl else None
            if data.untrained:
                twins = (twin(layer) for twin in data.untrained)
                fit.untrained = fitting.on_other_vectors(twins, seeds)
        outcome = fitting.outcome(fits, fitted_seeds)
        study.tell(*outcome.notices(what))
        study.tell(*_details(outcome, what), detail=True)
        return outcome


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
                f"{what} has too few examples to split ({sizes}): {_sizes(fold)}, and training "
                "needs two classes of two or more. Use more data, a larger --limit, or --folds."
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
    named = ", ".join(labels[:5]) + (", …" if labels.len() > 5 else "")
    if unseen.height == sum(fold.test.sum() for fold in folds):
        trained = rows["label"].filter(folds[0].train).unique(maintain_order=True)
        raise UserError(
            f"{what}: no tested label ({named}) is among those of training "
            f"({', '.join(trained[:5])}). Spell them alike, or split the data another way."
        )
    return [
        f"{what}: {counted(labels.len(), 'label')} of the test split never in training "
        f"({named}; first in sentence {unseen['sentence_id'][0]}). That makes "
        f"{counted(unseen.height, 'error')}, and lowers macro F1 for each such label."
    ]


def check_values(rows: pl.DataFrame, folds: Sequence[Fold], what: str) -> None:
    """Likewise for labels that are numbers."""
    for fold in folds:
        values = rows["label"].cast(pl.Float64).filter(fold.train).n_unique()
        if values < 2 or not fold.dev.any() or not fold.test.any():
            raise UserError(
                f"{what} has too few examples to split: {_sizes(fold)}, and training needs two "
                "different values. Use more data, a larger --limit, or --folds."
            )


def _details(outcome: Outcome, what: str) -> Iterator[str]:
    if outcome.fold.any() and len(outcome.layers) > 1:
        yield (
            f"With --folds, best_{outcome.score} scores each fold at the layer that its own "
            f"validation data chose. It can differ from the {outcome.score} at best_layer."
        )
    for name, part in outcome.parts.items():
        if layers := [each for each in part.layers_of_one_answer() if each != part.best_layer]:
            on = f" on {name}" if name else ""
            yield f"{what}{on}: every prediction is one class at layer {ranges(layers)}."


def _sizes(fold: Fold) -> str:
    return f"{fold.train.sum()} would train, {fold.dev.sum()} tune and {fold.test.sum()} test"
