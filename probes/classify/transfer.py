"""Training on one corpus and testing on another."""

from dataclasses import replace

import polars as pl

from features.errors import UserError
from features.messages import counted
from features.study import Study
from probes.shared.folds import has_own_test_split
from probes.shared.labels.finding import Labels


def split_for_transfer(study: Study, labels: Labels, other: Labels) -> tuple[Labels, Labels]:
    """The part of `labels` that trains and tunes, and the part of `other` that is tested."""
    name = other.corpus.name
    if (other.corpus.hash, other.name) == (labels.corpus.hash, labels.name):
        raise UserError("--test-corpus is the corpus that is trained on. Leave it out.")
    if labels.rows["word_id"].is_null().all() != other.rows["word_id"].is_null().all():
        raise UserError("One corpus labels words and the other sentences. They must be alike.")
    published = has_own_test_split(other.corpus)
    study.tell(
        f"Training and tuning on {labels.corpus.name}; testing on "
        f"{'the test split' if published else 'all'} of {name}."
    )
    fitted = labels.rows.filter(pl.col("split") != "test")
    tested = other.rows.filter(split="test") if published else other.rows
    if "group" in tested and "group" in fitted:
        unseen = tested.join(fitted, on="group", how="anti", maintain_order="left")
        if unseen.is_empty():
            raise UserError(
                f"Every group of {name} is also trained on. Choose another --group, or none."
            )
        if seen := tested.height - unseen.height:
            study.tell(f"{counted(seen, 'example')} of {name} kept out: their group is trained on.")
        tested = unseen
    tested = tested.with_columns(split=pl.lit("test"))
    return replace(labels, rows=fitted), replace(other, rows=tested)
