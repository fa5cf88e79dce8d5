"""The claims of Nikolaev and Padó (2023), each decided by a rule that was fixed before any run."""

from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from probes.pca.selection import PAPER_LAYERS, layer_like
from probes.reproduction.evidence import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Claim,
    Decision,
    Evidence,
    NotRun,
    above,
    all_of,
    shown,
)
from probes.shared.statistics.intervals import Estimate
from probes.shared.statistics.resampling import bootstrap_sums

STRONG = 0.5


def the_pooler_is_redundant(evidence: Evidence) -> Decision:
    share = evidence.estimate("pca", "explained_variance", site="pooler", pc=1)
    return above(share, 0.5), f"PC 1 explains {shown(share, '{:.3f}')}."


def redundancy_grows_with_depth(evidence: Evidence) -> Decision:
    layers = sorted({layer_like(evidence.model, layer) for layer in PAPER_LAYERS})
    scores = evidence.view("pca", "component_scores").filter(site="ff", pc=1).sort("sentence_id")
    if set(scores["layer"]) != set(layers):
        raise NotRun("There are no root vectors.")
    shares = {}
    for layer in layers:
        rows = scores.filter(layer=layer)
        terms = rows.select(pl.col("score") ** 2, "squared_norm").cast(pl.Float64).to_numpy()
        sums = bootstrap_sums(terms, rows["sentence_id"].to_numpy())
        shares[layer] = sums[:, 0] / sums[:, 1]
    steps = {}
    for lower, upper in pairwise(layers):
        rise = shares[upper] - shares[lower]
        low, high = np.quantile(rise[1:], [0.025, 0.975])
        steps[f"{lower} to {upper}"] = Estimate(rise[0], low, high, rows.height)
    rises = ", and ".join(f"by {shown(rise)} from layer {name}" for name, rise in steps.items())
    return all_of([above(rise) for rise in steps.values()]), f"PC 1's share changes {rises}."


def components_follow_length(roots: str, evidence: Evidence) -> Decision:
    """`roots` names the experiment for the root vectors. The pooler is the same either way."""
    rows = pl.concat(
        evidence.metric(name, "spearman_length", site=site)["layer", "pc", "value", "low", "high"]
        for name, site in (("pca", "pooler"), (roots, "ff"))
    ).drop_nulls("value")
    verdicts, strongest = [], []
    for (layer,), each in rows.filter(pl.col("pc") <= 5).group_by("layer", maintain_order=True):
        surely = ((each["low"] >= STRONG) | (each["high"] <= -STRONG)).any()
        surely_not = ((each["low"] > -STRONG) & (each["high"] < STRONG)).fill_null(False).all()
        verdicts.append(HOLDS if surely else FAILS if surely_not else UNDECIDED)
        best = max(each.iter_rows(named=True), key=lambda row: abs(row["value"]))
        setting = "the pooler" if layer is None else f"layer {layer}"
        strongest.append(f"{setting} {abs(best['value']):.2f} (PC {best['pc']})")
    return all_of(verdicts), f"The strongest correlations: {', '.join(strongest)}."


_LENGTH = "Each setting has a correlation of 0.5 or more among its first five components."

CLAIMS = [
    Claim(
        "The pooler is highly redundant",
        "PC 1 explains more than half.",
        "pca",
        the_pooler_is_redundant,
    ),
    Claim(
        "Root vectors grow more redundant with depth",
        "PC 1's share at layer 11 is above layer 6's, and that above layer 3's.",
        "pca",
        redundancy_grows_with_depth,
    ),
    *(
        Claim(
            f"Components follow sentence length ({how})",
            _LENGTH,
            name,
            partial(components_follow_length, name),
        )
        for name, how in (("pca", "masked"), ("pca-as-published", "as published"))
    ),
]
