"""The claims of Jawahar et al. (2019), each decided by a rule that was fixed before any run."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from probes.agreement.probe import BUCKET
from probes.pca.selection import layer_like
from probes.reproduction.evidence import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Claim,
    Decision,
    DoesNotApply,
    Evidence,
    NotRun,
    above,
    in_resamples,
    shown,
    strength,
)
from probes.reproduction.experiments import CAPTION_READINGS, EXAMPLE, lack_of_head
from probes.reproduction.resampling import (
    from_resamples,
    hits_by_layer,
    resampled_accuracy,
    resampled_nmi,
)
from probes.senteval.probe import TASKS
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval

# Word positions from 1, in the example: each determiner to its noun, and "keys" to "are".
EXAMPLE_ARCS = {1: 2, 4: 5, 8: 9, 2: 6}
NEAR_THE_BEST = 0.02


def lower_layers_hold_phrases(evidence: Evidence) -> Decision:
    clusters, at = evidence.grouped_view("spans", "clusters"), partial(layer_like, evidence.model)
    nmi = {
        layer: resampled_nmi(rows)
        for (layer,), rows in clusters.group_by("layer", maintain_order=True)
    }
    spans = clusters["example_id"].n_unique()

    def mean_of(first: int, last: int) -> Array:
        return np.asarray(np.mean([nmi[layer] for layer in range(at(first), at(last) + 1)], axis=0))

    lower, upper = mean_of(1, 4), mean_of(9, 12)
    lead = from_resamples(lower - upper, spans)
    beating = [layer for layer in nmi if above(from_resamples(nmi[layer] - nmi[0], spans)) == HOLDS]
    return above(lead), (
        f"Mean NMI is {lower[0]:.2f} in layers {at(1)}–{at(4)} and {upper[0]:.2f} in layers "
        f"{at(9)}–{at(12)}: a lead of {shown(lead)}. "
        f"Layers above layer 0, which knows only the words: {_listed(beating)}."
    )


def surface_then_syntax_then_semantics(evidence: Evidence) -> Decision:
    best: dict[str, list[Array]] = {"surface": [], "syntactic": [], "semantic": []}
    for task, name in evidence.sentence_tasks().items():
        if task in TASKS:
            predictions = evidence.grouped_view(name, "predictions").filter(task=task)
            layers, accuracy = resampled_accuracy(predictions)
            tied = accuracy == accuracy.max(axis=1, keepdims=True)
            best[TASKS[task].level].append(tied @ layers / tied.sum(axis=1))
    if lacking := [group for group, tasks in best.items() if not tasks]:
        raise NotRun(f"No task of these groups ran: {', '.join(lacking)}.")
    means = {group: np.mean(tasks, axis=0) for group, tasks in best.items()}
    share = float(np.all([a < b for a, b in pairwise(means.values())], axis=0)[1:].mean())
    listed = ", ".join(f"{group} {mean[0]:.1f}" for group, mean in means.items())
    numbers = f"Mean best layers: {listed}; in that order in {share:.1%} of resamples."
    return in_resamples(share), numbers


def untrained_wins_on_length(evidence: Evidence) -> Decision:
    if not (name := evidence.sentence_tasks().get("sentence_length")):
        raise NotRun("The task on sentence length did not run.")
    top = evidence.model.info.depth
    gain = evidence.estimate(name, "gain", task="sentence_length", layer=top)
    verdict = {HOLDS: FAILS, FAILS: HOLDS}.get(above(gain), UNDECIDED)
    return verdict, (
        f"Trained minus untrained at {evidence.layer_name(12)}: "
        f"{shown(gain, '{:+.1f}', 100)} points."
    )


def middle_layers_are_best(name: str, evidence: Evidence) -> Decision:
    at, top = partial(layer_like, evidence.model), evidence.model.info.depth
    middle = evidence.metric(name, "dev_accuracy").filter(pl.col("layer").is_between(at(5), at(9)))
    layer = max(middle.iter_rows(named=True), key=lambda row: row["value"])["layer"]
    groups, layers, hits = hits_by_layer(evidence.grouped_view(name, "predictions"))
    differences = hits[:, layers.index(layer)] - hits[:, layers.index(top)]
    lead = difference_interval(differences, groups)
    return above(lead), (
        f"Layer {layer}, the best of {at(5)}–{at(9)}, minus layer {top}: "
        f"{shown(lead, '{:+.1f}', 100)} points on all test sentences."
    )


def attractors_need_depth(name: str, evidence: Evidence) -> Decision:
    tested = evidence.grouped_view(name, "predictions")
    pure = evidence.corpus(name).examples.filter(BUCKET.is_not_null())
    tested = tested.join(pure, on="example_id", how="semi", maintain_order="left")
    firsts = []
    for bucket in ([0], [3, 4]):
        rows = tested.filter(pl.col("attractors").is_in(bucket))
        if rows["sentence_id"].n_unique() < 30:
            return UNDECIDED, "This needs 30 test sentences without attractors, and 30 with 3–4."
        layers, accuracy = resampled_accuracy(rows)
        near = accuracy >= accuracy.max(axis=1, keepdims=True) - NEAR_THE_BEST
        firsts.append(layers[near.argmax(axis=1)])
    none, many = firsts
    share = float((many > none)[1:].mean())
    return in_resamples(share), (
        f"Layer {none[0]} with no attractor, layer {many[0]} with three to four; "
        f"deeper in {share:.1%} of resamples."
    )


def a_tree_fits_best(evidence: Evidence) -> Decision:
    errors = evidence.grouped_view("tpdn", "tpdn_errors").pivot(
        "scheme", index=["layer", "sentence_id", "group"], values="squared_error"
    )
    if "tree" not in errors:
        raise NotRun("The corpus has no trees.")
    closest = []
    for (layer,), rows in errors.group_by("layer", maintain_order=True):
        paired = partial(difference_interval, groups=rows["group"], of_hits=False)
        leads = (
            _Lead(layer, other.name, paired(other - rows["tree"]))
            for other in rows.drop("layer", "sentence_id", "group", "tree")
        )
        closest.append(min(leads, key=_Lead.strength))
    won, lost = (
        [lead.layer for lead in closest if above(lead.size) == verdict]
        for verdict in (HOLDS, FAILS)
    )
    # The tree wins at more than half of the layers exactly if it wins at the median one.
    median = sorted(closest, key=_Lead.strength, reverse=True)[len(closest) // 2]
    return above(median.size), (
        f"The tree is best at {len(won)} of {len(closest)} layers ({_listed(won)}). Layers at "
        f"which another scheme is better: {_listed(lost)}. Layer {median.layer} decides the "
        f"majority: the tree leads {median.rival} by {shown(median.size, '{:+.3g}', 1000)} "
        "in error × 1000."
    )


class _Lead(NamedTuple):
    """By how much the tree's error is lower than another scheme's."""

    layer: int
    rival: str
    size: Estimate

    def strength(self) -> tuple[int, float]:
        return strength(self.size)


def one_head_shows_the_tree(reading: str, weights: str, evidence: Evidence) -> Decision:
    if lack := lack_of_head(evidence.model, *CAPTION_READINGS[reading]):
        raise DoesNotApply(lack)

    def found(kind: str) -> tuple[int, str]:
        parents = evidence.view(f"attention-{reading}-{kind}", "arcs")["parent"].to_list()
        arcs = sum(parents[word - 1] == parent for word, parent in EXAMPLE_ARCS.items())
        return (
            arcs,
            f"{arcs} of the 4 arcs with {kind} attention (heads {' '.join(map(str, parents))})",
        )

    (arcs, main), (_, other) = found(weights), found("log" if weights == "raw" else "raw")
    return HOLDS if arcs == len(EXAMPLE_ARCS) else FAILS, f"{main}; {other}."


def _listed(layers: list[int]) -> str:
    return ", ".join(map(str, layers)) or "none"


_MIDDLE = "The best of layers 5–9, chosen on validation data, is above layer 12."
_DEEPER = (
    "The first layer within 2 points of the best is deeper at 3–4 attractors than at none, "
    "in 95% of resamples."
)
_ARCS = f"For “{EXAMPLE}”, it has the three determiner arcs and the subject arc."
_POSITIONS = (("agreement", "at the mask"), ("agreement-as-published", "at the script's position"))

CLAIMS = [
    Claim(
        "Lower layers hold phrases better",
        "Mean NMI of layers 1–4 is above that of 9–12.",
        "Mean NMI is 0.35 in layers 1–4 and 0.18 in layers 9–12.",
        "spans",
        "phrases",
        lower_layers_hold_phrases,
    ),
    Claim(
        "Surface, then syntax, then semantics",
        "The groups' mean best layers come in that order, in 95% of resamples.",
        "Mean best layers: surface 3.5, syntactic 7.3, semantic 8.6.",
        "senteval",
        "tasks",
        surface_then_syntax_then_semantics,
    ),
    Claim(
        "Untrained beats trained on sentence length, high up",
        "At layer 12, the untrained model is above the trained one.",
        "Trained minus untrained at layer 12: −21.4 points.",
        "senteval",
        "tasks",
        untrained_wins_on_length,
    ),
    *(
        Claim(
            f"Middle layers are best for agreement ({where})",
            _MIDDLE,
            "Layer 8 or 9 is best for each count of attractors, 1.6 to 12.9 points above layer 12.",
            name,
            "agreement",
            partial(middle_layers_are_best, name),
        )
        for name, where in _POSITIONS
    ),
    *(
        Claim(
            f"More attractors need deeper layers ({where})",
            _DEEPER,
            "Layer 4 with no attractor, layer 8 with three, and layer 9 with four.",
            name,
            "agreement",
            partial(attractors_need_depth, name),
        )
        for name, where in _POSITIONS
    ),
    Claim(
        "A tree scheme fits best",
        "It fits better than every other scheme at more than half of the layers.",
        "The tree is best at 8 of 12 layers (5 to 12).",
        "tpdn",
        "roles",
        a_tree_fits_best,
    ),
    Claim(
        "One head shows the example's tree (layer 2, head 11, as captioned)",
        f"{_ARCS} Decided on raw attention, as in the script.",
        "All 4 arcs, in a figure whose caption names this head.",
        "attention-captioned-raw",
        "tree",
        partial(one_head_shows_the_tree, "captioned", "raw"),
    ),
    Claim(
        "One head shows the example's tree (layer 11, head 2)",
        f"{_ARCS} Decided on log attention, which is our choice.",
        "All 4 arcs, in a figure whose caption has the two numbers the other way round.",
        "attention-swapped-log",
        "tree",
        partial(one_head_shows_the_tree, "swapped", "log"),
    ),
]
