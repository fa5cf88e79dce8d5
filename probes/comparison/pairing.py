"""Whether a gap between runs is real: paired tests on the items that they both scored."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from features.messages import counted
from probes.comparison.comparing import Comparison
from probes.shared.display.tables import Table, join_notes
from probes.shared.folds import groups_of
from probes.shared.metrics import Metric
from probes.shared.result import Result
from probes.shared.statistics.intervals import Estimate, difference_interval, paired_p_value

_SAME_ITEM = ("metric", "corpus_hash", "task", "sentence_id", "word_id", "label")
_FURTHER_IDS = ("example_id", "second_word_id")
ALL_TASKS = "all tasks"
_TESTS_IN_THE_FINDING = _PAIRS_IN_A_NOTICE = 3
_UNTESTED = "so their difference is not tested. It may come from the examples alone"


class Unpaired(NamedTuple):
    """Two runs of whose items some or all are not paired."""

    why: str
    runs: str
    share: float = 0  # of the items that are


def add_paired_tests(
    result: Result, tests: pl.DataFrame, declared: Mapping[str, Metric], sliced: bool
) -> None:
    """The table and the finding. `sliced` says that the curves show only some of the items."""
    if tests.is_empty():
        return
    metric = declared[tests["metric"][0]]
    cells, unscaled = (_cells(tests, in_points) for in_points in (metric.in_percent, False))
    by_layer = tests["layer"].count() + tests["against_layer"].count()
    cells = cells if tests["task"].n_unique() > 1 else cells.drop("task")
    cells = cells if by_layer else cells.drop("layers")
    cells = cells if (tests["groups"] < tests["n"]).any() else cells.drop("groups")
    runs = tests["run"].n_unique()
    note = join_notes(
        metric.paired_at if by_layer else "",
        "On all test examples, whatever --where chooses." if sliced else "",
        f"Intervals are corrected for {runs} comparisons." if runs > 1 else "",
    )
    unit = " (points)" if metric.in_percent else ""
    title = f"Paired difference in {metric.words}{unit} from {tests['against'][0]}"
    result.tables["paired_tests"] = Table(title, cells, note, unscaled=unscaled)
    result.set_finding(_finding(tests, metric))


def paired_tests(comparison: Comparison) -> tuple[pl.DataFrame, list[Unpaired]]:
    """Each run against the first, task by task; and what could not be paired."""
    scored = [item_shares(run.item_scores) for run in comparison.runs]
    if all(scores.is_empty() for scores in scored):
        why = "These runs keep no score for each example: nothing is tested"
        return pl.DataFrame(), [Unpaired(why, "")]
    (against, first), *others = zip(comparison.names(), scored, strict=True)
    first_has_folds, *have_folds = (bool(own.get("folds")) for own in comparison.every_parameter)
    tests, estimates, unpaired = [], [], []
    for (name, scores), has_folds in zip(others, have_folds, strict=True):
        if any((run["seeds"].list.len() == 1).any() for run in (first, scores)):
            why = "With one seed a difference may be luck, so it is not tested. Give more --seeds"
            unpaired.append(Unpaired(why, f"{against} and {name}"))
            continue
        keys = _keys(first, scores)
        pairs = first.join(scores, keys, nulls_equal=True, suffix="_other", maintain_order="left")
        if pairs.height < max(first.height, scores.height, 1):
            unpaired.append(_why_not_all(f"{against} and {name}", first, scores, pairs.height))
        if pairs["corpus"].n_unique() > 1:
            pairs = pairs.with_columns(task=pl.format("{} on {}", "task", "corpus"))
        tasks = pairs.partition_by("task")
        if len(tasks) > 1 and not pairs["layer"].count():  # no task chose a layer: pool them too
            tasks.insert(0, pairs.with_columns(task=pl.lit(ALL_TASKS)))
        for task in tasks:
            metric = comparison.declared[task["metric"][0]]
            estimate, test = _test(task, metric, first_has_folds or has_folds)
            tests.append({"run": name, "against": against, **test})
            estimates.append(estimate)
    runs = len({test["run"] for test in tests})
    for test, estimate in zip(tests, estimates, strict=True):
        test |= {"low": estimate.among(runs).low, "high": estimate.among(runs).high}
    frame = pl.DataFrame(tests)
    return frame.with_columns(p_holm=holm(frame["p"])) if tests else frame, unpaired


def _keys(*runs: pl.DataFrame) -> list[str]:
    """An id that only one run has is passed over, unless that would make two items one.

    A word is then the same item with and without its head.
    """
    keys = [*_SAME_ITEM, *(c for c in _FURTHER_IDS if all(run[c].count() for run in runs))]
    is_ambiguous = any(run[keys].is_duplicated().any() for run in runs)
    return [*_SAME_ITEM, *_FURTHER_IDS] if is_ambiguous else keys


def item_shares(scores: pl.DataFrame) -> pl.DataFrame:
    """A row for each item, with scores whose mean is the run's. Seeds are averaged, and listed.

    Of a ratio of sums, an item's share is the ratio plus the item's influence on it (the delta
    method). The shares then vary as the ratio would over other items.
    """
    score, out_of = pl.col("score"), pl.col("out_of")
    ratio = score.sum() / out_of.sum()
    share = (ratio + (score - ratio * out_of) / out_of.mean()).over("task", "corpus", "seed")
    return (
        scores.with_columns(score=pl.when(out_of.is_null()).then(score).otherwise(share))
        .group_by(pl.exclude("seed", "score", "out_of"), maintain_order=True)
        .agg(score.mean(), seeds=pl.col("seed").drop_nulls(), by_seed=score)
    )


def holm(p: pl.Series) -> pl.Series:
    """Holm's correction: the smallest of n values times n, the next times n - 1, and so on."""
    ascending = (p.sort() * pl.Series(range(len(p), 0, -1))).cum_max().clip(upper_bound=1)
    return ascending.gather(p.rank("ordinal") - 1)


