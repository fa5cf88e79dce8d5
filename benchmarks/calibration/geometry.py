"""`pca`, `similarity` and `spans`, on Gaussian vectors whose covariance is known."""

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.calibration.designs import Case, Draw, design, is_above
from probes.pca.association import enriched_at_ends, spearman_interval
from probes.pca.components import fit_components
from probes.pca.shares import HELD_OUT_ONE_IN, Shares
from probes.pca.traits import Traits
from probes.shared.leakage.unlabelled import shared_out
from probes.shared.result import Result
from probes.similarity import probe as similarity_probe
from probes.similarity.cka import Representation, cka
from probes.similarity.report import least_alike
from probes.spans import probe as spans_probe
from probes.spans.clustering import k_means, nmi_estimates
from probes.spans.report import add_finding

WIDTH = 32
FALLING = np.arange(1, WIDTH + 1) ** -0.6  # the neurons' variances


@design(draws=1200)
def pca(case: Case) -> Draw:
    """The truth is the share of all such text's variance that lies along the fitted direction."""
    variances, groups = FALLING if case.effect else np.ones(WIDTH), case.groups(300)
    x = case.noise(groups, WIDTH) * np.sqrt(variances)

    def batches() -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.arange(len(x)), x)]

    shares = Shares.held_out(batches, groups, keep=5).leading
    fitted = x[shared_out(groups, HELD_OUT_ONE_IN) > 0]
    truths = (
        np.linalg.svd(fitted - fitted.mean(axis=0), False)[2] ** 2 @ variances / variances.sum()
    )
    lengths = case.noise(groups)
    with_length = spearman_interval(fit_components(batches, 1).scores[:, 0], lengths, groups)
    intervals = {f"share of PC {pc}": (shares[pc - 1], truths[pc - 1]) for pc in (1, 5)}
    claims = is_above(vars(shares[0]), 1 / WIDTH)
    return Draw(intervals | {"correlation with length": (with_length, 0)}, claims)


@design(draws=150)
def pca_features(case: Case) -> Draw:
    """The claim is any enriched feature, among 100 words and 4 genres. Clustered: 20 documents."""
    documents = case.groups(600, size=30)
    scores, words = case.noise(documents, 2), case.noise(documents, 100)
    words[:, 0] += 2 * case.effect * scores[:, 0]
    genres = case.rng.integers(4, size=len(documents))[documents, None] == np.arange(4)
    has = np.hstack([words > np.linspace(2.2, 0.5, 100), genres])
    has = has[:, (has.sum(axis=0) >= 5) & ~has.all(axis=0)]
    traits = Traits(pl.DataFrame({"value": range(has.shape[1])}), sparse.csr_array(has * 1.0))
    return Draw(claims=not enriched_at_ends(traits, scores, documents).is_empty())


@design(draws=200)
def similarity(case: Case) -> Draw:
    """Each layer has the same correlation with the last one, and CKA is its square."""
    groups, truth, result = case.groups(200), 0.5 * case.effect, Result(similarity_probe.METRICS)
    layers = [case.noise(groups, WIDTH)]
    for _ in range(3):
        layers.append(np.sqrt(truth) * layers[-1] + np.sqrt(1 - truth) * case.noise(groups, WIDTH))
    read = [Representation(lambda x=x: [x * np.sqrt(FALLING)], groups) for x in layers]
    for layer in range(3):
        _, debiased = cka(read[layer], read[layer + 1])
        result.add_metric("debiased_cka", debiased, layer=layer, other_layer=layer + 1)
    least, first = least_alike(result, False), result.row("debiased_cka", 0, other_layer=1)
    return Draw(
        {"debiased CKA": (first, truth), "the lowest of three": (least, truth)}, is_above(least, 0)
    )


@design(draws=150, mean_truth=True)
def spans(case: Case) -> Draw:
    """Four types, which a group shares. The truth is the mean NMI of samples of this size."""
    groups, result = case.groups(400), Result(spans_probe.METRICS)
    types = case.rng.integers(4, size=len(groups))[groups]
    for layer in range(2):
        x = case.noise(groups, 8) + 2 * case.effect * np.eye(8)[types]
        clusterings = [k_means(x, 5, seed) for seed in case.rng.integers(2**31, size=3)]
        _, plain, debiased = nmi_estimates(types, clusterings, groups)
        result.add_metric("nmi", plain, layer=layer)
        result.add_metric("debiased_nmi", debiased, layer=layer)
        result.add_metric("shuffled_nmi", None, layer=layer)
    best, truth = (
        result.pick(result.metrics("nmi")),
        normalized_mutual_info_score(types, clusterings[0]),
    )
    result.add_metric("best_nmi", best["value"])
    add_finding(result, best, "spans")
    intervals = {"NMI": (result.row("nmi", 0), truth), "the best of two": (best, truth)}
    return Draw(intervals, "beyond chance" not in result.finding)
