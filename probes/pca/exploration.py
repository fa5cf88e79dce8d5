"""What was found in one set of vectors: its principal components, and aids to reading them."""

from dataclasses import dataclass

import polars as pl

from features.extraction.requests import Layer, Site, Unit
from probes.pca.colouring import Colouring
from probes.pca.components import Components
from probes.pca.shares import Shares
from probes.shared.display.wording import vectors_in_words
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate

SHARES = (50, 90, 99)  # per cent of the variance, for which the components are counted


@dataclass(frozen=True)
class Component:
    """Its estimates are named as their metrics are."""

    pc: int
    explained_variance: Estimate
    spearman_length: Estimate
    spearman_hapax: Estimate
    surface_r2: Estimate


@dataclass(frozen=True)
class Exploration:
    site: Site
    unit: Unit
    layer: Layer
    rows: pl.DataFrame  # for each vector: its ids, and its sentence's sort_key, length and hapaxes
    fit: Components
    shares: Shares
    with_outliers: Estimate | None  # the first component's share, where outliers were dropped
    components: list[Component]
    tested: int  # vectors in the enrichment test, one for each distinct sentence
    enriched: pl.DataFrame  # pc, end, kind, value and the test's columns; strongest first
    dim: int
    dimensions: Array  # those that vary, from 0, in clustered order
    correlations: Array  # (dimensions, dimensions)
    drawn: Array  # the rows in the scatter plots
    tsne: Array | None  # (drawn, 2)
    colouring: Colouring  # of the drawn rows

    @property
    def name(self) -> str:
        return name_of(self.site, self.unit, self.layer)

    @property
    def in_words(self) -> str:
        at = "" if self.layer is None else f" at layer {self.layer}"
        return vectors_in_words(self.site, self.unit) + at

    def labelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` behind columns that name the setting, to be stacked with other settings'."""
        setting = pl.lit(self.site).alias("site"), pl.lit(self.unit).alias("unit")
        return rows.select(*setting, pl.lit(self.layer, pl.Int32).alias("layer"), pl.all())


def name_of(site: Site, unit: Unit, layer: Layer) -> str:
    if site == "pooler":
        return site
    return f"{site}/{unit}" if layer is None else f"{site}/{unit} {layer}"
