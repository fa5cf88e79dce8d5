"""How strongly the model prefers each item's answer: untouched, and after a patch."""

import polars as pl

from features import UserError, Vectors
from features.extraction.requests import Site
from features.study import Study
from features.vectors.edits import Edit
from features.vectors.needs import Need
from probes.shared.contrasts.items import Items


def answers(
    study: Study,
    items: Items,
    rows: pl.DataFrame,
    side: str = "text",
    edit: Edit | None = None,
    site: Site = "logits",
    layers: list[int] | None = None,
) -> Need:
    return study.need(
        items.side(rows, side),
        study.target_unit(),
        site,
        layers=layers,
        variant="standard" if study.model.info.has_mask else "first-token",
        texts=items.texts,
        edit=edit,
    )


def with_gaps(study: Study, scored: pl.DataFrame, features: dict[str, Vectors]) -> pl.DataFrame:
    """The items with their margins, and the `gap` to recover."""
    rows = (
        scored.with_columns(text_id="example_id")
        .join(margins(features["text"], "own"), on="text_id", maintain_order="left")
        .join(margins(features["contrast"], "other"), on="text_id", maintain_order="left")
        .with_columns(gap=pl.col("own") + pl.col("other"))
    )
    if rows.is_empty():
        raise UserError(" ".join(["No item can be scored.", *study.warnings]))
    return rows


def with_recovered(untouched: pl.DataFrame, patched: pl.DataFrame) -> pl.DataFrame:
    """Those items of `with_gaps` that have a margin `patched`, with how far the answer moved."""
    rows = untouched.join(patched, on="text_id", maintain_order="left")
    return rows.with_columns(recovered=pl.col("own") - pl.col("patched"))


def margins(forms: Vectors, name: str) -> pl.DataFrame:
    """By how many nats the model prefers each input's own answer."""
    return forms.rows[["text_id"]].with_columns(pl.Series(name, forms.margins(), pl.Float64))
