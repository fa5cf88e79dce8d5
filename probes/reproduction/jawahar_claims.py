"""The claims of Jawahar et al. (2019), each decided by a rule that was fixed before any run."""

from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import sparse, special

from probes.agreement.probe import BUCKET
from probes.pca.selection import layer_like
from probes.reproduction.evidence import (
    FAILS,
    HOLDS,
    UNDECIDED,
    Claim,
    Decision,
    Evidence,
    NotRun,
    above,
    in_resamples,
    shown,
)
from probes.reproduction.experiments import EXAMPLE
from probes.senteval.probe import TASKS
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate, difference_interval
from probes.shared.statistics.resampling import bootstrap_sums

# Word positions from 1, in the example: each determiner to its noun, and "keys" to "are".
EXAMPLE_ARCS = {1: 2, 4: 5, 8: 9, 2: 6}
NEAR_THE_BEST = 0.02


def lower_layers_hold_phrases(evidence: Evidence) -> Decision:
    clusters, at = evidence.view("spans", "clusters"), partial(layer_like, evidence.model)
    nmi = {
        layer: _resampled_nmi(rows)
        for (layer,), rows in clusters.group_by("layer", maintain_order=True)
    }
    spans = clusters["example_id"].n_unique()

    def mean_of(first: int, last: int) -> Array:
        return np.asarray(np.mean([nmi[layer] for layer in range(at(first), at(last) + 1)], axis=0))

    lead = _from_resamples(mean_of(1, 4) - mean_of(9, 12), spans)
    beating = [
        layer for layer in nmi if above(_from_resamples(nmi[layer] - nmi[0], spans)) == HOLDS
    ]
    return above(lead), (
        f"The lower layers lead by {shown(lead)}. "
        f"Layers above layer 0, which knows only the words: {_listed(beating)}."
    )


def surface_then_syntax_then_semantics(evidence: Evidence) -> Decision:
    best: dict[str, list[Array]] = {"surface": [], "syntactic": [], "semantic": []}
    for task, name in evidence.sentence_tasks().items():
        if task in TASKS:
            predictions = evidence.view(name, "predictions").filter(task=task)
            layers, accuracy = _resampled_accuracy(predictions)
            tied = accuracy == accuracy.max(axis=1, keepdims=True)
            best[TASKS[task].level].append(tied @ layers / tied.sum(axis=1))
    if not all(best.values()):
        raise NotRun("Not every group has a task that ran.")
    means = {group: np.mean(tasks, axis=0) for group, tasks in best.items()}
    share = float(np.all([a < b for a, b in pairwise(means.values())], axis=0)[1:].mean())
    listed = ", ".join(f"{group} {mean[0]:.1f}" for group, mean in means.items())
    numbers = f"Mean best layers: {listed}; in that order in {share:.1%} of resamples."
    return in_resamples(share), numbers


def untrained_wins_on_length(evidence: Evidence) -> Decision:
    name = evidence.sentence_tasks().get("sentence_length", "senteval")
    top = evidence.model.info.depth
    gain = evidence.estimate(name, "gain", task="sentence_length", layer=top)
    verdict = {HOLDS: FAILS, FAILS: HOLDS}.get(above(gain), UNDECIDED)
    return verdict, f"Trained minus untrained at layer {top}: {shown(gain, '{:+.1f}', 100)} points."


def middle_layers_are_best(name: str, evidence: Evidence) -> Decision:
    at, top = partial(layer_like, evidence.model), evidence.model.info.depth
    middle = evidence.metric(name, "dev_accuracy").filter(pl.col("layer").is_between(at(5), at(9)))
    layer = max(middle.iter_rows(named=True), key=lambda row: row["value"])["layer"]
    sentences, layers, hits = _hits(evidence.view(name, "predictions"))
    differences = hits[:, layers.index(layer)] - hits[:, layers.index(top)]
    lead = difference_interval(differences, sentences)
    return above(lead), f"Layer {layer} minus layer {top}: {shown(lead, '{:+.1f}', 100)} points."


def attractors_need_depth(name: str, evidence: Evidence) -> Decision:
    tested = evidence.view(name, "predictions")
    pure = evidence.corpus(name).examples.filter(BUCKET.is_not_null())
    tested = tested.join(pure, on="example_id", how="semi", maintain_order="left")
    firsts = []
    for bucket in ([0], [3, 4]):
        rows = tested.filter(pl.col("attractors").is_in(bucket))
        if rows["sentence_id"].n_unique() < 30:
            return UNDECIDED, "Under 30 test sentences have no attractor, or three to four."
        layers, accuracy = _resampled_accuracy(rows)
        near = accuracy >= accuracy.max(axis=1, keepdims=True) - NEAR_THE_BEST
        firsts.append(layers[near.argmax(axis=1)])
    none, many = firsts
    share = float((many > none)[1:].mean())
    return in_resamples(share), (
        f"Layer {none[0]} with no attractor, layer {many[0]} with three to four; "
        f"deeper in {share:.1%} of resamples."
    )


