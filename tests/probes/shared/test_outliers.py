import tracemalloc

import numpy as np
import polars as pl
import pytest

from features import UserError
from probes.running.computing import configure
from probes.shared.outliers import screen_outliers
from tests.planting import computed, mentions, metric, noise, plant, signal_at

FIRST_WORD = pl.col("word_id") == 1


@pytest.fixture
def lines(tmp_path):
    """Forty sentences of five words. Every tenth ends in a full stop."""
    texts = [f"{n} cat is here {'now' if n % 10 else '.'}" for n in range(40)]
    (path := tmp_path / "lines.txt").write_text("\n".join(texts))
    return path


def huge_at(places, size=300):
    """Noise, with one neuron far out in the rows that `places[layer]` chooses."""

    def vectors_for(name, rows, layer):
        vectors = noise(layer, rows)
        if layer in places:
            vectors[rows.select(places[layer]).to_series().to_numpy(), 0] = size
        return vectors

    return vectors_for


def with_and_without(workspace, probe, vectors_for, **options):
    plant(workspace, probe, vectors_for, **options)
    return (
        computed(workspace, probe, **keep, **options) for keep in ({"drop_outliers": False}, {})
    )


def told(run):
    return [notice for notice in run.notices if "the median norm" in notice]


def test_first_words_make_unrelated_layers_alike_until_they_are_dropped(workspace, bert, lines):
    planted = huge_at({1: FIRST_WORD, 2: FIRST_WORD})
    kept, dropped = with_and_without(workspace, "similarity", planted, model=bert, corpus=lines)

    stored = workspace.vectors(model=bert, corpus=lines, unit="word")
    others = (stored.rows["word_id"] != 1).to_numpy()
    matrices = [stored.matrix(layer).astype(float) for layer in (1, 2)]
    share = max(1 - 160 * x[others].var(0).sum() / (200 * x.var(0).sum()) for x in matrices)
    facts = "40 of 200", bert, "hidden/word", f"{share:.1%}", "layers 1-2", "first word (40)"
    assert mentions(told(kept), *facts) and mentions(told(dropped), *facts)
    assert metric(kept, "debiased_cka", layer=1, other_layer=2)["value"] > 0.99
    assert abs(metric(dropped, "debiased_cka", layer=1, other_layer=2)["value"]) < 0.05
    assert set(dropped.metrics.filter(metric="cka")["n"]) == {160}
    raw = dropped.metrics.filter(metric="raw_debiased_cka").row(0, named=True)
    place = {name: raw[name] for name in ("layer", "other_layer")}
    assert raw["value"] == pytest.approx(metric(kept, "debiased_cka", **place)["value"])


def test_an_outlier_of_either_side_is_dropped_from_both(workspace, bert, lines):
    planted = huge_at({1: FIRST_WORD, 3: pl.col("word_id") == 2})
    options = {"model": bert, "corpus": lines, "layer": 1, "other_layer": "3"}
    _, dropped = with_and_without(workspace, "similarity", planted, **options)

    assert set(dropped.metrics.filter(metric="cka")["n"]) == {120}
    assert [each.split(" at ")[-1].split(" --")[0] for each in told(dropped)] == [
        "layer 1. Commonest: first word (40).",
        "layer 3. Commonest: 'cat' (40).",
    ]


def test_a_few_full_stops_make_the_first_component_until_they_are_dropped(workspace, bert, lines):
    stop = (pl.col("word_id") == 5) & (pl.col("sentence_id") % 10 == 1)
    options = {"model": bert, "corpus": lines, "unit": "word", "layer": "1,2", "points": 10}
    kept, dropped = with_and_without(workspace, "pca", huge_at({2: stop}), **options)

    assert mentions(told(kept), "4 of 200", "layer 2", "'.' (4)")
    assert metric(kept, "explained_variance", site="hidden", layer=2, pc=1)["value"] > 0.95
    assert metric(dropped, "explained_variance", site="hidden", layer=2, pc=1)["value"] < 0.1
    raw = metric(dropped, "raw_explained_variance", site="hidden", layer=2, pc=1)
    assert raw["value"] > 0.95
    scored = dropped.views["component_scores"].filter(pc=1)
    assert scored.height == 2 * 196 and scored.filter(stop).is_empty()


