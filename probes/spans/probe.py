"""Phrase clustering: how well do clusters of span vectors match the spans' types, by layer?

Jawahar et al. (2019), section 3. A span is [first; last; product; difference] of the vectors of
its first and last subword.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from features import Corpus, UserError, Vectors
from features.corpora.iob import OUTSIDE
from features.corpora.splits import stable_hash
from features.messages import counted, progress
from features.settings import parse_layers
from probes import Need, Probe, Result, Study, option
from probes.shared.contract import TABLES
from probes.shared.layers import varying_layers
from probes.shared.leakage.unlabelled import numbered, sentence_groups
from probes.shared.metrics import Metric
from probes.shared.outliers import screen_outliers
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.tsne import tsne
from probes.spans.clustering import k_means, nmi_estimates, nmi_terms, shuffled_nmi, span_vectors
from probes.spans.report import add_finding, add_nmi_report, tsne_panels

METRICS = {
    "nmi": Metric(
        "NMI",
        range=(0, 1),
        interval="jackknife",
        paired_at="Each run at its best layer on these spans, with its clusters taken as given.",
    ),
    "debiased_nmi": Metric("debiased NMI", range=(None, 1), interval="jackknife", chance=0),
    "raw_nmi": Metric("NMI with outliers", range=(0, 1), interval="jackknife"),
    "nmi_sd": Metric("standard deviation of NMI", range=(0, None)),
    "shuffled_nmi": Metric("shuffled labels", range=(0, 1), baseline_of="nmi"),
}
PAPER_SPANS = 3500
UNLABELLED_SHARE = 500 / PAPER_SPANS
RANDOM = "_random"  # the ending of the task that holds a span task's random spans


@dataclass(frozen=True, kw_only=True)
class Spans(Probe):
    """Cluster 3,000 phrases and 500 unlabelled spans, and score the clusters against their types.

    Example: probe run spans --corpus train.txt --unlabelled random --tsne 0,6,12
    """

    task: str | None = option(
        None, "chunks, constituents, or an IOB column such as ner. Default: the first available."
    )
    unlabelled: Literal["runs", "random", "none"] = option(
        "runs", "What the unlabelled spans are: words outside all phrases, or random non-phrases."
    )
    clusters: int = option(10, "The k of k-means.", minimum=2)
    seeds: int = option(5, "Average over this many k-means seeds, from --seed on.", minimum=1)
    tsne: str | None = option(
        None, "The layers to draw, such as 0,6,12, or none. Default: the first two and last two."
    )

    real_corpus = "the CoNLL-2000 chunks (probe data fetch conll2000) or bracketed trees"
    shared_options = (
        *TABLES,
        *("label_column", "span_columns", "grouping"),
        *("seed", "storage", "drop_outliers"),
    )

    def needs(self, study: Study) -> dict[str, Need]:
        spans = self._spans(study)
        self._check(spans)
        need = study.need(spans.with_columns(sentence_groups(study, spans)), "span")
        self._drawn_layers([layer for layer in need.layers if layer is not None])  # fail early
        return {"spans": need}

    def count_fits(self, study: Study, layers: int) -> int:
        return self.seeds * layers

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        raw, result, task = features["spans"], Result(METRICS), self._task(study.corpus)
        spans = raw.where(screen_outliers(study, raw))
        self._check(spans.rows)  # again: some may have been left out
        documents, clusters = numbered(spans.rows["group"]), {}
        for layer, ends in varying_layers(study, "Clustering", spans.layers, spans.matrix):
            clusters[layer] = self._clusters(ends, study.seed)
            _add_layer(result, layer, spans.rows, clusters[layer], documents)
        best = result.pick(result.metrics("nmi"))
        result.add_metric("best_layer", best["layer"])
        result.add_metric(
            "best_nmi", best["value"], low=best["low"], high=best["high"], n=best["n"]
        )
        if spans.rows.height < raw.rows.height:
            of_all = self._clusters(raw.matrix(best["layer"]), study.seed).values()
            _, score, _ = nmi_estimates(_types(raw.rows), of_all, numbered(raw.rows["group"]))
            result.add_metric("raw_nmi", score, layer=best["layer"])
        for seed, found in clusters[best["layer"]].items():
            information, entropy = nmi_terms(spans.rows["label"], found)
            items = spans.rows["sentence_id", "example_id", "label", "sort_key", "group"]
            items = items.with_columns(seed=seed)
            result.add_item_scores("nmi", items, information, out_of=entropy, layer=best["layer"])

        add_nmi_report(result, spans.rows, task, self.clusters, self.seeds)
        add_finding(result, best, task)
        if drawn := [layer for layer in self._drawn_layers(spans.layers) if layer in clusters]:
            points = _tsne_points(spans, drawn, study.seed)
            whole_task = study.corpus.select_examples(task)
            result.add_figure("tsne", lambda: tsne_panels(points, task, whole_task), points)
        return result

    def _clusters(self, ends: Array, first_seed: int) -> dict[int, Array]:
        x, seeds = span_vectors(ends), range(first_seed, first_seed + self.seeds)
        return {seed: k_means(x, self.clusters, seed) for seed in seeds}

    def _task(self, corpus: Corpus) -> str:
        found = corpus.examples.drop_nulls("end_word_id")["task"].unique().sort()
        tasks = [task for task in found if not task.endswith(RANDOM)]
        wanted = [corpus.task_named(self.task)] if self.task else ["chunks", "constituents", *tasks]
        for task in wanted:
            if task in tasks:
                return task
        reasons = [f"{task}: {note}" for task in wanted for note in corpus.notes(task)]
        if tasks:
            choices = f"--task takes {', '.join(tasks)} for the corpus {corpus.name}"
            raise UserError(" ".join([f"{choices}; got {self.task!r}.", *reasons]))
        way_out = f"Give --corpus {self.real_corpus}."
        raise UserError(" ".join([f"The corpus {corpus.name} has no spans.", *reasons, way_out]))

    def _spans(self, study: Study) -> pl.DataFrame:
        corpus, task, total = study.corpus, self._task(study.corpus), study.limit or PAPER_SPANS
        study.tell_of(corpus, task, on_splits=False)  # clustering uses no splits
        study.used["task"] = task
        examples, is_outside = corpus.select_examples(task), pl.col("label") == OUTSIDE
        if self.unlabelled == "none":
            return _sample(examples.filter(~is_outside), total, "labelled span", study)
        unlabelled = examples.filter(is_outside)
        if self.unlabelled == "random":
            unlabelled = corpus.select_examples(task + RANDOM)
        share = round(total * UNLABELLED_SHARE)
        return pl.concat(
            [
                _sample(examples.filter(~is_outside), total - share, "labelled span", study),
                _sample(unlabelled, share, "unlabelled span", study),
            ]
        ).sort("place", maintain_order=True)

    def _check(self, spans: pl.DataFrame) -> None:
        if spans.height <= self.clusters:
            raise UserError(
                f"--clusters {self.clusters} needs more spans than that; there are {spans.height}. "
                "Use fewer clusters, a larger --limit, or more data."
            )
        if spans["label"].n_unique() == 1:
            raise UserError(
                f"All {spans.height:,} spans have the type {spans['label'][0]}, and clusters need "
                "two types to be scored against. Choose another --task or --unlabelled."
            )

    def _drawn_layers(self, layers: Sequence[int]) -> Sequence[int]:
        if self.tsne == "none":
            return []
        if self.tsne is None:
            blocks = [layer for layer in layers if layer > 0]
            return layers if len(layers) <= 4 else blocks[:2] + blocks[-2:]
        asked = parse_layers(self.tsne, "--tsne") or layers
        if not set(asked) <= set(layers):
            raise UserError(
                f"--tsne takes layers that are clustered ({', '.join(map(str, layers))}), or none; "
                f"got {self.tsne!r}. Change --tsne or --layer."
            )
        return asked


def _sample(spans: pl.DataFrame, count: int, kind: str, study: Study) -> pl.DataFrame:
    """The first `count` of one fixed order, in which the spans of a sentence lie apart."""
    if spans.height < count:
        study.tell(f"The corpus has {counted(spans.height, kind)}, not {count:,}: all are used.")
    ends = spans["sort_key", "word_id", "end_word_id"].rows()
    places = [stable_hash(f"{sentence} {first} {last}", "span") for sentence, first, last in ends]
    ordered = spans.with_columns(place=pl.Series(places, dtype=pl.Int64))
    return ordered.sort("place", maintain_order=True).head(count)


def _types(spans: pl.DataFrame) -> Array:
    return spans["label"].rank("dense").to_numpy().astype(np.int64) - 1


def _add_layer(
    result: Result, layer: int, spans: pl.DataFrame, clusters: dict[int, Array], documents: Array
) -> None:
    """Score one layer's clusters, which are given by seed."""
    labels, n = _types(spans), spans.height
    by_seed, plain, debiased = nmi_estimates(labels, clusters.values(), documents)
    shuffled = [shuffled_nmi(labels, each, seed) for seed, each in clusters.items()]
    deviation = by_seed.std(ddof=1) if len(by_seed) > 1 else None
    result.add_metric("nmi", plain, layer=layer)
    result.add_metric("debiased_nmi", debiased, layer=layer)
    result.add_metric("nmi_sd", deviation, layer=layer, n=n)
    result.add_metric("shuffled_nmi", sum(shuffled) / len(shuffled), layer=layer, n=n)
    for seed, each in clusters.items():
        rows = spans["example_id", "sentence_id", "label"].with_columns(
            layer=pl.lit(layer, pl.Int32), seed=pl.lit(seed, pl.Int64), cluster=pl.Series(each)
        )
        result.add_rows("clusters", rows)


def _tsne_points(spans: Vectors, layers: Sequence[int], seed: int) -> pl.DataFrame:
    """Each span's place in each panel. More points than the paper's would only hide each other."""
    shown, panels = spans.where(pl.int_range(pl.len()) < PAPER_SPANS), []
    with progress("Drawing t-SNE", len(layers), "layers") as advance:
        for layer in layers:
            x, y = tsne(span_vectors(shown.matrix(layer)), seed).T
            panels.append(shown.rows["example_id", "label"].with_columns(layer=layer, x=x, y=y))
            advance(1)
    return pl.concat(panels)
