"""The principal components of one set of vectors, with all that helps to read them."""

from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import polars as pl

from features.extraction.requests import Layer, Site, Unit
from features.vectors.reading import Vectors
from probes.pca.association import adjusted_r2, enrichment, repeats_earlier, spearman_interval
from probes.pca.components import (
    FEWEST_FOR_TSNE,
    Components,
    fit_components,
    neuron_correlations,
    tsne_of_components,
)
from probes.pca.traits import Traits, surface_features, traits_of
from probes.shared.statistics.arrays import Array, is_constant
from probes.shared.statistics.intervals import Estimate, ratio_interval

# Ranks and word features cannot be streamed, so they come from at most this many vectors.
SAMPLE = 10_000
FALSE_DISCOVERIES = 0.05
END_SHARE = 0.05
SHARES = (50, 90, 99)  # per cent of the variance, for which the components are counted
_SMALLEST_END = 10
_SAME_FEATURE = 0.7  # the overlap at which a feature only restates another, as NNP does PROPN
_IDS = ("sentence_id", "word_id", "end_word_id", "example_id", "position")
_FOR_ALL = ["sentence_id", "sort_key", "length", "hapaxes"]  # the facts kept for every vector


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
    components: list[Component]
    tested: int  # vectors in the enrichment test, one for each distinct sentence
    enriched: pl.DataFrame  # pc, end, kind, value and the test's columns; strongest first
    dim: int
    neurons: Array  # those that vary, from 0, in clustered order
    correlations: Array  # (neurons, neurons)
    drawn: Array  # the rows in the scatter plots
    tsne: Array | None  # (drawn, 2)

    @property
    def name(self) -> str:
        return name_of(self.site, self.unit, self.layer)


def name_of(site: Site, unit: Unit, layer: Layer) -> str:
    return site if site == "pooler" else f"{site}/{unit}" + f" {layer}" * (layer is not None)


def explore(
    vectors: Vectors,
    layer: Layer,
    facts: pl.DataFrame,
    words: pl.DataFrame,
    *,
    components: int,
    points: int,
    seed: int,
) -> Exploration | None:
    """None if the vectors do not vary. `facts` are the `sentence_facts` of their sentences."""
    rows = vectors.rows.select(
        name if name in vectors.rows else pl.lit(None, pl.Int32).alias(name) for name in _IDS
    ).join(facts[_FOR_ALL], on="sentence_id", maintain_order="left")
    shuffled = np.random.default_rng(seed).permutation(rows.height)
    sample = _gather(vectors, layer, shuffled[:SAMPLE])
    if is_constant(sample):
        return None
    neurons, correlations = neuron_correlations(sample)
    fit = fit_components(lambda: vectors.batches(layer), components)

    # A repeated sentence, or a sentence's many words, would count as more evidence than it is.
    tested = shuffled[rows["sort_key"].gather(shuffled).is_first_distinct().to_numpy()][:SAMPLE]
    described = rows[tested][list(_IDS)].join(facts, on="sentence_id", maintain_order="left")
    traits = traits_of(described, words, own_word=vectors.unit != "root")
    drawn = np.sort(tested[:points])
    plotted = _gather(vectors, layer, drawn)
    mappable = len(drawn) >= FEWEST_FOR_TSNE and not is_constant(plotted)
    return Exploration(
        vectors.site,
        vectors.unit,
        layer,
        rows,
        fit,
        components=_describe(fit, rows, tested, surface_features(described)),
        tested=len(tested),
        enriched=_enriched(traits, fit.scores[tested]),
        dim=sample.shape[1],
        neurons=neurons,
        correlations=correlations,
        drawn=drawn,
        tsne=tsne_of_components(plotted, seed) if mappable else None,
    )


def end_size(n: int) -> int:
    """How many of `n` scores make an end of a component."""
    return min(max(round(END_SHARE * n), _SMALLEST_END), n // 2)


def _gather(vectors: Vectors, layer: Layer, rows: Array) -> Array:
    """These rows' vectors, in the order of the table."""
    return vectors.where(np.isin(np.arange(vectors.rows.height), rows)).matrix(layer)


def _describe(
    fit: Components, rows: pl.DataFrame, tested: Array, surface: Array
) -> list[Component]:
    groups, length, hapaxes = (rows[name].to_numpy() for name in ("sort_key", "length", "hapaxes"))
    return [
        Component(
            pc,
            ratio_interval(
                np.minimum(scores**2, fit.squared_norms),
                fit.squared_norms,
                groups,
                is_proportion=True,
            ),
            spearman_interval(scores, length, groups),
            spearman_interval(scores, hapaxes, groups),
            Estimate(adjusted_r2(surface, scores[tested]), None, None, len(tested)),
        )
        for pc, scores in enumerate(fit.scores.T, start=1)
    ]


def _enriched(traits: Traits, scores: Array) -> pl.DataFrame:
    """The discoveries at both ends of each column of `scores` (n, components)."""
    n, size = len(scores), end_size(len(scores))
    ranks = scores.argsort(axis=0, kind="stable").argsort(axis=0).T
    members = np.stack([ranks < size, ranks >= n - size], axis=1).reshape(-1, n)
    test = enrichment(traits.has, members)
    columns = asdict(test)
    found: list[pl.DataFrame] = []
    for index, (pc, end) in enumerate(product(range(1, scores.shape[1] + 1), ("low", "high"))):
        order = np.argsort(-test.phi[index], kind="stable")
        passed = order[test.q[index, order] <= FALSE_DISCOVERIES]
        numbers = {name: values[index, passed] for name, values in columns.items()}
        found.append(
            traits.names[passed]
            .hstack(pl.DataFrame(numbers))
            .with_columns(pc=pc, end=pl.lit(end))
            .with_columns(redundant=repeats_earlier(traits.has[:, passed], _SAME_FEATURE))
        )
    return pl.concat(found).select("pc", "end", pl.exclude("pc", "end"))