def test_a_huge_end_hides_the_types_of_spans_until_it_is_dropped(workspace, bert):
    def vectors_for(name, rows, layer):
        vectors = signal_at(1, dim=64)(name, rows, layer)
        first = (rows["word_id"] == 1).to_numpy()
        vectors[first, 0] = np.random.default_rng(0).uniform(1e3, 1e4, first.sum())
        vectors[(rows["end_word_id"] == 1).to_numpy(), 32] = 1e3  # one word is counted once
        return vectors

    options = {"model": bert, "limit": 210, "layer": 1, "seeds": 1, "tsne": "none", "clusters": 4}
    kept, dropped = with_and_without(workspace, "spans", vectors_for, **options)

    spans = kept.views["clusters"].join(workspace.corpus().examples, on="example_id")
    first = spans.filter(FIRST_WORD).height
    assert f"{first} of 210 vectors" in told(kept)[0] and f"first word ({first})" in told(kept)[0]
    assert metric(dropped, "nmi", layer=1)["n"] == 210 - first
    assert (
        metric(dropped, "raw_nmi", layer=1)["value"] == metric(kept, "nmi", layer=1)["value"] < 0.3
    )
    assert metric(dropped, "nmi", layer=1)["value"] > 0.8


@pytest.mark.parametrize(("unit", "name"), [("last", "'.' (1)"), ("cls", "'0 cat is here .' (1)")])
def test_a_sentences_vector_is_named_by_its_word_or_its_text(workspace, bert, lines, unit, name):
    options = {"model": bert, "corpus": lines, "unit": unit, "layer": 1}
    plant(workspace, "similarity", huge_at({1: pl.col("sentence_id") == 1}), **options)

    assert name in told(computed(workspace, "similarity", **options))[0]


def test_where_most_vectors_are_huge_the_run_asks_for_another_unit(workspace, bert, lines):
    planted = huge_at({1: pl.col("sentence_id") % 10 != 1})
    options = {"model": bert, "corpus": lines, "unit": "last", "layer": 1}
    runs = with_and_without(workspace, "similarity", planted, **options)

    assert "4 of 40 vectors" in told(next(runs))[0]
    with pytest.raises(UserError, match=r"'now' \(36\). Choose another --unit"):
        next(runs)


def test_small_vectors_among_noise_are_no_concern(workspace, bert, lines):
    def vectors_for(name, rows, layer):
        return noise(0, rows) * (rows[["word_id"]].to_numpy() > 1)

    runs = with_and_without(workspace, "similarity", vectors_for, model=bert, corpus=lines, layer=1)
    assert [told(run) for run in runs] == [[], []]


def test_noise_has_no_outliers_and_the_flag_changes_nothing(workspace, bert, lines):
    kept, dropped = with_and_without(workspace, "similarity", huge_at({}), model=bert, corpus=lines)

    assert told(kept) == told(dropped) == []
    assert kept.metrics.equals(dropped.metrics)


def test_an_outlier_with_little_of_the_variance_is_named_only_when_dropped(workspace, bert):
    planted = huge_at({1: pl.int_range(pl.len()) == 0}, size=35)
    options = {"model": bert, "limit": 150, "layer": 1}
    kept, dropped = with_and_without(workspace, "similarity", planted, **options)

    assert told(kept) == [] and "left out of every layer: 1 of" in told(dropped)[0]
    assert dropped.metrics["n"][0] == kept.metrics["n"][0] - 1


@pytest.mark.slow
def test_a_layer_is_never_in_memory_whole(workspace, bert, monkeypatch):
    monkeypatch.setattr("features.building.planning.BLOCK_WORDS", 128)
    options = {"model": bert, "limit": 600, "layer": 1}
    plant(workspace, "similarity", huge_at({1: pl.int_range(pl.len()) == 0}), **options)
    experiment, study = configure("similarity", workspace.store, options)
    vectors = study.vectors(experiment.needs(study)["model"])

    tracemalloc.start()
    screen_outliers(study, vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.matrix(1).nbytes
