"""Syntax as geometry: find a map of each layer in which distances follow the dependency tree.

Hewitt and Manning (2019), "A Structural Probe for Finding Syntax in Word Representations".
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
import safetensors.numpy

from features import UserError, Vectors
from features.corpora.splits import SPLITS, take
from features.extraction.requests import Pooling
from features.messages import counted
from features.vectors.reading import Matrix
from probes import Need, Probe, Result, Study, option
from probes.shared.folds import groups_of, tell_made_splits, without_leaks
from probes.shared.layers import varying_layers
from probes.shared.leakage.splitting import split_sentences
from probes.shared.metrics import AT_BEST_LAYER, correlation, gain, proportion
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate
from probes.shared.treebanks import PUNCTUATION, parsed_sentences
from probes.structural import tree_metrics
from probes.structural.report import add_report
from probes.structural.tree_metrics import Tree

SCORES = {
    "uuas": proportion("UUAS", interval="jackknife", paired_at=AT_BEST_LAYER),
    "distance_spearman": correlation("distance Spearman"),
    "root_accuracy": proportion("root accuracy"),
    "depth_spearman": correlation("depth Spearman"),
}
METRICS = {
    **SCORES,
    **{f"baseline_{n}": replace(m, words="baseline", baseline_of=n) for n, m in SCORES.items()},
    "dev_uuas": proportion("UUAS on dev", interval=None),
    "best_uuas_gain": gain("gain in UUAS over the chain", interval="jackknife"),
}


@dataclass(frozen=True)
class _Split:
    trees: list[Tree]
    words: list[slice]  # each sentence's rows of the matrix

    def vectors(self, x: Matrix) -> list[Array]:
        return [x[rows] for rows in self.words]


@dataclass(frozen=True, kw_only=True)
class Structural(Probe):
    """Fit Hewitt and Manning's distance and depth probes to a treebank, layer by layer.

    Example: probe run structural --corpus en_ewt.conllu --layer 4-9 --pooling mean
    """

    rank: int = option(128, "The rank of the linear maps, at most the hidden size.", minimum=1)
    site: Literal["hidden", "ff"] = option("hidden", "Which output of a layer to read.")
    pooling: Pooling | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )

    real_corpus = "a UD treebank (--corpus PATH, or probe data fetch gum)"
    shared_options = ("grouping", "seed", "storage")

    def needs(self, study: Study) -> dict[str, Need]:
        sentences = split_sentences(study, take(_scorable_sentences(study), study.limit))
        _check_splits(sentences)
        words = study.corpus.words.select(
            "sentence_id", "word_id", "head", is_word=~PUNCTUATION
        ).join(
            sentences["sentence_id", "split", "length", "sort_key", "group"],
            on="sentence_id",
            maintain_order="left",
        )
        return {"words": study.need(words, "word", self.site, pooling=self.pooling)}

    def count_fits(self, study: Study, layers: int) -> int:
        return 2 * layers  # distance and depth

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        words, result = _whole_sentences(study, features["words"]), Result(METRICS)
        train, dev, test = (_split(words.rows, name) for name in SPLITS)
        tested = words.rows.filter(split="test").unique("sentence_id", maintain_order=True)
        maps, validation, scores, found = {}, {}, {}, {}
        for layer, x in varying_layers(study, "Fitting trees", words.layers, words.matrix):
            maps[layer] = self._fit(study, x, train, dev)
            validation[layer] = tree_metrics.uuas(dev.trees, _predict(dev, x, maps[layer])[0]).value
            distances, depths = _predict(test, x, maps[layer])
            scores[layer] = _scores(test.trees, distances, depths)
            found[layer], arcs = tree_metrics.found_arcs(test.trees, distances)
            rows = tested.select("sentence_id", layer=layer, arcs=arcs, found_arcs=found[layer])
            result.add_rows("tree_scores", rows)

        for layer, estimates in scores.items():
            result.add_metric("dev_uuas", validation[layer], layer=layer)
            for name, estimate in estimates.items():
                result.add_metric(name, estimate, layer=layer)
        chains = [tree_metrics.chain(tree) for tree in test.trees]
        baseline = _scores(test.trees, [c.distances for c in chains], [c.depths for c in chains])
        for name, estimate in baseline.items():
            result.add_metric(f"baseline_{name}", estimate)
        best = max(validation, key=lambda layer: validation[layer])
        result.add_metric("best_layer", best)
        result.add_metric("best_uuas", scores[best]["uuas"])
        sentences = tested["sentence_id", "sort_key", "group"]
        result.add_item_scores("uuas", sentences, found[best], out_of=arcs, layer=best)
        result.add_file("projections.safetensors", safetensors.numpy.save(maps[best]))
        distances, _ = _predict(test, words.matrix(best), maps[best])
        result.add_metric("best_uuas_gain", tree_metrics.uuas_gain(test.trees, distances))
        add_report(result, SCORES, best)
        return result

    def _fit(self, study: Study, x: Matrix, train: _Split, dev: _Split) -> dict[str, Array]:
        from probes.structural.projection import Sentences, fit_projection

        if (rank := min(self.rank, x.shape[1])) < self.rank:
            study.tell(
                f"The maps have rank {rank}, which is the model's hidden size.",
                detail=True,
            )
        maps = {}
        for name, target in (("distance", "distances"), ("depth", "depths")):
            training, tuning = (
                Sentences(split.vectors(x), [getattr(tree, target) for tree in split.trees])
                for split in (train, dev)
            )
            fitted = fit_projection(training, tuning, rank, study.seed, study.device)
            maps[name] = np.ascontiguousarray(fitted)
        return maps


def _predict(split: _Split, x: Matrix, maps: dict[str, Array]) -> tuple[list[Array], list[Array]]:
    from probes.structural.projection import squared_distances, squared_norms

    return (
        [squared_distances(maps["distance"], vectors) for vectors in split.vectors(x)],
        [squared_norms(maps["depth"], vectors) for vectors in split.vectors(x)],
    )


def _scores(trees: list[Tree], distances: list[Array], depths: list[Array]) -> dict[str, Estimate]:
    return {
        "uuas": tree_metrics.uuas(trees, distances),
        "distance_spearman": tree_metrics.distance_spearman(trees, distances),
        "root_accuracy": tree_metrics.root_accuracy(trees, depths),
        "depth_spearman": tree_metrics.depth_spearman(trees, depths),
    }


def _scorable_sentences(study: Study) -> pl.DataFrame:
    corpus, parsed = study.corpus, parsed_sentences(study)
    counts = corpus.words.filter(~PUNCTUATION)["sentence_id"].value_counts()
    with_an_arc = counts.filter(pl.col("count") >= 2)
    sentences = parsed.join(with_an_arc, on="sentence_id", how="semi", maintain_order="left")
    if short := parsed.height - sentences.height:
        study.tell(
            f"{counted(short, 'sentence')} left out: under two words beside punctuation.",
            detail=True,
        )
    sentences, leaks = without_leaks(sentences)
    tell_made_splits(study, corpus)
    study.tell(*leaks)
    return sentences


def _whole_sentences(study: Study, words: Vectors) -> Vectors:
    whole = words.where(pl.len().over("sentence_id") == pl.col("length"))
    if lost := words.rows["sentence_id"].n_unique() - whole.rows["sentence_id"].n_unique():
        study.tell(f"{counted(lost, 'sentence')} left out: a word has no vector.")
    _check_splits(whole.rows.unique("sentence_id"))
    return whole


def _check_splits(sentences: pl.DataFrame) -> None:
    train, dev, test = ((sentences["split"] == name).sum() for name in SPLITS)
    if not (train and dev and test):
        raise UserError(
            f"There are too few trees to split: {train} would train, {dev} tune and {test} test. "
            "Use a larger treebank or --limit."
        )


def _split(words: pl.DataFrame, name: str) -> _Split:
    sentences = (
        words.with_row_index()
        .with_columns(key=groups_of(words))
        .filter(split=name)
        .group_by("sentence_id", maintain_order=True)
        .agg("head", "is_word", pl.col("key", "index").first())
        .rows()
    )
    return _Split(
        [Tree(np.array(heads), np.array(marks), key) for _, heads, marks, key, _ in sentences],
        [slice(start, start + len(heads)) for _, heads, _, _, start in sentences],
    )
