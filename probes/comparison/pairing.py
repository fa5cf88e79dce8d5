"""Whether a gap between runs is real: paired tests on the examples that they share."""

from typing import Any

import polars as pl

from probes.comparison.comparing import Comparison
from probes.comparison.scoring import example_scores
from probes.shared.folds import groups_of
from probes.shared.statistics.intervals import difference_interval, paired_p_value

_SAME_EXAMPLE = ("corpus_hash", "task", "example_id", "sentence_id", "word_id", "label", "measure")


def paired_tests(comparison: Comparison) -> tuple[pl.DataFrame, list[str]]:
    """Each run against the first, at the layers that validation chose; and notices."""
    scored = [example_scores(comparison.store, record) for record in comparison.records]
    (against, first), *others = zip(comparison.names(), scored, strict=True)
    if all(scores is None for scores in scored):
        return pl.DataFrame(), ["These runs keep no score for each example: nothing is tested."]
    tests, notices = [], []
    for name, scores in others:
        if first is None or scores is None:
            notices.append(f"{against} and {name} have no predictions to pair in a test.")
            continue
        pairs = first.join(
            scores, on=_SAME_EXAMPLE, nulls_equal=True, suffix="_other", maintain_order="left"
        )
        if set(first["corpus_hash"]).isdisjoint(scores["corpus_hash"]):
            notices.append(
                f"{against} and {name} were tested on different corpora, or versions of one, so "
                "their difference is not tested. It may come from the examples alone."
            )
        elif pairs.is_empty():
            notices.append(
                f"{against} and {name} share no test example, so their difference is not tested. "
                "It may come from the examples alone."
            )
        elif pairs.height < max(scores.height, first.height):
            notices.append(
                f"{against} and {name} share {pairs.height:,} of their "
                f"{first.height:,} and {scores.height:,} test examples: those are paired."
            )
        if pairs["test_corpus"].n_unique() > 1:
            pairs = pairs.with_columns(task=pl.format("{} on {}", "task", "test_corpus"))
        tasks = pairs.partition_by("task")
        if len(tasks) > 1 and not pairs["layer"].count():  # no task chose a layer: pool them too
            tasks.insert(0, pairs.with_columns(task=pl.lit("all tasks")))
        for task in tasks:
            tests.append({"run": name, "against": against, **_test(task)})
    frame = pl.DataFrame(tests)
    return frame.with_columns(p_holm=holm(frame["p"])) if tests else frame, notices


def holm(p: pl.Series) -> pl.Series:
    """Holm's correction: the smallest of n values times n, the next times n - 1, and so on."""
    ascending = (p.sort() * pl.Series(range(len(p), 0, -1))).cum_max().clip(upper_bound=1)
    return ascending.gather(p.rank("ordinal") - 1)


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
