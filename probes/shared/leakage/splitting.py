"""A run's own splits: the corpus's, changed where they would divide a group.

Groups are looked for after --limit, among the rows that are used, so a small run stays cheap.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from features.corpora.splits import HELD_OUT, SPLITS, made_splits
from features.errors import UserError
from features.messages import counted
from features.store.corpus import Corpus
from features.study import Study
from probes.shared.folds import divided_groups, groups_of, split_by_group, without_leaks
from probes.shared.leakage.groups import can_split, find_groups
from probes.shared.leakage.inputs import WHOLE_INPUT, with_inputs
from probes.shared.statistics.arrays import Array

UNEVEN = 0.05  # how far a held-out split's size, or its mix of labels, may be from the plan
NOTABLE = 0.05  # of the inputs. Less grouping than this is only a detail.


@dataclass(frozen=True)
class Splitter:
    study: Study
    corpus: Corpus
    tell: Callable[..., None]  # as `Study.tell`
    published: Sequence[str]  # the splits that are not ours to change
    folds: int | None = None  # which then take the splits' place
    position: Sequence[str] = ()  # the columns that tell the vectors of one input apart

    def split(self, rows: pl.DataFrame, strata: Array) -> pl.DataFrame:
        """With the columns `group` and `split` as the run uses them."""
        # The user's own --group overrules even a publisher.
        divided = divided_groups(rows).len()
        is_forced = rows["group"].count() and (divided or rows["split"].n_unique() < len(SPLITS))
        rows = self.grouped(rows, strata)
        if self.folds:
            return rows
        if is_forced and (groups := rows["group"].n_unique()) < len(SPLITS):
            raise UserError(
                f"Three splits need three groups, not {groups}. Choose another --group."
            )
        made = SPLITS if is_forced else made_splits(self.published)
        if is_forced and made != made_splits(self.published):
            why = f"divide {divided:,} of them" if divided else "leave a split empty"
            self.tell(f"Split again by whole groups, since the data's own splits {why}.")
        if made and (rows["group"].count() or _repeats_texts(rows)):
            rows = self._with_whole_groups(rows, strata, made)
        self._tell_of_published_leaks(rows)
        return rows

    def grouped(self, rows: pl.DataFrame, strata: Array) -> pl.DataFrame:
        rows = with_inputs(self.corpus, rows)
        if rows.is_empty() or not self.study.settings.grouping:
            nothing = pl.lit(None, pl.String)
            return rows.with_columns(
                named_group="group", twin="sort_key", normalised=WHOLE_INPUT, question=nothing
            )
        are_enough = partial(can_split, strata=strata, folds=self.folds)
        found = find_groups(self.corpus, rows, strata, are_enough)
        if found.by:
            inputs, groups = rows["sort_key"].n_unique(), groups_of(found.rows).max()
            is_ours = self.folds or len(self.published) < 2 or self.corpus.is_table
            self.tell(
                f"Grouped by {', and by '.join(found.by)}: {counted(rows.height, 'example')} in "
                f"{groups:,} independent groups. --no-grouping turns this off.",
                detail=not is_ours or groups > (1 - NOTABLE) * inputs,
            )
        for what in found.too_few if self.folds or made_splits(self.published) else ():
            self.tell(
                f"Not grouped by {what}: that leaves too few groups to train and test on. "
                "A probe may pass by recognising them, so use data with more."
            )
        return found.rows

    def _with_whole_groups(
        self, rows: pl.DataFrame, strata: Array, made: Sequence[str]
    ) -> pl.DataFrame:
        """A divided group follows one of its rows, unless that leaves the splits uneven."""
        is_ours = rows["split"].is_in(made).to_numpy()
        rows, strata = rows.with_row_index("order"), strata[is_ours]
        ours = rows.filter(is_ours)
        first = pl.col("split").sort_by("sort_key", "split").first()
        ours = ours.with_columns(first.over(pl.Series(groups_of(ours))))
        if _repeats_texts(ours) or not _are_even(ours["split"], strata, made):
            ours = split_by_group(ours, strata, made)
            self.tell("The splits were made from whole groups, stratified by label.", detail=True)
        ours, notices = without_leaks(ours, self.position, same="twin")
        self.tell(*notices)
        return pl.concat([ours, rows.filter(~is_ours)]).sort("order").drop("order")

    def _tell_of_published_leaks(self, rows: pl.DataFrame) -> None:
        tested = rows.filter(split="test")
        shared = tested.join(rows.filter(split="train"), on="group", how="semi").height
        if self.corpus.is_table and shared > NOTABLE * tested.height:
            self.tell(
                f"The data's own splits are kept, though {shared:,} of {tested.height:,} test "
                "examples share a group with training (leakage). --folds keeps groups whole."
            )


def split_sentences(study: Study, sentences: pl.DataFrame) -> pl.DataFrame:
    """For a probe without labels: with `group` and `split` as the run uses them."""
    splitter = Splitter(study, study.corpus, study.tell, study.corpus.published_splits)
    rows = sentences.with_columns(group=pl.lit(None, pl.String))
    return splitter.split(rows, np.zeros(rows.height, int))


def with_groups(
    study: Study, corpus: Corpus, rows: pl.DataFrame, strata: Array | None = None
) -> pl.DataFrame:
    """For rows that are only scored: with the `group` that is one unit in intervals."""
    strata = np.zeros(rows.height, int) if strata is None else strata
    return Splitter(study, corpus, study.tell, SPLITS).grouped(rows, strata)


def _repeats_texts(rows: pl.DataFrame) -> bool:
    """In different contexts. The stored splits, which go by the text alone, are then no guide."""
    return rows["text"].n_unique() < (1 - NOTABLE) * rows["sort_key"].n_unique()


def _are_even(splits: pl.Series, strata: Array, made: Sequence[str]) -> bool:
    for name in made[1:]:
        own = (splits == name).to_numpy()
        if not own.any() or abs(own.mean() - HELD_OUT) > UNEVEN:
            return False
        mix = np.bincount(strata, own) / own.sum()
        if np.abs(mix - np.bincount(strata) / len(strata)).sum() / 2 > UNEVEN:
            return False
    return True
