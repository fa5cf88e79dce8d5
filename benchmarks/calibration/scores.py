"""`pairs` and `surprisal`, from made-up log-probabilities to their findings."""

from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.calibration.designs import Case, Draw, design, is_above, stated
from benchmarks.calibration.standins import Planted, sentence_rows, study_of
from probes.pairs.probe import Pairs
from probes.surprisal.probe import Surprisal


def _scores(rows: pl.DataFrame, corpus: object = None, **fields: np.ndarray) -> Planted:
    need = SimpleNamespace(rows=rows, kind=SimpleNamespace(fields=tuple(fields)))
    return Planted(rows, {1: np.column_stack([*fields.values()])}, corpus, need)


@design(draws=400)
def pairs(case: Case) -> Draw:
    """Six tasks of 40 pairs, in each of which the good sentence wins half the time, or 90%."""
    groups, accuracy = case.groups(240), 0.9 if case.effect else 0.5
    rows = sentence_rows(case, groups).with_columns(
        pair_id="sentence_id",
        task=(pl.col("sentence_id") // 40).cast(pl.String),
        phenomenon=None,
        good=pl.lit("good"),
        bad=pl.lit("bad"),
    )
    sides = pl.concat(rows.with_columns(side=pl.lit(side)) for side in ("good", "bad"))
    scores = np.concatenate([case.noise(groups) + ndtri(accuracy), np.zeros(len(groups))])
    result = Pairs().run(study_of(), {"pairs": _scores(sides, log_probability=scores)})
    whole, weakest = stated(result.finding)
    intervals = {"accuracy": (whole, accuracy), "the weakest task": (weakest, accuracy)}
    return Draw(intervals, is_above(whole, 0.5) or whole["high"] < 0.5)


@design(draws=1000)
def surprisal(case: Case) -> Draw:
    """300 words, log-normal around 3 nats or with an effect around 0.3. A cluster is a sentence."""
    groups, mean = case.groups(300, size=15), 0.3 if case.effect else 3.0
    nats = mean * np.exp(0.7 * case.noise(groups) - 0.7**2 / 2)
    words = pl.DataFrame({"sentence_id": groups, "sort_key": groups}).with_columns(
        word_id=pl.int_range(pl.len()).over("sentence_id") + 1,
        form=pl.lit("word"),
        group=pl.lit(None, pl.String),
    )
    unused = dict.fromkeys(("boundary", "top_token_id", "top_log_probability"), 0 * nats)
    tokens = _scores(words, SimpleNamespace(words=words), log_probability=-nats, **unused)
    result = Surprisal().run(study_of(), {"tokens": tokens})
    truths = {"surprisal": mean, "perplexity": np.exp(mean)}
    return Draw({name: (result.row(name), truth) for name, truth in truths.items()})
