"""The examples of an agreement task, split so that the hard ones are all tested."""

import polars as pl

from features.corpora.splits import take
from features.study import Study
from probes.shared.folds import without_leaks

USUAL_TRAIN_ATTRACTORS = 1


def agreeing_verbs(
    study: Study,
    task: str,
    max_train_attractors: int = USUAL_TRAIN_ATTRACTORS,
    in_folds: bool = False,
) -> pl.DataFrame:
    """Up to the study's limit. Those with more attractors are `test_only`."""
    examples = study.corpus.examples_in_brief(task, "attractors")
    study.tell_of(study.corpus, task)
    # A sentence with one hard verb is tested with all its verbs, so none of it is trained on.
    hard = pl.col("attractors").fill_null(0).max().over("sort_key") > max_train_attractors
    examples = examples.with_columns(test_only=hard)
    if not in_folds:
        # Before the limit, so that what is tested does not depend on what else is selected.
        easy, notices = without_leaks(examples.filter(test_only=False))
        study.tell(*notices)
        is_kept = pl.col("example_id").is_in(easy["example_id"].implode())
        examples = examples.filter(pl.col("test_only") | is_kept)
    chosen = take(examples, study.limit)
    rows = study.corpus.examples_in_full(chosen).with_columns(chosen["test_only"])
    return rows.with_columns(split=pl.when("test_only").then(pl.lit("test")).otherwise("split"))
