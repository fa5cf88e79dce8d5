"""The pca probe's tables, figures and page."""

import math
from dataclasses import asdict
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from probes import Result, Study
from probes.pca.association import FALSE_DISCOVERIES, end_size
from probes.pca.colouring import LENGTH
from probes.pca.exploration import SHARES, Component, Exploration
from probes.pca.figures import coordinates, correlation_map, scatter, scree
from probes.pca.quotes import Quoter, strongest
from probes.pca.traits import SURFACE_FEATURES
from probes.shared.display.pages import embedded, render_page
from probes.shared.display.style import COLOURS
from probes.shared.display.tables import as_csv
from probes.shared.metrics import percent

_FEATURES_ON_THE_PAGE = 6
_LINES_OF_THE_OVERVIEW = 12
_LINES_AN_END = 2  # in the table of the ends
_SENTENCE_WIDTH = 46
_BINS = 60


def add_report(
    result: Result, study: Study, explorations: list[Exploration], sentences: int, padded: bool
) -> None:
    """`sentences` are listed at each end; `padded` says that ff/root was read as published."""
    caveat = " (as published)" if padded else ""
    redundancy = _redundancy(explorations)
    result.add_table("redundancy", f"How redundant the dimensions are{caveat}", redundancy)
    note = (
        "Length and hapaxes: Spearman correlations. Surface: the share of the component that "
        "a linear fit on surface features explains. Signs are chosen to make the skew positive."
    )
    cells = _components(explorations)
    result.add_table(
        "components", f"What the components follow{caveat}", cells, note=note, printed=False
    )
    draw_scree = partial(scree, explorations, f"Variance by component{caveat}")
    result.add_figure("scree", draw_scree, pl.concat(map(_variances, explorations)))

    sections, listed = [], []
    for found in explorations:
        own_caveat = caveat if (found.site, found.unit) == ("ff", "root") else ""
        title = found.name + own_caveat
        sections.append(section := _section(found, title, Quoter(found, study.corpus), sentences))
        listed.append(found.labelled(_sentences(section)))
        _add_ends_table(result, section)
        _add_figures(result, found, found.in_words + own_caveat, section["id"])
    _add_overview(result, sections)
    result.add_file("sentences.csv", as_csv(pl.concat(listed)))
    enriched = pl.concat(found.labelled(found.enriched) for found in explorations)
    result.add_file("enriched.csv", as_csv(enriched))
    page = partial(
        render_page,
        Path(__file__).with_name("pca.html"),
        title=f"What {study.model.name} groups together",
        corpus=study.corpus.name,
        notices=study.notices,
        warnings=study.warnings,
        redundancy=redundancy,
        sections=sections,
        false_discoveries=FALSE_DISCOVERIES,
        surface_features=SURFACE_FEATURES,
        colours=COLOURS,
        scree=draw_scree,
        correlation_map=correlation_map,
        embedded=embedded,
        percent=_with_percent_sign,
        signed=_signed,
        score=_score,
    )
    result.add_file("pca.html", page)


def add_finding(result: Result, explorations: list[Exploration], in_sample: bool) -> None:
    """Of the setting whose first component explains most."""
    firsts = result.metrics("explained_variance").filter(pc=1)  # a row for each exploration
    found, first = explorations[firsts["value"].arg_max() or 0], result.pick(firsts)
    whose = "the variance" if in_sample else "the variance of held-out text"
    text = f"In {found.in_words}, one component explains {result.in_words(first)} of {whose}"
    if found.with_outliers:
        text += f", or {percent(found.with_outliers.value)}% with the outliers"
    result.set_finding(
        f"{text}. If the {found.dim:,} dimensions were independent and of equal variance, it "
        f"would be {percent(1 / found.dim)}%.",
        "explained_variance",
        **{name: first.get(name) for name in ("layer", "site", "unit", "pc")},
    )