def _why_not_all(runs: str, first: pl.DataFrame, second: pl.DataFrame, shared: int) -> Unpaired:
    if first.is_empty() or second.is_empty():
        return Unpaired("Some runs have no predictions to pair in a test", runs)
    if set(first["corpus_hash"]).isdisjoint(second["corpus_hash"]):
        why = f"Some runs were tested on different corpora, or versions of one, {_UNTESTED}"
        return Unpaired(why, runs)
    if not shared:
        return Unpaired(f"Some runs share no test example, {_UNTESTED}", runs)
    most = max(first.height, second.height)
    why = "Some runs share only part of their test examples, and those are paired"
    return Unpaired(why, f"{runs} share {shared:,} of {most:,}", shared / most)


def unpaired_in_words(unpaired: Iterable[Unpaired]) -> list[str]:
    """One notice for each reason. It names the runs that share least."""
    by_reason: dict[str, list[str]] = {}
    for each in sorted(dict.fromkeys(unpaired), key=lambda each: each.share):
        by_reason.setdefault(each.why, []).append(each.runs)
    notices = []
    for why, pairs in by_reason.items():
        named, rest = "; ".join(pairs[:_PAIRS_IN_A_NOTICE]), len(pairs[_PAIRS_IN_A_NOTICE:])
        named += f"; and {counted(rest, 'more pair')}" if rest else ""
        notices.append(f"{why} ({named})." if named else f"{why}.")
    return notices


def _test(pairs: pl.DataFrame, metric: Metric, has_folds: bool) -> tuple[Estimate, dict[str, Any]]:
    differences = (pairs["score_other"] - pairs["score"]).to_numpy()
    groups = groups_of(pairs.with_columns(group=pl.coalesce("group", "group_other")))
    estimate = difference_interval(differences, groups, of_hits=metric.interval == "wilson")
    estimate = estimate.cross_validated() if has_folds else estimate
    for run in ("", "_other"):
        seeded = pairs.select(seed=f"seeds{run}", score=f"by_seed{run}")
        seeded = seeded.filter(pl.col("seed").list.len() > 1).explode("seed", "score")
        estimate = estimate.with_seeds(seeded.group_by("seed").mean().sort("seed")["score"])
    # The sign-flip test is exact with few groups, but knows nothing of folds and seeds.
    p = max(paired_p_value(differences, groups), estimate.p_value)
    first = pairs.row(0, named=True)
    return estimate, {
        **{"metric": first["metric"], "task": first["task"]},
        **{"layer": first["layer_other"], "against_layer": first["layer"]},
        **{"difference": estimate.value, "n": estimate.n, "groups": len(set(groups)), "p": p},
    }


def _signed(value: float, in_points: bool) -> str:
    return f"{100 * value:+z.1f}" if in_points else f"{value:+z.3f}"


def _cells(tests: pl.DataFrame, in_points: bool) -> pl.DataFrame:
    lines = []
    for test in tests.to_dicts():
        layers = (test["layer"], test["against_layer"])
        ends = (_signed(test[end], in_points) for end in ("low", "high"))
        line = {
            **{"run": test["run"], "task": test["task"]},
            "layers": " against ".join("none" if at is None else str(at) for at in layers),
            "difference": _signed(test["difference"], in_points),
            "95% interval": "–" if test["low"] is None else f"[{', '.join(ends)}]",
            **{"n": test["n"], "groups": test["groups"]},
            **{"p": test["p"], "p (Holm)": test["p_holm"]},
        }
        lines.append(line)
    return pl.DataFrame(lines)


def _finding(tests: pl.DataFrame, metric: Metric) -> str:
    against, in_points = tests["against"][0], metric.in_percent
    if ALL_TASKS in tests["task"].cast(pl.String):
        tests = tests.filter(task=ALL_TASKS)
    if tests.height > _TESTS_IN_THE_FINDING or tests["task"].n_unique() > 1:
        return (
            f"{(tests['p_holm'] < 0.05).sum()} of {tests.height} differences in {metric.words} "
            f"from {against} are significant (p < 0.05 after Holm's correction)."
        )
    gaps = []
    for run, difference, low, high in tests["run", "difference", "low", "high"].rows():
        gap = f"{run} {_signed(difference, in_points)}{' points' if in_points else ''}"
        if low is not None:
            gap += f" (95% interval {_signed(low, in_points)} to {_signed(high, in_points)})"
        gaps.append(gap)
    corrected = f" Intervals are corrected for {len(gaps)} comparisons." if len(gaps) > 1 else ""
    return f"In {metric.words}, against {against}: {'; '.join(gaps)}.{corrected}"
