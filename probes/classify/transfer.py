"""Training on one corpus and testing on others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from features import UserError
from features.messages import counted
from probes import Study
from probes.shared.folds import has_own_test_split
from probes.shared.labels.dataset import Dataset
from probes.shared.labels.units import at_unit
from probes.shared.leakage.inputs import occurs_in

Reader = Callable[[str, str | None], Dataset]  # from a corpus's name or path, and a group's name


def with_test_corpora(
    study: Study, dataset: Dataset, sources: Sequence[str], read: Reader, group: str | None
) -> Dataset:
    """The examples that train and tune, and then those to test of each corpus."""
    assert dataset.unit
    fitted = dataset.where(pl.col("split") != "test")
    corpora, tests = {}, {}
    for source in sources:
        other = _with_groups_if_any(study, source, read, group)
        if (other.corpus.hash, other.name) != (dataset.corpus.hash, dataset.name):
            tested = _tested_rows(study, fitted, at_unit(study, other, dataset.unit))
        elif len(sources) > 1:
            other, tested = dataset, dataset.rows.filter(split="test")
        else:
            raise UserError("--test-corpus is the corpus that is trained on. Leave it out.")
        name = other.corpus.name
        corpora[name] = other.corpus
        tests[name] = tested.with_columns(split=pl.lit("test"), test_corpus=pl.lit(name))
    rows = pl.concat([fitted.rows, *tests.values()], how="diagonal_relaxed")
    return replace(dataset, rows=rows, test_corpora=corpora)


def check_all_tested(dataset: Dataset) -> None:
    for name in dataset.test_corpora:
        if name not in dataset.rows["test_corpus"]:
            raise UserError(
                f"No example of {name} is left to test. Raise --limit, or leave that "
                "--test-corpus out."
            )


def _with_groups_if_any(study: Study, source: str, read: Reader, group: str | None) -> Dataset:
    try:
        return read(source, group)
    except UserError:
        plain = read(source, None)  # raises again, unless the group was the cause
    study.tell(
        f"{plain.corpus.name} does not give every example a {group}, so it is tested without "
        "--group."
    )
    return plain


def _tested_rows(study: Study, fitted: Dataset, other: Dataset) -> pl.DataFrame:
    name = other.corpus.name
    if fitted.rows["word_id"].is_null().all() != other.rows["word_id"].is_null().all():
        raise UserError("One corpus labels words and the other sentences. They must be alike.")
    if fitted.has_two_targets != other.has_two_targets:
        raise UserError(
            "One corpus has two targets an example, and the other not. They must be alike."
        )
    published = has_own_test_split(other.corpus)
    study.tell(
        f"Training and tuning on {fitted.corpus.name}; testing on "
        f"{'the test split' if published else 'all'} of {name}.",
        detail=True,
    )
    other = other.where(pl.col("split") == "test") if published else other
    tested = replace(other, is_numeric=fitted.is_numeric).limited(study.limit).grouped(study).rows
    shared = {
        "text": ["normalised", *fitted.position],
        "group": ["named_group"],
        "question": ["question"],
    }
    for what, columns in shared.items():
        is_known = occurs_in(tested, fitted.rows, columns)
        if tested.height and is_known.all():
            raise UserError(
                f"Every {what} of {name} is also trained on, so nothing is left to test. Choose "
                "another --test-corpus or --group, or give --no-grouping."
            )
        if known := int(is_known.sum()):
            study.tell(
                f"{counted(known, 'example')} of {name} left out: their {what} also occurs in "
                "training (leakage)."
            )
        tested = tested.filter(~is_known)
    return tested
