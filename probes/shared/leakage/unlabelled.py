"""The groups of unlabelled text, for the probes that describe vectors."""

import numpy as np
import polars as pl

from features.store.frames import rows_with
from features.study import Study
from probes.shared.folds import groups_of
from probes.shared.leakage.groups import find_groups
from probes.shared.leakage.inputs import with_inputs
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import group_indices


def sentence_groups(study: Study, rows: pl.DataFrame, fewest: int = 10) -> pl.Series:
    """A number for the group of each row's sentence.

    With fewer groups than `fewest`, an interval is about more sentences of the same ones.
    """
    corpus, ids = study.corpus, rows["sentence_id"]
    texts = rows_with(
        corpus.scan("sentences").select("sentence_id", "text", "sort_key"), ids.unique()
    )
    texts = corpus.by_whole_input(texts).with_columns(group=pl.lit(None, pl.String))
    if study.settings.grouping and texts.height:
        texts, strata = with_inputs(corpus, texts), np.zeros(texts.height, int)
        texts = find_groups(corpus, texts, strata, lambda groups: groups.max() + 1 >= fewest).rows
    return ids.replace_strict(texts["sentence_id"], pl.Series(groups_of(texts))).alias("group")


def numbered(groups: pl.Series) -> Array:
    """From 0 and without gaps, which rows that were left out may have made."""
    return group_indices(groups, groups.len())


def shared_out(groups: Array, parts: int) -> Array:
    """Each row's part, from 0. Whole groups are dealt out in one fixed, shuffled order."""
    return np.asarray(np.random.default_rng(0).permutation(groups.max() + 1)[groups] % parts)