def _add_overview(result: Result, sections: list[dict[str, Any]]) -> None:
    """As many of each setting's first components as fit a screen."""

    def feature(card: dict[str, Any], end: str) -> str:
        return "".join(f"{each['kind']}: {each['value']}" for each in card["features"][end][:1])

    lines = [
        {
            "vectors": section["title"],
            "PC": card["component"].pc,
            "variance (%)": percent(card["component"].explained_variance.value),
            "with length": _signed(card["component"].spearman_length.value),
            **{f"{end} end": feature(card, end) or "–" for end in ("low", "high")},
        }
        for section in sections
        for card in section["cards"][: max(1, _LINES_OF_THE_OVERVIEW // len(sections))]
    ]
    note = "Each end's most enriched feature. The page has the sentences."
    result.add_table("overview", "What the first components follow", pl.DataFrame(lines), note=note)


def _redundancy(explorations: list[Exploration]) -> pl.DataFrame:
    def line(found: Exploration) -> dict[str, str]:
        shares, raw = found.shares, found.with_outliers
        return {
            "vectors": found.name,
            "n": f"{found.rows.height:,}",
            "PC 1 (%)": percent(shares.of_component(1).value),
            "with outliers": percent(raw.value if raw else None),
            "PCs 1–3 (%)": percent(shares.every[:3].sum()),
            **{f"PCs for {each}%": str(shares.needed_for(each / 100) or "–") for each in SHARES},
            "dimensions": str(found.dim),
        }

    cells = pl.DataFrame(map(line, explorations))
    return (
        cells if any(each.with_outliers for each in explorations) else cells.drop("with outliers")
    )


def _components(explorations: list[Exploration]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "vectors": found.name,
            "PC": component.pc,
            "variance (%)": percent(component.explained_variance.value),
            "length": _signed(component.spearman_length.value),
            "hapaxes": _signed(component.spearman_hapax.value),
            "surface (%)": percent(component.surface_r2.value),
        }
        for found in explorations
        for component in found.components
    )


def _with_percent_sign(share: float, decimals: int = 0) -> str:
    return "–" if math.isnan(share) else f"{share:z.{decimals}%}"


def _signed(correlation: float) -> str:
    return "–" if math.isnan(correlation) else f"{correlation:+z.2f}"


def _score(value: float) -> str:
    """To three significant digits: one model's scores are hundredths, another's hundreds."""
    return f"{value:+,.0f}" if abs(value) >= 99.95 else f"{value:+#.3g}"


def _section(found: Exploration, title: str, quoter: Quoter, sentences: int) -> dict[str, Any]:
    """All that is shown of one setting."""
    by_length = found.colouring.name == LENGTH
    return {
        "found": found,
        "title": title,
        "id": found.name.replace("/", "_").replace(" ", "_"),
        "end_size": end_size(found.tested),
        "cards": [_card(found, component, quoter, sentences) for component in found.components],
        "plot": {
            "axes": [
                (name, [float(f"{value:.4g}") for value in values])
                for name, values in coordinates(found).items()
            ],
            "colouring": None if by_length else (found.colouring.name, *found.colouring.legend()),
            "lengths": found.rows["length"].gather(found.drawn).to_list(),
            "quotes": [asdict(quote) for quote in quoter.quotes(found.drawn)],
        },
    }


def _card(found: Exploration, component: Component, quoter: Quoter, count: int) -> dict[str, Any]:
    pc = component.pc
    heights, edges = np.histogram(found.fit.scores[:, pc - 1], _BINS)
    return {
        "component": component,
        "quotes": quoter.along(pc, count),
        "features": {
            end: strongest(found, pc, end, _FEATURES_ON_THE_PAGE) for end in ("low", "high")
        },
        "histogram": (heights / heights.max()).tolist(),
        "range": (edges[0], edges[-1]),
    }


def _add_ends_table(result: Result, section: dict[str, Any]) -> None:
    lines = []
    for card in section["cards"]:
        for part, quotes in card["quotes"].items():
            count = 1 if part == "middle" else _LINES_AN_END
            features = [
                f"{each['kind']}: {each['value']} {each['inside']:.0%}/{each['outside']:.0%}"
                for each in card["features"].get(part, [])[:count]
            ]
            texts = [quote.as_text(_SENTENCE_WIDTH) for _, quote in quotes[:count]]
            for line, cells in enumerate(zip_longest(features, texts, fillvalue="")):
                pc = str(card["component"].pc) if part == "low" else ""
                lines.append(("", "", *cells) if line else (pc, part, *cells))
    result.add_table(
        f"ends_{section['id']}",
        f"{section['title']}: the ends of each component",
        pl.DataFrame(lines, ["PC", "end", "enriched (here/elsewhere)", "sentences"], orient="row"),
        note="Features and sentences are two separate lists. The page has more of both.",
        printed=False,
    )


def _add_figures(result: Result, found: Exploration, title: str, suffix: str) -> None:
    names, axes = [str(dimension + 1) for dimension in found.dimensions], coordinates(found)
    numbers = pl.DataFrame(found.correlations.round(2), schema=names, orient="row")
    numbers.insert_column(0, pl.Series("dimension", found.dimensions + 1))
    result.add_figure(f"neurons_{suffix}", partial(correlation_map, found, title), numbers)
    drawn = found.rows[found.drawn]["sentence_id", "word_id", "length"]
    if found.colouring.name != LENGTH:
        drawn = drawn.with_columns(color=found.colouring.values)
    plots = (("pca", "Principal components", "PC"), ("tsne", "t-SNE", "t-SNE"))
    for name, kind, axis in plots:
        x, y = f"{axis} 1", f"{axis} 2"
        if y in axes:
            numbers = drawn.with_columns(pl.Series(x, axes[x]), pl.Series(y, axes[y]))
            result.add_figure(
                f"{name}_{suffix}", partial(scatter, found, f"{kind} of {title}", x, y), numbers
            )


def _variances(found: Exploration) -> pl.DataFrame:
    shares, pcs = found.shares.every, np.arange(1, len(found.shares.every) + 1)
    curve = {"pc": pcs, "explained_variance": shares, "cumulative": shares.cumsum()}
    return found.labelled(pl.DataFrame(curve))


def _sentences(section: dict[str, Any]) -> pl.DataFrame:
    rows = [
        (card["component"].pc, part, score, quote.sentence_id, quote.as_text())
        for card in section["cards"]
        for part, quotes in card["quotes"].items()
        for score, quote in quotes
    ]
    return pl.DataFrame(rows, ["pc", "end", "score", "sentence_id", "text"], orient="row")
