"""Tensor product decomposition: which role scheme best explains each layer's sentence vector?

Jawahar et al. (2019), section 6, after McCoy et al. (2019). A sentence is a set of fillers (the
model's own token embeddings), each bound to a role, such as its position or its path in a tree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.splits import SPLITS, take
from features.messages import counted, progress, readable_time, tell
from probes import Need, Probe, Result, Study, option
from probes.shared.contract import TABLES
from probes.shared.folds import Fold, groups_of, make_folds, tell_made_splits, without_leaks
from probes.shared.layers import varying_layers
from probes.shared.leakage.splitting import split_sentences
from probes.shared.metrics import Metric, gain, mean, proportion
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, ratio_interval
from probes.tpdn.cost import MAX_RIDGE_SENTENCES, fit_seconds
from probes.tpdn.report import add_role_schemes
from probes.tpdn.ridge import TensorRidge
from probes.tpdn.roles import SCHEMES, Bindings, assign_roles

METRICS = {
    "r2": Metric(
        "R²", "%", (None, 1), "jackknife", chance=0, paired_at="Each run at its last layer."
    ),
    "r2_sd": Metric("standard deviation of R²", "points", (0, None)),
    "lead": gain("lead over the next scheme", range=(None, None), interval="jackknife"),
    "mse": mean("MSE", range=(0, None)),
    "baseline_mse": mean("baseline", range=(0, None), baseline_of="mse"),
    "unseen_roles": proportion("unseen roles"),
}
Errors = dict[tuple[int, str], Array]  # by layer and scheme: (seeds, test sentences)


@dataclass(frozen=True, kw_only=True)
class Tpdn(Probe):
    """Approximate each layer's [CLS] vector by a sum of fillers bound to roles, scheme by scheme.

    Example: probe run tpdn --corpus snli --layer 6 --scheme tree,random-tree --seeds 5
    """

    fit: Literal["network", "ridge"] = option(
        "network", "The paper's network, or kernel ridge regression, which is faster."
    )
    scheme: tuple[str, ...] = option((), f"Some of {', '.join(SCHEMES)}. Default: all.")
    seeds: int | None = option(
        None,
        "Average over this many networks, from --seed on. Default: 3; the paper has 5.",
        minimum=1,
    )

    real_corpus = "SNLI's premises (probe data fetch snli) or bracketed trees"
    shared_options = (*TABLES, "split_column", "grouping", "seed", "storage", "drop_outliers")

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [name for name in self.scheme if name not in SCHEMES]:
            raise UserError(f"--scheme takes some of {', '.join(SCHEMES)}; got {unknown[0]!r}.")
        if self.fit == "ridge" and self._seeds > 1:
            raise UserError("Ridge regression is deterministic. Leave out --seeds.")

    @property
    def _seeds(self) -> int:
        """Two networks can differ as much as two schemes do, and one seed would not show that."""
        return self.seeds or (1 if self.fit == "ridge" else 3)

    def needs(self, study: Study) -> dict[str, Need]:
        schemes, sentences = self._schemes(study), study.corpus.select_sentences()
        if "tree" in schemes and (treeless := sentences["tree"].null_count()):
            study.tell(f"{counted(treeless, 'sentence')} left out of every scheme: no tree.")
            sentences = sentences.drop_nulls("tree")
        sentences, notices = without_leaks(sentences)
        sentences = split_sentences(study, take(sentences, study.limit))
        study.tell(*notices)
        tell_made_splits(study, study.corpus)
        self._fold(sentences)
        targets = study.need(sentences, study.sentence_unit())
        seconds = fit_seconds(
            self.fit,
            schemes=schemes,
            layers=sum(layer != 0 or targets.unit != "cls" for layer in targets.layers),
            seeds=self._seeds,
            train=sentences.filter(split="train").height,
            held_out=sentences.filter(pl.col("split") != "train").height,
            filler_dim=study.model.info.input_dim,
            dim=study.model.info.dim,
        )
        slow = self.fit == "network" and seconds > 120
        advice = " For less, use --layer, --scheme or --fit ridge." if slow else ""
        cost = (
            f"Fitting by {self.fit} takes roughly {readable_time(max(seconds, 1))} on one CPU "
            f"core, once the vectors are built.{advice}"
        )
        study.tell(cost, detail=True)
        if seconds > 30:
            tell(cost, level="status")
        fillers = study.need(sentences.select("sentence_id"), "subword", "input")
        return {"targets": targets, "fillers": fillers}

    def count_fits(self, study: Study, layers: int) -> int:
        return len(self._schemes(study)) * layers * self._seeds

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        vectors, fillers = features["targets"], features["fillers"]
        vectors = vectors.where(pl.col("sentence_id").is_in(fillers.rows["sentence_id"].implode()))
        sentences, result = vectors.rows, Result(METRICS)
        fold = self._fold(sentences)
        targets = dict(varying_layers(study, "Reading", vectors.layers, vectors.matrix))
        schemes = _bindings(self._schemes(study), sentences, fillers)
        tested = sentences.filter(fold.test)
        for scheme, bindings in schemes.items():
            unseen = bindings.unseen(fold.train, fold.test)
            owners = bindings.sentences[fold.test[bindings.sentences]]
            result.add_mean("unseen_roles", unseen, owners, scheme=scheme)

        with progress(
            f"Fitting by {self.fit}", len(schemes) * len(targets) * self._seeds, "fits"
        ) as advance:
            if self.fit == "ridge":
                errors = _ridge_errors(schemes, targets, fold, advance)
            else:
                errors = self._network_errors(study, result, schemes, targets, fold, advance)
        for layer, y in targets.items():
            of_mean = _squared_error(y[fold.train].mean(axis=0), y[fold.test])
            by_scheme = {scheme: errors[layer, scheme] for scheme in schemes}
            self._add_layer(result, layer, tested, by_scheme, of_mean)
            if layer == max(targets):  # no validation chooses a layer to compare runs at
                _add_item_scores(result, layer, tested, by_scheme, of_mean)
        study.used["seeds"] = self._seeds
        result.add_fact("fit", self.fit)
        add_role_schemes(result, self.fit, self._seeds)
        return result

    def _schemes(self, study: Study) -> list[str]:
        schemes = [name for name in SCHEMES if name in (self.scheme or SCHEMES)]
        if "tree" in schemes and study.corpus.sentences["tree"].is_null().all():
            reason = f"The corpus {study.corpus.name} has no bracketed trees"
            if self.scheme:
                raise UserError(f"{reason} for --scheme tree. Use {self.real_corpus}.")
            study.tell(f"{reason}, so the scheme tree is left out.", detail=True)
            schemes.remove("tree")
        return schemes

    def _fold(self, sentences: pl.DataFrame) -> Fold:
        train, dev, test = (sentences.filter(split=split).height for split in SPLITS)
        if train < 2 or not dev or not test:
            raise UserError(
                f"Too few sentences to fit on: {train} train, {dev} dev and {test} test, where at "
                "least 2, 1 and 1 are needed. Raise --limit, or use a larger corpus."
            )
        if self.fit == "ridge" and train > MAX_RIDGE_SENTENCES:
            raise UserError(
                f"Ridge takes up to {MAX_RIDGE_SENTENCES:,} training sentences, since its memory "
                f"grows with their square; got {train:,}. Use --limit, or --fit network."
            )
        return make_folds(sentences, None)[0]

    def _network_errors(
        self,
        study: Study,
        result: Result,
        schemes: dict[str, Bindings],
        targets: dict[int, Array],
        fold: Fold,
        advance: Callable[[float], None],
    ) -> Errors:
        from probes.tpdn.network import fit_network

        errors, masks = {}, (fold.train, fold.dev, fold.test)
        for (layer, y), (scheme, bindings) in product(targets.items(), schemes.items()):
            fits = []
            for seed in range(study.seed, study.seed + self._seeds):
                fits.append(fit := fit_network(bindings, y, masks, seed, study.device))
                advance(1)
                if not fit.converged:
                    study.tell(
                        f"The {scheme} network of layer {layer} (seed {seed}) was still improving "
                        f"at the cap of {fit.epochs} epochs: its error is too high."
                    )
            epochs = float(np.mean([fit.epochs for fit in fits]))
            result.add_metric("epochs", epochs, layer=layer, scheme=scheme, n=self._seeds)
            errors[layer, scheme] = np.array(
                [_squared_error(fit.predictions, y[fold.test]) for fit in fits]
            )
        return errors

    def _add_layer(
        self,
        result: Result,
        layer: int,
        tested: pl.DataFrame,
        errors: dict[str, Array],
        of_mean: Array,
    ) -> None:
        """`errors` are (seeds, test sentences); `of_mean` are those of predicting the mean."""
        groups = groups_of(tested)
        averaged = {scheme: by_seed.mean(axis=0) for scheme, by_seed in errors.items()}
        result.add_mean("baseline_mse", of_mean, groups, layer=layer)
        for scheme, error in averaged.items():
            mse = _ratio(errors[scheme], np.ones(len(error)), groups).within((0, None))
            r2 = _ratio(of_mean - errors[scheme], of_mean, groups).within((None, 1))
            result.add_metric("mse", mse, layer=layer, scheme=scheme)
            result.add_metric("r2", r2, layer=layer, scheme=scheme)
            if self._seeds > 1:
                spread = errors[scheme].mean(axis=1).std(ddof=1) / of_mean.mean()
                result.add_metric("r2_sd", spread, layer=layer, scheme=scheme, n=self._seeds)
            rows = tested.select(
                fit=pl.lit(self.fit),
                layer=pl.lit(layer),
                scheme=pl.lit(scheme),
                sentence_id="sentence_id",
                squared_error=error,
                baseline_error=of_mean,
            )
            result.add_rows("tpdn_errors", rows)
        if len(averaged) > 1:
            best, second, *_ = sorted(averaged, key=lambda scheme: averaged[scheme].mean())
            lead = _ratio(errors[second] - errors[best], of_mean, groups)
            result.add_metric("lead", lead, layer=layer, scheme=best)


def _ratio(by_seed: Array, whole: Array, groups: Array) -> Estimate:
    """Of the sums over the sentences, averaged over the seeds."""
    ratio = ratio_interval(by_seed.mean(axis=0), whole, groups, is_proportion=False)
    return ratio.with_seeds(by_seed.sum(axis=1) / whole.sum())


def _add_item_scores(
    result: Result, layer: int, tested: pl.DataFrame, errors: dict[str, Array], of_mean: Array
) -> None:
    for scheme, by_seed in errors.items():
        items = tested.select("sentence_id", "sort_key", "group", task=pl.lit(scheme))
        for number, error in enumerate(by_seed):
            own = items.with_columns(seed=number if len(by_seed) > 1 else None)
            result.add_item_scores("r2", own, of_mean - error, out_of=of_mean, layer=layer)


def _bindings(schemes: list[str], sentences: pl.DataFrame, fillers: Vectors) -> dict[str, Bindings]:
    tokens = (
        sentences.select("sentence_id")
        .with_row_index()
        .join(fillers.rows, on="sentence_id", maintain_order="left_right")
    )
    distinct = fillers.where(pl.col("token_id").is_first_distinct())
    rows = tokens["token_id"].replace_strict(distinct.rows["token_id"], range(distinct.rows.height))
    shared = distinct.matrix(), tokens["index"].to_numpy().astype(np.int64), rows.to_numpy()
    return {name: Bindings(*shared, assign_roles(name, tokens, sentences)) for name in schemes}


def _ridge_errors(
    schemes: dict[str, Bindings],
    targets: dict[int, Array],
    fold: Fold,
    advance: Callable[[float], None],
) -> Errors:
    errors = {}
    for scheme, bindings in schemes.items():
        ridge = TensorRidge(bindings, fold.train, fold.dev, fold.test)
        for layer, y in targets.items():
            errors[layer, scheme] = _squared_error(ridge.predict(y), y[fold.test])[None]
            advance(1)
    return errors


def _squared_error(predicted: Array, actual: Array) -> Array:
    """Each sentence's, averaged over the dimensions."""
    return np.asarray(np.square(predicted - actual).mean(axis=1, dtype=np.float64))
