import polars as pl

from probes.shared.display.figures import layer_curves
from probes.shared.metrics import proportion


def draw(series, layers, **more):
    rows = [(name, layer, 0.6, 0.5, 0.8) for name in series for layer in layers]
    frame = pl.DataFrame(rows, ["name", "layer", "value", "low", "high"], orient="row")
    return layer_curves(frame, proportion(""), title="", by="name", order="abc", **more).axes[0]


def test_a_series_keeps_its_colour_when_another_is_missing():
    whole, part = (
        {c.get_label(): c.get_color() for c in draw(s, (1, 2)).lines} for s in ("abc", "ac")
    )
    assert part == {name: whole[name] for name in "ac"} and len(set(whole.values())) == 3


def test_one_layer_gives_bars_with_intervals_and_each_ones_baseline():
    axes = draw("ab", [8], baselines={"majority": {"a": 0.1, "b": 0.2}})

    assert [bar.get_height() for bar in axes.patches] == [0.6, 0.6]
    assert [list(ends[:, 1]) for ends in axes.collections[0].get_segments()] == [[0.5, 0.8]] * 2
    assert [list(line.get_ydata()) for line in axes.lines[1:]] == [[0.1, 0.1], [0.2, 0.2]]


def test_a_weak_baseline_that_would_flatten_the_curves_is_named_instead():
    axes = draw("a", (1, 2), baselines={"majority": 0.1, "words": 0.55})

    assert [text.get_text() for text in axes.texts] == ["↓ majority 10.0%"]
    assert [line.get_label() for line in axes.lines] == ["a", "words"]


def test_the_majority_looks_the_same_wherever_it_stands_among_the_baselines():
    def dashes(*names):
        axes = draw("a", (1, 2), baselines=dict.fromkeys(names, 0.5))
        return {line.get_label(): line.get_linestyle() for line in axes.lines}

    first, last = dashes("majority", "words"), dashes("words", "majority")
    assert first == last and first["majority"] != first["words"]
