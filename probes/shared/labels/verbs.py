"""The examples of an agreement task, split so that the hard ones are all tested."""

from dataclasses import replace

import polars as pl

from features.corpora.splits import take
from features.messages import counted
from features.study import Study
from probes.shared.folds import without_leaks
from probes.shared.labels.dataset import Dataset

USUAL_TRAIN_ATTRACTORS = 1


def agreeing_verbs(
    study: Study,
    task: str,
    name: str,
    max_train_attractors: int = USUAL_TRAIN_ATTRACTORS,
    folds: int | None = None,
) -> Dataset:
    """Up to the study's limit. Those with more attractors are `test_only`."""
    examples = study.corpus.examples_in_brief(task, "attractors")
    study.tell_of(study.corpus, task)
    # A sentence with one hard verb is tested with all its verbs, so none of it is trained on.
    hard = frozenset(examples.filter(pl.col("attractors") > max_train_attractors)["sort_key"])
    is_hard = pl.col("sort_key").is_in(hard)
    if not folds:
        # Before the limit, so that what is tested does not depend on what else is selected.
        easy, notices = without_leaks(examples.filter(~is_hard))
        study.tell(*notices)
        is_kept = pl.col("example_id").is_in(easy["example_id"].implode())
        examples = examples.filter(is_hard | is_kept)
    rows = study.corpus.examples_in_full(take(examples, study.limit))
    verbs = Dataset(name, study.corpus, rows, unit=study.target_unit(), test_only=hard)
    verbs = verbs.split(study, None, folds)
    if moved := verbs.rows.filter(is_hard, pl.col("split") != "test").height:
        study.tell(
            f"Moved to the test split: {counted(moved, 'example')} from sentences with more than "
            f"{counted(max_train_attractors, 'attractor')}.",
            detail=True,
        )
    tested = pl.when(is_hard).then(pl.lit("test")).otherwise("split")
    return replace(verbs, rows=verbs.rows.with_columns(split=tested))
