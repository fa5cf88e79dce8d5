"""A page of texts in which each token is shaded by its score."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from probes.shared.display.pages import render_page

MOST_TOKENS = 1_000_000  # in a section: about 15 MB
FULL_SHADE = 0.99  # the quantile of the scores' sizes, so that one outlier does not pale the rest

_TOKEN = ["token", "score", "note", "faint"]


def shaded_page(title: str, about: str, measure: str, sections: Mapping[str, pl.DataFrame]) -> str:
    """`measure` names the scores. Each section has its own colour scale, and a menu shows one.

    A section has a row for each token, in reading order:

    - `text`, any id of its text; that text's `caption`; and `text_score`, by which it is ranked.
    - `token`, with its white space, so that the tokens add up to the text; and its `score`.
    - Optionally a `note` to show beside the score, and whether it is `faint`: grey and unshaded.
    """
    return render_page(
        Path(__file__).with_name("shaded.html"),
        title=title,
        about=about,
        measure=measure,
        sections=[{"name": name, **_section(tokens)} for name, tokens in sections.items()],
    )


def _section(tokens: pl.DataFrame) -> dict[str, Any]:
    usual = {"note": pl.lit(None, pl.String), "faint": pl.lit(False)}
    tokens = tokens.with_columns(
        pl.col("score", "text_score").cast(pl.Float64).fill_nan(None).round_sig_figs(4),
        **{name: value for name, value in usual.items() if name not in tokens},
    )
    texts = (
        _without_empty_tokens(tokens)
        .group_by("text", maintain_order=True)
        .agg(pl.col("caption", "text_score").first(), *_TOKEN)
        .sort("text_score", descending=True, nulls_last=True, maintain_order=True)
    )
    size = pl.col("token").list.len()
    shown = texts.filter(size.cum_sum() - size < MOST_TOKENS)
    scores = tokens.filter(~pl.col("faint"))["score"]
    limit = scores.abs().quantile(FULL_SHADE) or 1
    notes = tokens["note"].drop_nulls().unique(maintain_order=True).to_list()
    number = pl.element().cast(pl.Enum(notes)).to_physical() + 1
    return {
        "limit": limit,
        # A few scores just below zero do not call for a second colour.
        "signed": bool((scores < -0.1 * limit).any()),
        "total": texts.height,
        "notes": ["", *notes],
        "texts": shown.drop("text")
        .with_columns(
            pl.col("note").list.eval(number.fill_null(0)), pl.col("faint").cast(pl.List(pl.Int8))
        )
        .to_dicts(),
    }


def _without_empty_tokens(tokens: pl.DataFrame) -> pl.DataFrame:
    """A character may take several tokens. The first holds it, and gets their highest score."""
    is_first = (pl.col("token") != "") | pl.col("text").is_first_distinct()
    return tokens.with_columns(pl.col("score").max().over(is_first.cum_sum())).filter(is_first)
