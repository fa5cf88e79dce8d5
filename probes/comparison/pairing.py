"""Whether a gap between runs is real: paired tests on the examples that they share."""

from typing import Any

import polars as pl

from features.store.frames import read_frame
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.comparison.comparing import Comparison
from probes.shared.folds import groups_of
from probes.shared.statistics.intervals import difference_interval, paired_p_value

_SAME_EXAMPLE = ("corpus_hash", "task", "example_id", "sentence_id", "word_id", "label", "measure")
_OPTIONAL = {"task": pl.String, "word_id": pl.Int32, "group": pl.String, "test_corpus": pl.String}


def paired_tests(comparison: Comparison) -> tuple[pl.DataFrame, list[str]]:
    """Each run against the first, at the layers that validation chose; and notices."""
    scored = (_scores(comparison.store, record) for record in comparison.records)
    (against, first), *others = zip(comparison.names(), scored, strict=True)
    tests, notices = [], []
    for name, scores in others:
        if first is None or scores is None:
            notices.append(f"{against} and {name} have no predictions to pair in a test.")
            continue
        pairs = first.join(
            scores, on=_SAME_EXAMPLE, nulls_equal=True, suffix="_other", maintain_order="left"
        )
        if pairs.height < max(scores.height, first.height):
            notices.append(
                f"{against} and {name} share {pairs.height:,} of their "
                f"{first.height:,} and {scores.height:,} test examples: those are paired."
            )
        if pairs["test_corpus"].n_unique() > 1:
            pairs = pairs.with_columns(task=pl.format("{} on {}", "task", "test_corpus"))
        for task in pairs.partition_by("task"):
            tests.append({"run": name, "against": against, **_test(task)})
    frame = pl.DataFrame(tests)
    return frame.with_columns(p_holm=holm(frame["p"])) if tests else frame, notices


def holm(p: pl.Series) -> pl.Series:
    """Holm's correction: the smallest of n values times n, the next times n - 1, and so on."""
    ascending = (p.sort() * pl.Series(range(len(p), 0, -1))).cum_max().clip(upper_bound=1)
    return ascending.gather(p.rank("ordinal") - 1)


def _scores(store: Store, record: RunRecord) -> pl.DataFrame | None:
    """Each tested example's score at its task's best layer, averaged over seeds."""
    if not (record.folder(store) / "views" / "predictions.parquet").exists():
        return None
    results = record.view(store, "results")
    rows = _at_best_layers(record.view(store, "predictions"), results)
    if rows.is_empty():
        return None
    label, predicted = pl.col("label"), pl.col("predicted")
    if "accuracy" in results["metric"]:
        measure, score = "accuracy", (label == predicted).cast(float)
    else:
        measure, score = "absolute error", (label.cast(float) - predicted.cast(float)).abs()
    sentences = pl.concat(
        read_frame(store.corpora / name / content / "sentences.parquet").select(
            "sentence_id",
            "sort_key",
            test_corpus=pl.lit(key, pl.String),
            corpus_hash=pl.lit(content),
        )
        for key, (name, content) in record.corpora_of("predictions").items()
    )
    return (
        pl.concat([rows, pl.DataFrame(schema=_OPTIONAL)], how="diagonal_relaxed")
        .group_by("layer", "example_id", "sentence_id", "label", *_OPTIONAL, maintain_order=True)
        .agg(score=score.mean())
        .join(sentences, on=["sentence_id", "test_corpus"], nulls_equal=True, maintain_order="left")
        .with_columns(measure=pl.lit(measure))
    )


def _at_best_layers(predictions: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The predictions that a run's best score rests on, each under its task's `best_layer`."""
    tasks = ["task"] if "task" in results else []
    best = results.filter(metric="best_layer").select(*tasks, best=pl.col("value").cast(pl.Int32))
    rows = predictions.join(best, on=tasks or None, how="inner" if tasks else "cross")
    # With folds, each has its own best layer. A user's own probe need not mark its rows.
    chosen = (
        "at_best_layer" if "at_best_layer" in rows else pl.col("layer").eq_missing(pl.col("best"))
    )
    return rows.filter(chosen).with_columns(layer="best")


def _test(pairs: pl.DataFrame) -> dict[str, Any]:
    differences = (pairs["score_other"] - pairs["score"]).to_numpy()
    first = pairs.row(0, named=True)
    groups = groups_of(pairs.with_columns(group=pl.coalesce("group", "group_other")))
    estimate = difference_interval(differences, groups, of_hits=first["measure"] == "accuracy")
    return {
        **{"task": first["task"], "measure": first["measure"]},
        **{"layer": first["layer_other"], "against_layer": first["layer"]},
        **{"difference": estimate.value, "low": estimate.low, "high": estimate.high},
        **{"n": estimate.n, "p": paired_p_value(differences, groups)},
    }
