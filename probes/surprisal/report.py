"""The finding, tables and figures of `probe run surprisal`."""

from functools import partial

import polars as pl
from matplotlib.figure import Figure

from features.messages import printable, shortened
from probes import Result
from probes.shared.curves import add_curves
from probes.shared.display.figures import heat_map
from probes.shared.display.style import COLOURS, COLUMN_WIDTH
from probes.shared.metrics import Metric

NATS = "Surprisal (nats)"
MOST_DRAWN = 40  # words of one text
MOST_LISTED = 10
_PLAIN = "The plain surprisal is the sum over a word's tokens, without the boundary correction."


def add_finding(result: Result, measure: str) -> None:
    mean = result.row("surprisal")
    text = f"By {measure}, the mean surprisal of {mean['n']:,} words is {result.in_words(mean)}."
    for perplexity in result.metrics("perplexity")["value"].drop_nulls():
        text += f" Perplexity per token: {perplexity:,.1f}."
    result.set_finding(text, "surprisal")


def add_corpus_report(result: Result, words: pl.DataFrame) -> None:
    known = words.drop_nulls("surprisal")
    cells = known.sort("surprisal", descending=True, maintain_order=True).head(MOST_LISTED)
    shown = cells.select("sentence_id", "word_id", "form", "surprisal", plain="plain_surprisal")
    result.add_table("most_surprising", "The most surprising words (nats)", shown, note=_PLAIN)
    counts = known.group_by(nats=pl.col("surprisal").floor().clip(0)).len("words").sort("nats")
    result.add_figure("surprisal", partial(_histogram, counts), counts)
    if (lens := result.metrics("lens_surprisal")).height:
        note = "The finding is about the model's own output, and not about the lens."
        cells = lens.select("layer", surprisal="value")
        result.add_table("lens", "Mean surprisal through the lens (nats)", cells, note=note)
        title = "Mean surprisal through the lens"
        add_curves(result, "lens_by_layer", lens, "surprisal", title)


def add_text_report(result: Result, words: pl.DataFrame, lens: pl.DataFrame | None) -> None:
    shown = words.select("word_id", "form", "surprisal", plain="plain_surprisal")
    cut = f" The figures have the first {MOST_DRAWN} words." if words.height > MOST_DRAWN else ""
    result.add_table("words", "Each word's surprisal (nats)", shown, note=_PLAIN + cut)
    if lens is not None:
        lens = lens["layer", "word_id", "form", "surprisal", "top_token", "top_probability"]
        result.add_table("lens", "Each layer's top prediction for each word", lens, printed=False)
        drawn = lens.filter(pl.col("word_id") <= MOST_DRAWN)
        result.add_figure("lens", partial(_lens, drawn), drawn)
    result.add_figure("surprisal", partial(_bars, shown.head(MOST_DRAWN)), shown.head(MOST_DRAWN))


def _histogram(counts: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(COLUMN_WIDTH, 2.3))
    axes = figure.add_subplot(title="The words' surprisal", xlabel=NATS, ylabel="Words")
    axes.bar(counts["nats"], counts["words"], width=0.92, align="edge", color=COLOURS[0])
    return figure


def _bars(words: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(max(COLUMN_WIDTH, 0.8 + 0.15 * words.height), 2.3))
    axes = figure.add_subplot(title="Each word's surprisal", ylabel=NATS)
    axes.bar(range(words.height), words["surprisal"].to_numpy(), color=COLOURS[0])
    forms = map(printable, words["form"])
    axes.set_xticks(range(words.height), forms, rotation=45, ha="right", rotation_mode="anchor")
    return figure


def _lens(lens: pl.DataFrame) -> Figure:
    """Words by layers: a cell names the top token, and its colour is the word's surprisal."""
    layers = lens["layer"].unique(maintain_order=True).to_list()
    surprisals = lens["surprisal"].to_numpy().reshape(len(layers), -1).T
    words = len(surprisals)
    figure = heat_map(
        surprisals,
        Metric("the word's surprisal", "nats"),
        title="What each layer predicts in the word's place",
        rows=list(map(printable, lens["form"].head(words))),
        columns=layers,
        y_label="Word",
        x_label="Layer",
        with_numbers=False,
        limits=(0, 20),  # a low layer's can be hundreds, and would leave the rest one colour
        colours="Blues",
    )
    figure.set_figwidth(max(COLUMN_WIDTH, 1.6 + 0.5 * len(layers)))
    for index, (token, surprisal) in enumerate(lens["top_token", "surprisal"].rows()):
        if token is not None:
            text = shortened(printable(token.strip() or repr(token)), 10)
            column, row = divmod(index, words)
            ink = "white" if surprisal > 12 else "black"
            figure.axes[0].text(column, row, text, ha="center", va="center", color=ink, fontsize=6)
    return figure
