"""What earlier releases knew of each probe's metrics and views, and a run now stores itself."""

import re
from collections.abc import Collection
from typing import Any

import polars as pl

from features.store.frames import read_frame
from features.store.layout import Store
from features.store.runs import ITEM_IDS, RunRecord

_PROPORTION = re.compile(r".*(accuracy|uu?as)|.*majority|macro_f1|explained_variance")
_GAINS_IN_ACCURACY = ("selectivity", "gain", "gain_over_bow", "drop")
_WORDS = {
    **{name: name.upper() for name in ("auroc", "cka", "mse", "nmi", "uas", "uuas")},
    **{"r2": "R²", "macro_f1": "macro F1", "mae": "absolute error"},
    **{"bow_accuracy": "words alone", "bow_r2": "words alone"},
}
_BASELINES = {"majority": "accuracy", "held_out_majority": "erased_accuracy"}
_CHANCE = {"auroc": 0.5, "r2": 0}


def declaration(probe: str, metric: str, metrics: Collection[str]) -> dict[str, Any]:
    """The fields of a `Metric`. `metrics` are all of the run's."""
    name = metric.removeprefix("best_")
    found: dict[str, Any] = {
        "words": _WORDS.get(name, name.replace("_", " ")),
        "chance": 0.5 if probe == "pairs" and "accuracy" in name else _CHANCE.get(name),
        "featured": name == "selectivity",
        "baseline_of": _BASELINES.get(name),
    }
    if baseline := re.fullmatch(r"(?:baseline|bow|shuffled)_(.+)", name):
        found["baseline_of"] = baseline[1]
    if (probe, name) == ("spans", "nmi"):  # its ends were the lowest and the highest seed
        return found | {"range": (0, 1), "interval": "seeds"}
    if _PROPORTION.fullmatch(name):
        interval = "jackknife" if probe == "structural" else "wilson"
        return found | {"unit": "%", "range": (0, 1), "interval": interval}
    if name.endswith("_gain") or (name in _GAINS_IN_ACCURACY and "accuracy" in metrics):
        return found | {"unit": "points"}
    return found | {"unit": "%" if (probe, name) == ("tpdn", "r2") else ""}


def item_scores(store: Store, record: RunRecord, results: pl.DataFrame) -> list[pl.DataFrame]:
    """From the view that holds them, if the run has one: a part for each tested corpus."""
    views = {path.stem for path in record.folder(store).glob("views/*.parquet")}
    view = next((name for name in _SCORED if name in views), None)
    if view is None:
        return []
    rows = pl.concat(
        [record.view(store, view), pl.DataFrame(schema=ITEM_IDS)], how="diagonal_relaxed"
    )
    if view != "clusters" and rows["seed"].n_unique() == 1:  # only k-means keeps a lone seed
        rows = rows.with_columns(seed=None)
    rows, parts = _SCORED[view](rows, results), []
    for test_corpus, (name, content) in record.corpora_of(view).items():
        part = rows.filter(test_corpus=test_corpus) if test_corpus else rows
        folder = store.corpora / name / content
        if record.probe != "pairs":  # its ids are those of the pairs
            part = _without_invented_ids(part, read_frame(folder / "examples.parquet"))
        keys = read_frame(folder / "sentences.parquet")["sentence_id", "sort_key"]
        part = part.drop("sort_key").join(keys, "sentence_id", "left", maintain_order="left")
        parts.append(part.with_columns(corpus=pl.lit(name), corpus_hash=pl.lit(content)))
    return parts


def _without_invented_ids(rows: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """Labels from a column or a query were numbered on from the corpus's own examples."""
    is_own = [pl.col(name).is_in(examples[name].implode()) for name in ("example_id", "task")]
    all_own = pl.all_horizontal(is_own).all().over("task")  # spans name no task, and count as own
    return rows.with_columns(example_id=pl.when(all_own).then("example_id"))


def _of_predictions(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    label, predicted = pl.col("label"), pl.col("predicted")
    if "accuracy" in results["metric"]:
        metric, score = "accuracy", label == predicted
    else:
        metric, score = "mae", (label.cast(float) - predicted.cast(float)).abs()
    labelled = _at_best_layers(rows.drop_nulls("label"), results)
    return labelled.with_columns(metric=pl.lit(metric), score=score)


def _of_trees(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    best = _at_best_layers(rows, results)
    return best.with_columns(metric=pl.lit("uuas"), score="found_arcs", out_of="arcs")


def _of_errors(rows: pl.DataFrame, _: pl.DataFrame) -> pl.DataFrame:
    last = rows.filter(pl.col("layer") == pl.col("layer").max())
    explained = pl.col("baseline_error") - pl.col("squared_error")
    return last.with_columns(
        metric=pl.lit("r2"), task="scheme", score=explained, out_of="baseline_error"
    )


def _of_clusters(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    def surprise(*columns: str) -> pl.Expr:
        return (pl.len().over("seed") / pl.len().over("seed", *columns)).log()

    apart = surprise("label") + surprise("cluster")
    return _at_best_layers(rows, results).with_columns(
        metric=pl.lit("nmi"), score=apart - surprise("label", "cluster"), out_of=apart / 2
    )


def _at_best_layers(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The rows that a run's best score rests on, each under its task's `best_layer`."""
    if "best_layer" not in results["metric"]:  # minimal pairs, or a probe that was applied
        return rows if rows["layer"].n_unique() == 1 else rows.clear()
    tasks = ["task"] if "task" in results else []
    best = results.filter(metric="best_layer").select(*tasks, best=pl.col("value").cast(pl.Int32))
    rows = rows.join(best.unique(), on=tasks or None, how="inner" if tasks else "cross")
    # With folds, each has its own best layer.
    at_best = pl.col("layer").eq_missing(pl.col("best"))
    return rows.filter("at_best_layer" if "at_best_layer" in rows else at_best).with_columns(
        layer="best"
    )


_SCORED = {
    "predictions": _of_predictions,
    "tree_scores": _of_trees,
    "tpdn_errors": _of_errors,
    "clusters": _of_clusters,
}
