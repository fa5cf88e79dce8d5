"""The claims of Nikolaev and Padó (2023), and the rule that decides each."""

from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from probes.pca.selection import PAPER_LAYERS, layer_like
from probes.reproduction.evidence import (
    Claim,
    Decision,
    DoesNotApply,
    Evidence,
    NotRun,
    above,
    absolute,
    all_of,
    shown,
    strength,
)
from probes.reproduction.experiments import PAPERS
from probes.reproduction.resampling import bootstrap_sums
from probes.shared.statistics.intervals import Estimate

STRONG = 0.5


def the_pooler_is_redundant(evidence: Evidence) -> Decision:
    evidence.require("pooler")
    share = evidence.estimate("pca", "explained_variance", site="pooler", pc=1)
    return above(share, 0.5), f"PC 1 explains {shown(share, '{:.1%}')} of the variance."


def redundancy_grows_with_depth(evidence: Evidence) -> Decision:
    evidence.require("ff")
    layers = sorted({layer_like(evidence.model, layer) for layer in PAPER_LAYERS})
    if len(layers) < len(PAPER_LAYERS):
        raise DoesNotApply("This model has too few layers to stand for the paper's 3, 6 and 11.")
    scores = evidence.grouped_view("pca", "component_scores").filter(site="ff", pc=1)
    if set(scores["layer"]) != set(layers):
        raise NotRun("There are no root vectors.")
    shares = {}
    for layer in layers:
        rows = scores.filter(layer=layer)
        terms = rows.select(pl.col("score") ** 2, "squared_norm").cast(pl.Float64).to_numpy()
        sums = bootstrap_sums(terms, rows["group"].to_numpy())
        shares[layer] = sums[:, 0] / sums[:, 1]
    rises = []
    for lower, upper in pairwise(layers):
        rise = shares[upper] - shares[lower]
        low, high = np.quantile(rise[1:], [0.025, 0.975])
        rises.append(Estimate(rise[0], low, high, rows.height))
    levels = ", ".join(
        f"{shares[ours][0]:.1%} at {evidence.layer_name(papers)}"
        for ours, papers in zip(layers, PAPER_LAYERS, strict=True)
    )
    changes = " and ".join(shown(rise, "{:+.1f}", 100) for rise in rises)
    return all_of(list(map(above, rises))), f"PC 1 explains {levels}: steps of {changes} points."


def components_follow_length(name: str, layer: int | None, evidence: Evidence) -> Decision:
    """Of the root vectors at one of the paper's layers; with no layer, of the pooler."""
    site, ours = ("ff", layer_like(evidence.model, layer)) if layer else ("pooler", None)
    evidence.require(site)
    rows = evidence.metric(name, "spearman_length", site=site, layer=ours).drop_nulls("value")
    if rows.is_empty():
        raise NotRun("The experiment ran, but could not measure this.")
    correlations = {
        pc: absolute(Estimate(*numbers))
        for pc, *numbers in rows.filter(pl.col("pc") <= 5)["pc", "value", "low", "high", "n"].rows()
    }
    # One component is enough, so the one that comes closest to holding decides.
    pc = max(correlations, key=lambda pc: strength(correlations[pc], STRONG))
    where = f" at {evidence.layer_name(layer)}" if layer else ""
    words = f"PC {pc}{where} has a correlation of {shown(correlations[pc], '{:.2f}')}."
    return above(correlations[pc], STRONG), words


_LENGTH = "One of the first five has an absolute correlation of 0.5 or more with length."

CLAIMS = [
    Claim(
        "The pooler is highly redundant",
        "PC 1 explains more than half.",
        "PC 1 explains more than 50% of the variance.",
        "pca",
        "components",
        the_pooler_is_redundant,
    ),
    Claim(
        "Root vectors grow more redundant with depth",
        "PC 1's share at layer 11 is above layer 6's, and that above layer 3's.",
        "PC 1 explains 3% at layer 3, 5% at layer 6, 25% at layer 11.",
        "pca",
        "components",
        redundancy_grows_with_depth,
    ),
    Claim(
        "Components follow sentence length (the pooler)",
        _LENGTH,
        "PC 3 has a correlation of 0.57.",
        "pca",
        "pooler",
        partial(components_follow_length, "pca", None),
    ),
    *(
        Claim(
            f"Components follow sentence length (layer {layer}, {how})",
            _LENGTH,
            f"PC 1 at layer {layer} has a correlation of {abs(printed):.2f}.",
            name,
            section,
            partial(components_follow_length, name, int(layer)),
        )
        for layer, printed in PAPERS["nikolaev"]["first_component_and_length"].items()
        for how, name, section in (
            ("masked", "pca", "components"),
            ("as published", "pca-as-published", "padding"),
        )
    ),
]
