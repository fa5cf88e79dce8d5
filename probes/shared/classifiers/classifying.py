"""A classifier for each layer, with the controls. Every classifying probe goes through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from features import UserError, Vectors
from features.messages import ranges
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from probes.shared.classifiers.activations import Activations, activations_of
from probes.shared.classifiers.controls import PORTIONS
from probes.shared.classifiers.cross_fitting import Classifier, CrossFitting
from probes.shared.classifiers.outcome import Outcome
from probes.shared.contract import Probe
from probes.shared.folds import Fold
from probes.shared.labels.dataset import Dataset, check_labels
from probes.shared.layers import varying_layers


@dataclass(frozen=True, kw_only=True)
class ClassifyingProbe(Probe):
    classifier: Classifier = option(
        "linear", "Logistic regression, SentEval's MLP, or the difference of the class means."
    )
    grid: bool = option(False, "With mlp: also tune its size (50 to 200) and dropout (0 to 0.2).")
    seeds: int = option(1, "Average over this many seeds, from --seed on.", minimum=1)
    folds: int | None = option(None, "Cross-validate in this many folds.", minimum=2)
    control: bool = option(False, "Also fit a control task, and report selectivity.")
    mdl: bool = option(False, "Also report the online codelength and compression.")
    untrained: bool = option(False, "Also probe the same architecture with random weights.")

    has_baseline: ClassVar[bool] = False  # whether a bag of words is fitted too

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grid and self.classifier != "mlp":
            raise UserError("--grid is the MLP's grid. Add --classifier mlp, or leave it out.")

    def seed_values(self, study: Study) -> range:
        return range(study.seed, study.seed + self.seeds)

    def count_fits(self, study: Study, layers: int) -> int:
        own = self.seeds if self.classifier == "mlp" else 1
        controls = self.seeds * (self.control + self.untrained)
        online = self.seeds * (len(PORTIONS) - 1) if self.mdl else 0
        return layers * ((own + controls) * (self.folds or 1) + online)

    def with_untrained(self, study: Study, needs: dict[str, Need]) -> dict[str, Need]:
        """`needs`, and with --untrained each one's twin for every seed."""
        twins = {
            f"{name}/untrained-{seed}": replace(need, model=need.model.untrained(seed))
            for seed in self.seed_values(study)
            for name, need in needs.items()
        }
        return needs | twins if self.untrained else needs

    def check(self, dataset: Dataset) -> list[str]:
        """Refuse a dataset that cannot be fitted and tested; return notices on one that barely can.

        Call it in `needs` too, so that a refusal costs no forward pass.
        """
        if dataset.is_numeric and (self.mdl or self.classifier != "linear"):
            given = "--mdl" if self.mdl else f"--classifier {self.classifier}"
            raise UserError(
                f"{given} needs classes, and {dataset.name} is read as numbers. Leave it out, or "
                "give --label-type class."
            )
        return check_labels(dataset, dataset.folds(self.folds))

    def fit(self, study: Study, dataset: Dataset, features: dict[str, Vectors]) -> Outcome:
        """Fit and test every layer. `features` has the vectors for the dataset's needs."""
        seeds = self.seed_values(study) if self.untrained else ()
        vectors = activations_of(dataset, features)
        untrained = [activations_of(dataset, features, f"/untrained-{seed}") for seed in seeds]
        is_first = vectors.first_of_each_vector(study)
        kept, *untrained = (each.where(is_first) for each in (vectors, *untrained))
        return self.fit_layers(study, kept, untrained)

    def fitting(self, study: Study, dataset: Dataset, folds: Sequence[Fold]) -> CrossFitting:
        return CrossFitting(dataset, folds, study.device, self.classifier, self.grid)

    def fit_layers(
        self, study: Study, vectors: Activations, untrained: Sequence[Activations] = ()
    ) -> Outcome:
        dataset, what = vectors.dataset, vectors.dataset.name
        study.tell(*self.check(dataset))
        folds, seeds, fits = dataset.folds(self.folds), self.seed_values(study), {}
        fitting = self.fitting(study, dataset, folds)
        # The linear fit has no random part, so its seeds would all agree.
        fitted_seeds = seeds if self.classifier == "mlp" else seeds[:1]
        if len(fitted_seeds) < len(seeds):
            study.tell(
                "A linear fit has no random part: --seeds varies only the controls.", detail=True
            )
        if len(folds) > 1:
            study.tell(
                f"Cross-validating in {self.folds} folds, in place of the corpus's splits.",
                detail=True,
            )
        for layer, x in varying_layers(study, f"Fitting {what}", vectors.layers, vectors.matrix):
            fit = fits[layer] = fitting.fit_layer(x, fitted_seeds)
            reads = vectors.reads | {"task": dataset.rows["task"][0], "layer": layer}
            fit.fitted = replace(fit.fitted, reads=reads)
            fit.control = fitting.control(x, seeds) if self.control else None
            fit.code = fitting.codelength(x, seeds) if self.mdl else None
            del x  # before another matrix is read
            if untrained:
                twins = (twin.matrix(layer) for twin in untrained)
                fit.untrained = fitting.scores_on(twins, seeds)
        outcome = fitting.outcome(fits, fitted_seeds, self.has_baseline)
        study.tell(*outcome.notices(what))
        study.tell(*_details(outcome, what), detail=True)
        return outcome


def _details(outcome: Outcome, what: str) -> Iterator[str]:
    if outcome.fold.any() and len(outcome.layers) > 1:
        yield (
            f"With --folds, best_{outcome.score} scores each fold at the layer that its own "
            f"validation data chose. It can differ from the {outcome.score} at best_layer."
        )
    for name, keep in outcome.tested.by_test_corpus().items():
        if layers := [at for at in outcome.layers_of_one_answer(keep) if at != outcome.best_layer]:
            on = f" on {name}" if name else ""
            yield f"{what}{on}: every prediction is one class at layer {ranges(layers)}."
