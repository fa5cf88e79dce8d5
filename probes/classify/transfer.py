"""Training on one corpus and testing on others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from features.errors import UserError
from features.messages import counted
from features.study import Study
from probes.shared.folds import has_own_test_split
from probes.shared.labels.finding import Labels
from probes.shared.labels.two_targets import has_two

Reader = Callable[[str, str | None], Labels]  # from a corpus's name or path, and a group's name


def parts_for_transfer(
    study: Study, labels: Labels, sources: Sequence[str], read: Reader, group: str | None
) -> dict[str, Labels]:
    """The rows that train and tune, as `labels`, and then those to test of each corpus."""
    fitted = replace(labels, rows=labels.rows.filter(pl.col("split") != "test"))
    parts = {"labels": fitted}
    for source in sources:
        other = _with_groups_if_any(study, source, read, group)
        if (other.corpus.hash, other.name) != (labels.corpus.hash, labels.name):
            tested = _tested_rows(study, fitted, other)
        elif len(sources) > 1:
            other, tested = labels, labels.rows.filter(split="test")
        else:
            raise UserError("--test-corpus is the corpus that is trained on. Leave it out.")
        name = other.corpus.name
        tested = tested.with_columns(split=pl.lit("test"), test_corpus=pl.lit(name))
        parts[f"test {name}"] = replace(other, rows=tested)
    return parts


def check_all_tested(parts: dict[str, Labels], rows: pl.DataFrame) -> None:
    """`rows` are those that are left of the `parts`."""
    for key, part in parts.items():
        if key != "labels" and key not in rows["part"]:
            raise UserError(
                f"No example of {part.corpus.name} is left to test: its sentences are trained on, "
                "or --limit is too small. Raise it, or leave that --test-corpus out."
            )


def _with_groups_if_any(study: Study, source: str, read: Reader, group: str | None) -> Labels:
    try:
        return read(source, group)
    except UserError:
        plain = read(source, None)  # raises again, unless the group was the cause
    study.tell(
        f"{plain.corpus.name} does not give every example a {group}, so it is tested without "
        "--group: each of its sentences counts as a draw of its own."
    )
    return plain


def _tested_rows(study: Study, fitted: Labels, other: Labels) -> pl.DataFrame:
    name = other.corpus.name
    if fitted.rows["word_id"].is_null().all() != other.rows["word_id"].is_null().all():
        raise UserError("One corpus labels words and the other sentences. They must be alike.")
    if has_two(fitted.rows) != has_two(other.rows):
        raise UserError(
            "One corpus has two targets an example, and the other not. They must be alike."
        )
    published = has_own_test_split(other.corpus)
    study.tell(
        f"Training and tuning on {fitted.corpus.name}; testing on "
        f"{'the test split' if published else 'all'} of {name}.",
        detail=True,
    )
    tested = other.rows.filter(split="test") if published else other.rows
    if "group" not in tested or "group" not in fitted.rows:
        return tested
    unseen = tested.join(fitted.rows, on="group", how="anti", maintain_order="left")
    if unseen.is_empty():
        raise UserError(
            f"Every group of {name} is also trained on. Choose another --group, or none."
        )
    if seen := tested.height - unseen.height:
        study.tell(f"{counted(seen, 'example')} of {name} kept out: their group is trained on.")
    return unseen
