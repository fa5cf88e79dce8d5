"""Minimal pairs: does the model prefer the acceptable sentence?

As in BLiMP (Warstadt et al. 2020), a pair is right if its good sentence scores strictly higher.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from features import UserError, Vectors
from features.corpora.pairs import without_lone_spaces
from features.messages import counted
from features.store.pairs import both_sides, select_pairs
from features.vectors.scores import score_rows
from probes import Need, Result, Study, option
from probes.pairs.report import add_report
from probes.shared.folds import groups_of
from probes.shared.leakage.splitting import with_groups
from probes.shared.metrics import proportion
from probes.shared.scoring import ScoringProbe

METRICS = {
    "accuracy": proportion("accuracy", chance=0.5),
    "lens_accuracy": proportion("accuracy through the lens", chance=0.5),
}
IS_RIGHT = pl.col("good_score") > pl.col("bad_score")
IS_TIE = pl.col("good_score") == pl.col("bad_score")
_SHOWN = ["pair_id", "task", "phenomenon", "sentence_id", "good", "bad", "good_score", "bad_score"]


@dataclass(frozen=True, kw_only=True)
class Pairs(ScoringProbe):
    """Score a good and a bad sentence, and count how often the good one wins.

    Example: probe run pairs --corpus blimp --model openai-community/gpt2 --limit 100
    """

    task_column: str | None = option(None, "In a table, the condition to report by. Default: task.")
    scored: str | None = option(
        None, "Score only this column of --template. Default: the text and the columns after it."
    )

    real_corpus = "BLiMP (probe data fetch blimp), a UD treebank, or a table of your own"
    shared_options = (
        *("good_column", "bad_column", "alternating", "text_column", "group_column"),
        *("grouping", "sheet", "header", "quoting"),
    )

    def needs(self, study: Study) -> dict[str, Need]:
        if study.settings.label_column:
            raise UserError(
                "pairs takes no --label-column. For an accuracy by condition, give --task-column."
            )
        pairs = select_pairs(
            study.corpus, self.limit_of(study), study.settings.feed, self.task_column
        )
        pairs, notices = without_lone_spaces(pairs, "good", "bad")
        study.tell(*notices)
        is_empty = pl.any_horizontal(pl.col("good", "bad").str.strip_chars() == "")
        if (empty := pairs.filter(is_empty)).height:
            study.tell(f"{_named(empty)} left out: a sentence is empty.")
            pairs = pairs.filter(~is_empty)
        if "attractors" in pairs and study.limit is None and not study.corpus.synthetic:
            _tell_of_contractions(study, pairs)
        grouped = with_groups(study, study.corpus, pairs.with_columns(text="good"))
        pairs = pairs.with_columns(grouped["group"])
        return {"pairs": self.scores(study, both_sides(pairs), "pair", study.corpus, self.scored)}

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, pairs = Result(METRICS), _scored_pairs(features["pairs"])
        if pairs.is_empty():
            raise UserError(f"No pair could be scored. {' '.join(study.warnings)}")
        if lost := features["pairs"].need.rows.height // 2 - pairs.height:
            study.tell(f"{counted(lost, 'pair')} left out, since a sentence has no score.")
        _add_accuracy(result, "accuracy", pairs, None)
        for slices, members in _slices(pairs):
            result.add_metric("ties", members.filter(IS_TIE).height, n=members.height, **slices)
        predictions = _predictions(pairs)
        result.add_rows("predictions", predictions)
        result.add_item_scores("accuracy", predictions, _hits(pairs))
        for layer in self.lens_layers(study):
            _add_accuracy(result, "lens_accuracy", _scored_pairs(features["pairs"], layer), layer)

        _tell_of_ties(study, pairs)
        add_report(result, self.measure(study))
        return result


def _scored_pairs(scores: Vectors, layer: int | None = None) -> pl.DataFrame:
    """The pairs of which both sentences have a score."""
    rows = score_rows(scores, layer)
    bad = rows.filter(side="bad").select("pair_id", bad_score="log_probability")
    good = rows.filter(side="good").rename({"log_probability": "good_score"})
    return good.join(bad, on="pair_id", maintain_order="left")


def _slices(pairs: pl.DataFrame) -> Iterator[tuple[dict[str, Any], pl.DataFrame]]:
    yield {}, pairs
    for name in ("phenomenon", "task", "attractors"):
        if name in pairs:
            for members in pairs.drop_nulls(name).sort(name, "pair_id").partition_by(name):
                yield {name: members[name][0]}, members


def _hits(pairs: pl.DataFrame) -> pl.Series:
    return pairs.select(IS_RIGHT).to_series()


def _add_accuracy(result: Result, metric: str, pairs: pl.DataFrame, layer: int | None) -> None:
    for slices, members in _slices(pairs):
        result.add_mean(metric, _hits(members), groups_of(members), layer=layer, **slices)
    result.add_rows("pair_scores", pairs.select(*_SHOWN, layer=pl.lit(layer, pl.Int32)))


def _predictions(pairs: pl.DataFrame) -> pl.DataFrame:
    """The label is the good sentence, and the prediction the one that the model prefers."""
    return pairs.select(
        "task",
        "sentence_id",
        layer=pl.lit(None, pl.Int32),
        example_id="pair_id",
        label="good",
        predicted=pl.when(IS_RIGHT)
        .then("good")
        .when(IS_TIE)
        .then(pl.lit("(tie)"))
        .otherwise("bad"),
        group=pl.coalesce("group", pl.col("sort_key").cast(pl.String)),
        at_best_layer=True,
    )


def _tell_of_ties(study: Study, pairs: pl.DataFrame) -> None:
    is_same = pl.col("good") == pl.col("bad")
    if (same := pairs.filter(is_same)).height:
        study.tell(f"In {_named(same)} the two sentences are identical: a tie, counted as wrong.")
    if (tied := pairs.filter(IS_TIE, ~is_same)).height:
        study.tell(
            f"In {_named(tied)} the two sentences score the same, as when the model is given the "
            "same tokens for both: a tie, counted as wrong."
        )


def _tell_of_contractions(study: Study, pairs: pl.DataFrame) -> None:
    if lost := study.corpus.examples["wrong_form"].count() - pairs.height:
        study.tell(
            f"{counted(lost, 'example')} gave no pair: the verb is written as one with another "
            "word. --feed words separates them."
        )


def _named(pairs: pl.DataFrame) -> str:
    return f"{counted(pairs.height, 'pair')} (the first: pair_id {pairs['pair_id'][0]})"
