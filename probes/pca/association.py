"""What goes with a score: correlations, a regression, and the features enriched at its ends."""

from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from probes.pca.traits import Traits
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import (
    Estimate,
    divided,
    jackknife_interval,
    jackknife_sums,
    unit_indices,
    unit_sums,
)

FALSE_DISCOVERIES = 0.05
END_SHARE = 0.05
_SMALLEST_END = 10
_SAME_FEATURE = 0.7  # the overlap at which a feature only restates another, as NNP does PROPN


@dataclass(frozen=True)
class Enrichment:
    """Each array is (sets, features)."""

    inside: Array  # the share of the set's members that have the feature
    outside: Array  # the share of all others that have it
    odds_ratio: Array  # with a half added to each count, so that it is finite
    phi: Array  # the correlation between having the feature and being a member
    q: Array  # the false discovery rate at which it would be reported


def enriched_at_ends(traits: Traits, scores: Array, documents: Array) -> pl.DataFrame:
    """The discoveries at both ends of each column of `scores` (n, components)."""
    n, size = len(scores), end_size(len(scores))
    ranks = scores.argsort(axis=0, kind="stable").argsort(axis=0).T
    members = np.stack([ranks < size, ranks >= n - size], axis=1).reshape(-1, n)
    test = enrichment(traits.has, members, documents)
    columns = asdict(test)
    found: list[pl.DataFrame] = []
    for index, (pc, end) in enumerate(product(range(1, scores.shape[1] + 1), ("low", "high"))):
        order = np.argsort(-test.phi[index], kind="stable")
        passed = order[test.q[index, order] <= FALSE_DISCOVERIES]
        numbers = {name: values[index, passed] for name, values in columns.items()}
        found.append(
            traits.names[passed]
            .hstack(pl.DataFrame(numbers))
            .with_columns(pc=pc, end=pl.lit(end))
            .with_columns(redundant=repeats_earlier(traits.has[:, passed], _SAME_FEATURE))
        )
    return pl.concat(found).select("pc", "end", pl.exclude("pc", "end"))


def end_size(n: int) -> int:
    """How many of `n` scores make an end of a component."""
    return min(max(round(END_SHARE * n), _SMALLEST_END), n // 2)


def enrichment(has: Any, members: Array, documents: Array) -> Enrichment:
    """Fisher's one-sided exact test of each feature in each set, corrected over all of them.

    `has` is sparse (n, features) of 0 and 1, with no constant column; `members` is (sets, n).
    A document's rows tend to share both features and scores, so the counts are first divided by
    the design effect (Rao and Scott 1981). A whole document at one end then counts about once.
    """
    from scipy.stats import false_discovery_control, hypergeom

    n = members.shape[1]
    both = np.asarray(members.astype(np.float64) @ has)
    size, having = members.sum(axis=1, keepdims=True) * 1.0, np.asarray(has.sum(axis=0)) * 1.0
    others, lacking = having - both, size - both

    neighbours = np.bincount(documents)[documents].mean() - 1
    in_sets, in_features = (_resemblance(each, documents) for each in (members.T, has))
    design_effect = 1 + neighbours * np.outer(in_sets, in_features)
    counts = np.rint([count / design_effect for count in (both, n, having, size)]).reshape(4, -1)
    # Most features are rare and share their counts, and the exact test is slow.
    distinct, which = np.unique(counts, axis=1, return_inverse=True)
    p = hypergeom.sf(distinct[0] - 1, *distinct[1:])[which.ravel()].clip(0, 1)
    return Enrichment(
        inside=both / size,
        outside=others / (n - size),
        odds_ratio=(both + 0.5) * (n - size - others + 0.5) / ((lacking + 0.5) * (others + 0.5)),
        phi=(n * both - size * having) / np.sqrt(size * (n - size) * having * (n - having)),
        q=false_discovery_control(p).reshape(both.shape) if p.size else both,
    )


def _resemblance(marks: Any, documents: Array) -> Array:
    """For each column of 0 and 1, its correlation between two rows of one document."""
    sizes, sums = np.bincount(documents), unit_sums(marks * 1.0, documents)
    pairs, share = sizes @ (sizes - 1), sums.sum(axis=0) / len(documents)
    squares = np.square(sums - np.outer(sizes, share)).sum(axis=0) / (share * (1 - share))
    return np.asarray((squares - len(documents)) / max(pairs, 1)).clip(0, 1)


def repeats_earlier(has: Any, overlap: float) -> Array:
    """Which columns of `has`, sparse (n, k), share that much with an earlier one that stands.

    The overlap of two features is the number of rows with both, over the number with either.
    """
    both = (has.T @ has).toarray()
    sizes = both.diagonal()
    alike = both >= overlap * (sizes[:, None] + sizes - both)
    repeats = np.zeros(len(sizes), bool)
    for column in range(len(sizes)):
        repeats[column] = (alike[column, :column] & ~repeats[:column]).any()
    return repeats


def spearman_interval(x: Array, y: Array, groups: Array) -> Estimate:
    """Spearman's correlation, NaN if a side is constant. The jackknife keeps the ranks fixed."""
    from scipy.stats import rankdata

    a, b = (rankdata(values) - (len(values) + 1) / 2 for values in (x, y))
    terms = np.column_stack([np.ones(len(a)), a, b, a * a, b * b, a * b])
    n, sa, sb, saa, sbb, sab = jackknife_sums(terms, unit_indices(groups, len(a))).T
    spread = np.sqrt(np.maximum(0, (n * saa - sa**2) * (n * sbb - sb**2)))
    return jackknife_interval(divided(n * sab - sa * sb, spread), len(a), groups=groups)


def adjusted_r2(x: Array, y: Array) -> float:
    """The share of the variance of `y` (n,) that a linear fit on `x` (n, k) explains.

    Adjusted for the number of predictors, so that it is about zero for useless ones. NaN with
    fewer than two rows a coefficient.
    """
    x, y = x - x.mean(axis=0), y - y.mean()
    weights, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    if len(y) < 2 * (rank + 1) or not y.any():
        return np.nan
    unexplained = ((y - x @ weights) ** 2).sum() / (y**2).sum()
    return float(1 - unexplained * (len(y) - 1) / (len(y) - rank - 1))
