"""Each rule gives each verdict on results made to deserve it."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import normalized_mutual_info_score

from probes.reproduction import jawahar_claims as jawahar
from probes.reproduction import nikolaev_claims as nikolaev
from probes.reproduction.evidence import FAILS, HOLDS, INAPPLICABLE, UNDECIDED, Evidence, absolute
from probes.reproduction.resampling import resampled_nmi
from probes.shared.statistics.intervals import Estimate
from tests.planting import mentions

LAYERS = range(1, 13)


def given(corpus=None, depth=12, missing_sites=(), per_document=1, **views):
    """Evidence in which every experiment has these views."""

    ids = pl.int_range(20_000, eager=True)
    corpus = corpus or SimpleNamespace()
    corpus.sentences = pl.DataFrame({"sentence_id": ids, "sort_key": ids})

    class Given(Evidence):
        def has(self, name):
            return True

        def view(self, name, view):
            return views[view]

        def corpus(self, name):
            return corpus

    info = SimpleNamespace(depth=depth, heads=12, missing_sites=dict(missing_sites))
    rows = pl.DataFrame({"sentence_id": ids, "group": ids // per_document})
    step = SimpleNamespace(needs=[SimpleNamespace(rows=rows)])
    return Given(None, SimpleNamespace(info=info), defaultdict(lambda: step))


def predictions(accuracy, n, first=0, **facts):
    """Each example has one difficulty at all layers, so that the curve alone decides."""
    ids, ease = np.arange(first, first + n), np.random.default_rng(first).random(n)
    frames = (
        pl.DataFrame(
            {"example_id": ids, "sentence_id": ids, "label": "a", "layer": layer, **facts}
        ).with_columns(predicted=np.where(ease < accuracy(layer), "a", "b"))
        for layer in LAYERS
    )
    return pl.concat(frames)


def peak_at(best):
    return lambda layer: 0.9 - 0.04 * abs(layer - best)


def clusters(noise, n):
    random = np.random.default_rng(0)
    labels, frames = random.integers(4, size=n), []
    for layer in range(13):
        found = np.where(random.random(n) < noise(layer), random.integers(4, size=n), labels)
        ids = {"example_id": range(n), "sentence_id": range(n)}
        frames.append(
            pl.DataFrame({**ids, "label": labels, "layer": layer, "seed": 0, "cluster": found})
        )
    return pl.concat(frames)


def test_nmi_from_resampled_counts_equals_scikit_learns():
    rows = clusters(lambda layer: 0.4, 200).filter(layer=1).with_columns(group="sentence_id")
    expected = normalized_mutual_info_score(rows["label"], rows["cluster"])
    assert resampled_nmi(rows)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("slope", "verdict"), [(0.03, HOLDS), (-0.03, FAILS), (0, UNDECIDED)])
def test_phrases(slope, verdict):
    evidence = given(clusters=clusters(lambda layer: 0.5 + slope * (layer - 6), 400))
    decision, words = jawahar.lower_layers_hold_phrases(evidence)
    assert decision == verdict and words.endswith(": none.") == (slope >= 0)


@pytest.mark.slow
def test_a_lead_within_the_spread_of_the_seeds_is_not_above():
    def with_seeds(*noises):
        runs = (clusters(lambda layer, low=low: 0.5 if layer > 4 else low, 3000) for low in noises)
        return given(clusters=pl.concat(run.with_columns(seed=n) for n, run in enumerate(runs)))

    assert jawahar.lower_layers_hold_phrases(with_seeds(0.47, 0.47, 0.47))[0] == HOLDS
    assert jawahar.lower_layers_hold_phrases(with_seeds(0.2, 0.6, 0.7))[0] == UNDECIDED


@pytest.mark.parametrize(
    ("peaks", "n", "verdict"),
    [((2, 6, 10), 500, HOLDS), ((2, 10, 6), 500, FAILS), ((5, 6, 7), 8, UNDECIDED)],
)
def test_the_hierarchy(peaks, n, verdict):
    tasks = ("sentence_length", "tree_depth", "past_present")
    rows = pl.concat(
        predictions(peak_at(peak), n, 1000 * peak, task=task)
        for task, peak in zip(tasks, peaks, strict=True)
    )
    evidence = given(predictions=rows, results=pl.DataFrame({"metric": "accuracy", "task": tasks}))
    assert jawahar.surface_then_syntax_then_semantics(evidence)[0] == verdict


@pytest.mark.parametrize(("gain", "verdict"), [(-0.2, HOLDS), (0.2, FAILS), (-0.01, UNDECIDED)])
def test_untrained_on_length(gain, verdict):
    place = {"metric": ["accuracy", "gain"], "task": "sentence_length", "layer": 12, "n": 9}
    results = pl.DataFrame(place | {"value": gain, "low": gain - 0.05, "high": gain + 0.05})
    assert jawahar.untrained_wins_on_length(given(results=results))[0] == verdict


@pytest.mark.parametrize(
    ("curve", "verdict"), [(peak_at(7), HOLDS), (peak_at(12), FAILS), (lambda _: 0.8, UNDECIDED)]
)
def test_middle_layers(curve, verdict):
    results = pl.DataFrame({"metric": "dev_accuracy", "layer": LAYERS, "value": map(curve, LAYERS)})
    evidence = given(results=results, predictions=predictions(curve, 400))
    assert jawahar.middle_layers_are_best("agreement", evidence)[0] == verdict


@pytest.mark.parametrize(("per_document", "verdict"), [(1, HOLDS), (40, UNDECIDED)])
def test_a_lead_within_one_document_decides_nothing(per_document, verdict):
    is_wrong = (pl.col("layer") == 12) & (pl.col("sentence_id") < 40)
    rows = predictions(lambda _: 1, 400).with_columns(
        predicted=pl.when(is_wrong).then(pl.lit("b")).otherwise("predicted")
    )
    results = pl.DataFrame({"metric": "dev_accuracy", "layer": LAYERS, "value": 1})
    evidence = given(per_document=per_document, results=results, predictions=rows)
    assert jawahar.middle_layers_are_best("agreement", evidence)[0] == verdict


@pytest.mark.parametrize(
    ("peak", "n", "verdict"), [(10, 400, HOLDS), (2, 400, FAILS), (10, 20, UNDECIDED)]
)
def test_attractors(peak, n, verdict):
    rows = pl.concat(
        [predictions(peak_at(5), n, attractors=0), predictions(peak_at(peak), n, n, attractors=3)]
    )
    corpus = SimpleNamespace(
        examples=rows.select("example_id", "attractors", intervening="attractors")
    )
    assert jawahar.attractors_need_depth("agreement", given(corpus, predictions=rows))[0] == verdict


@pytest.mark.parametrize(
    ("won", "lost", "verdict"), [(7, 5, HOLDS), (6, 6, FAILS), (6, 0, UNDECIDED)]
)
def test_the_tree_scheme(won, lost, verdict):
    noise, frames = np.tile([-0.1, 0.1], 50), []
    for layer in LAYERS:
        lead = 0.5 if layer <= won else -0.5 if layer <= won + lost else 0
        for scheme, error in {
            "tree": 2 - lead + noise,
            "left-to-right": 2.0,
            "bag-of-words": 5.0,
        }.items():
            frames.append(
                pl.DataFrame(
                    {
                        "sentence_id": range(100),
                        "layer": layer,
                        "scheme": scheme,
                        "squared_error": error,
                    }
                )
            )
    decision, words = jawahar.a_tree_fits_best(given(tpdn_errors=pl.concat(frames)))
    assert (
        decision == verdict and f"best at {won} of 12" in words and "leads left-to-right" in words
    )


@pytest.mark.parametrize(
    ("parents", "verdict"),
    [([2, 6, 2, 5, 2, 0, 9, 9, 5], HOLDS), ([2, 5, 2, 5, 6, 0, 9, 9, 5], FAILS)],
)
def test_the_example_tree(parents, verdict):
    evidence = given(arcs=pl.DataFrame({"parent": parents}))
    assert jawahar.one_head_shows_the_tree("swapped", "log", evidence)[0] == verdict


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [((0.1, 0.2, 0.4), HOLDS), ((0.2, 0.1, 0.4), FAILS), ((0.2, 0.2, 0.4), UNDECIDED)],
)
def test_redundancy_by_depth(shares, verdict):
    random, frames = np.random.default_rng(0), []
    for layer, share in zip((3, 6, 11), shares, strict=True):
        score = random.normal(size=500)
        score *= np.sqrt(share) / np.sqrt(np.mean(score**2))
        place = {"sentence_id": range(500), "site": "ff", "pc": 1, "layer": layer}
        frames.append(pl.DataFrame({**place, "score": score, "squared_norm": score**2 + 1 - share}))
    assert (
        nikolaev.redundancy_grows_with_depth(given(component_scores=pl.concat(frames)))[0]
        == verdict
    )


def measured(*rows):
    """Results from (metric, site, layer, pc, value), with intervals of ±0.05."""
    frame = pl.DataFrame(rows, ["metric", "site", "layer", "pc", "value"], orient="row")
    return frame.with_columns(low=pl.col("value") - 0.05, high=pl.col("value") + 0.05, n=9)


@pytest.mark.parametrize(("value", "verdict"), [(0.6, HOLDS), (0.3, FAILS), (0.51, UNDECIDED)])
def test_the_poolers_share(value, verdict):
    evidence = given(results=measured(("explained_variance", "pooler", None, 1, value)))
    assert nikolaev.the_pooler_is_redundant(evidence)[0] == verdict


def test_each_setting_follows_length_by_itself_and_layer_3_plays_no_part():
    correlations = {
        ("pooler", None): [0.1, 0.2, 0.6],
        ("ff", 3): [0.0],
        ("ff", 6): [0.1, -0.47],
        ("ff", 11): [0.3, 0.1, 0.1, 0.1, 0.1, 0.9],  # the sixth does not count
    }
    rows = [
        ("spearman_length", *place, pc, value)
        for place, values in correlations.items()
        for pc, value in enumerate(values, 1)
    ]
    evidence = given(results=measured(*rows))
    claims = [claim for claim in nikolaev.CLAIMS[2:] if claim.experiment == "pca"]
    verdicts, reasons = zip(*(claim.decision(evidence) for claim in claims), strict=True)
    assert verdicts == (HOLDS, UNDECIDED, FAILS)
    assert mentions(reasons[:1], "PC 3", "0.60 [0.55, 0.65]")
    assert mentions(reasons[1:2], "PC 2", "layer 6", "0.47 [0.42, 0.52]")
    assert mentions(reasons[2:], "PC 1", "layer 11", "0.30 [0.25, 0.35]")


def test_a_shallower_model_without_a_pooler():
    results = measured(("spearman_length", "ff", 6, 1, 0.7), ("spearman_length", "ff", 3, 1, 0.1))
    evidence = given(depth=6, missing_sites={"pooler": "it has none"}, results=results)
    pooler, _, its_length, *_, highest = nikolaev.CLAIMS

    lacking = (INAPPLICABLE, "This model gives no pooler vectors: it has none.")
    assert pooler.decision(evidence) == its_length.decision(evidence) == lacking
    verdict, words = highest.decision(evidence)
    assert verdict == HOLDS and "layer 6 (for the paper's 11)" in words


@pytest.mark.parametrize("sign", [1, -1])
def test_an_absolute_correlation_is_never_negative(sign):
    for ends, expected in (((-0.1, 0.5), (0, 0.5)), ((0.1, 0.3), (0.1, 0.3))):
        found = absolute(Estimate(0.2 * sign, *sorted(sign * end for end in ends), 30))
        assert (found.value, found.low, found.high) == (0.2, *expected)