def a_tree_fits_best(evidence: Evidence) -> Decision:
    won, lost = [], []
    errors = evidence.view("tpdn", "tpdn_errors").pivot(
        "scheme", index=["layer", "sentence_id"], values="squared_error"
    )
    if "tree" not in errors:
        raise NotRun("The corpus has no trees.")
    for (layer,), rows in errors.group_by("layer", maintain_order=True):
        others = rows.drop("layer", "sentence_id", "tree")
        leads = (difference_interval(other - rows["tree"], of_hits=False) for other in others)
        verdicts = set(map(above, leads))
        if verdicts == {HOLDS}:
            won.append(layer)
        elif FAILS in verdicts:
            lost.append(layer)
    count = errors["layer"].n_unique()
    verdict = HOLDS if len(won) > count / 2 else FAILS if len(lost) >= count / 2 else UNDECIDED
    return verdict, (
        f"The tree is above all others at {len(won)} of {count} layers ({_listed(won)}), "
        f"and below another at {len(lost)} ({_listed(lost)})."
    )


def one_head_shows_the_tree(reading: str, weights: str, evidence: Evidence) -> Decision:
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


def _hits(predictions: pl.DataFrame) -> tuple[Array, list[int], Array]:
    """Each example's sentence, the layers, and (examples, layers) how often it was right."""
    right = predictions.with_columns(right=(pl.col("label") == pl.col("predicted")).cast(float))
    wide = right.pivot(
        "layer", index=["example_id", "sentence_id"], values="right", aggregate_function="mean"
    )
    return wide["sentence_id"].to_numpy(), list(map(int, wide.columns[2:])), wide[:, 2:].to_numpy()


def _resampled_accuracy(predictions: pl.DataFrame) -> tuple[Array, Array]:
    """The layers, and (1 + resamples, layers) their accuracy; the first row is the data's own."""
    sentences, layers, hits = _hits(predictions)
    sums = bootstrap_sums(np.column_stack([hits, np.ones(len(hits))]), sentences)
    return np.array(layers), sums[:, :-1] / sums[:, -1:]


def _resampled_nmi(clusters: pl.DataFrame) -> Array:
    """(1 + resamples,) one layer's mean NMI. Sentences are resampled, and the k-means seeds too."""
    scores = []
    for rows in clusters.partition_by("seed"):
        labels, found = (
            rows[name].rank("dense").to_numpy().astype(int) - 1 for name in ("label", "cluster")
        )
        shape = (labels.max() + 1, found.max() + 1)
        cells = (np.arange(rows.height), np.ravel_multi_index((labels, found), shape))
        members = sparse.csr_array((np.ones(rows.height), cells), (rows.height, np.prod(shape)))
        joint = bootstrap_sums(members, rows["sentence_id"].to_numpy()).reshape(-1, *shape)
        joint /= joint.sum(axis=(1, 2), keepdims=True)
        marginals = sum(special.entr(joint.sum(axis=axis)).sum(axis=1) for axis in (1, 2))
        scores.append(2 * (1 - special.entr(joint).sum(axis=(1, 2)) / marginals))
    by_seed = np.array(scores)
    seeds = np.random.default_rng(clusters["layer"][0]).integers(len(scores), size=by_seed.shape)
    seeds[:, 0] = range(len(scores))
    return np.asarray(np.take_along_axis(by_seed, seeds, axis=0).mean(axis=0))


def _from_resamples(values: Array, n: int) -> Estimate:
    """Resampling inflates NMI, so the resamples give the interval's width, not its place."""
    margin = 1.96 * float(values[1:].std())
    return Estimate(float(values[0]), values[0] - margin, values[0] + margin, n)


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
        "spans",
        lower_layers_hold_phrases,
    ),
    Claim(
        "Surface, then syntax, then semantics",
        "The groups' mean best layers come in that order, in 95% of resamples.",
        "senteval",
        surface_then_syntax_then_semantics,
    ),
    Claim(
        "Untrained beats trained on sentence length, high up",
        "At layer 12, the untrained model is above the trained one.",
        "senteval",
        untrained_wins_on_length,
    ),
    *(
        Claim(
            f"Middle layers are best for agreement ({where})",
            _MIDDLE,
            name,
            partial(middle_layers_are_best, name),
        )
        for name, where in _POSITIONS
    ),
    *(
        Claim(
            f"More attractors need deeper layers ({where})",
            _DEEPER,
            name,
            partial(attractors_need_depth, name),
        )
        for name, where in _POSITIONS
    ),
    Claim(
        "A tree scheme fits best",
        "It is above every other scheme at more than half of the layers.",
        "tpdn",
        a_tree_fits_best,
    ),
    Claim(
        "One head shows the example's tree (layer 2, head 11, as captioned)",
        f"{_ARCS} Decided on raw attention, as in the script.",
        "attention-captioned-raw",
        partial(one_head_shows_the_tree, "captioned", "raw"),
    ),
    Claim(
        "One head shows the example's tree (layer 11, head 2)",
        f"{_ARCS} Decided on log attention, which is our choice.",
        "attention-swapped-log",
        partial(one_head_shows_the_tree, "swapped", "log"),
    ),
]
