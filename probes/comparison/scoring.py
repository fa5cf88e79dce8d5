"""A stored run's score as a mean over its test examples, so that two runs can be paired.

Where the score is no plain mean (UUAS, R², NMI), an example's part is the score plus the example's
influence on it: the parts average to the score, and vary as the score would over other examples.
"""

import polars as pl

from features.store.frames import read_frame
from features.store.layout import Store
from features.store.runs import RunRecord

_OPTIONAL = {
    **dict.fromkeys(("task", "group", "test_corpus", "label"), pl.String),
    **{"word_id": pl.Int32, "example_id": pl.Int64},
}


def example_scores(store: Store, record: RunRecord) -> pl.DataFrame | None:
    """A row for each tested example, with its `score`, `measure` and `layer`; seeds averaged."""
    for view, scored in _VIEWS.items():
        if (record.folder(store) / "views" / f"{view}.parquet").exists():
            rows = scored(record.view(store, view), record.view(store, "results"))
            return None if rows.is_empty() else _with_sentences(store, record, view, rows)
    return None


def _with_sentences(store: Store, record: RunRecord, view: str, rows: pl.DataFrame) -> pl.DataFrame:
    sentences = pl.concat(
        read_frame(store.corpora / name / content / "sentences.parquet")
        .pipe(lambda frame: frame.vstack(frame.clear(1)))  # a minimal pair may have no sentence
        .select(
            "sentence_id",
            "sort_key",
            test_corpus=pl.lit(key, pl.String),
            corpus_hash=pl.lit(content),
        )
        for key, (name, content) in record.corpora_of(view).items()
    )
    return (
        pl.concat([rows, pl.DataFrame(schema=_OPTIONAL)], how="diagonal_relaxed")
        .group_by("layer", "sentence_id", "measure", *_OPTIONAL, maintain_order=True)
        .agg(pl.col("score").mean())
        .join(sentences, on=["sentence_id", "test_corpus"], nulls_equal=True, maintain_order="left")
    )


def _of_predictions(predictions: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    label, predicted = pl.col("label"), pl.col("predicted")
    if "accuracy" in results["metric"]:
        measure, score = "accuracy", (label == predicted).cast(float)
    else:
        measure, score = "absolute error", (label.cast(float) - predicted.cast(float)).abs()
    return _at_best_layers(predictions, results).with_columns(measure=pl.lit(measure), score=score)


def _of_trees(trees: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    score = _parts_of_a_ratio(pl.col("found_arcs"), pl.col("arcs"))
    return _at_best_layers(trees, results).with_columns(measure=pl.lit("UUAS"), score=score)


def _of_errors(errors: pl.DataFrame, _: pl.DataFrame) -> pl.DataFrame:
    """At the last layer, since no validation chooses one; each scheme by itself."""
    total = pl.col("baseline_error")
    score = _parts_of_a_ratio(total - pl.col("squared_error"), total).over("scheme")
    last = errors.filter(pl.col("layer") == pl.col("layer").max())
    return last.with_columns(task="scheme", measure=pl.lit("R²"), score=score)


def _of_clusters(clusters: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    def surprise(*columns: str) -> pl.Expr:
        return (pl.len().over("seed") / pl.len().over("seed", *columns)).log()

    apart = surprise("label") + surprise("cluster")
    rows = _at_best_layers(clusters, results).with_columns(
        information=apart - surprise("label", "cluster"), entropy=apart / 2
    )
    score = _parts_of_a_ratio(pl.col("information"), pl.col("entropy")).over("seed")
    return rows.with_columns(measure=pl.lit("NMI"), score=score)


def _parts_of_a_ratio(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    ratio = top.sum() / bottom.sum()
    return ratio + (top - ratio * bottom) / bottom.mean()


def _at_best_layers(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The rows that a run's best score rests on, each under its task's `best_layer`."""
    if not rows["layer"].count() and "best_layer" not in results["metric"]:
        return rows  # the model's own, as on minimal pairs
    tasks = ["task"] if "task" in results else []
    best = results.filter(metric="best_layer").select(*tasks, best=pl.col("value").cast(pl.Int32))
    rows = rows.join(best.unique(), on=tasks or None, how="inner" if tasks else "cross")
    # With folds, each has its own best layer. A user's own probe need not mark its rows.
    chosen = (
        "at_best_layer" if "at_best_layer" in rows else pl.col("layer").eq_missing(pl.col("best"))
    )
    return rows.filter(chosen).with_columns(layer="best")


_VIEWS = {
    "predictions": _of_predictions,
    "tree_scores": _of_trees,
    "tpdn_errors": _of_errors,
    "clusters": _of_clusters,
}
