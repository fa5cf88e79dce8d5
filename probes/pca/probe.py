"""Principal components: find out what a model groups together, without a hypothesis.

Nikolaev and Padó (2023). Coordinates are too redundant to read singly, so this takes the
directions of most variance and shows the sentences at both ends of each.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.extraction.requests import Layer, Variant
from features.messages import counted, progress
from probes import Need, Probe, Result, Study, option
from probes.pca.association import adjusted_r2, enriched_at_ends, spearman_interval
from probes.pca.colouring import LENGTH, Colouring, colouring_of, column_of, default_column
from probes.pca.components import (
    FEWEST_FOR_TSNE,
    Components,
    dimension_correlations,
    fit_components,
    tsne_of_components,
)
from probes.pca.exploration import SHARES, Component, Exploration, name_of
from probes.pca.report import add_finding, add_report
from probes.pca.selection import (
    announce_padding,
    choose_layers,
    choose_sentences,
    choose_settings,
    places_in,
)
from probes.pca.shares import Shares
from probes.pca.traits import sentence_facts, surface_features, traits_of
from probes.shared.contract import LABELS, TABLES, TARGETS
from probes.shared.leakage.unlabelled import numbered, sentence_groups
from probes.shared.metrics import Metric, correlation, proportion
from probes.shared.outliers import screen_outliers
from probes.shared.statistics.arrays import Array, is_constant
from probes.shared.statistics.intervals import Estimate

_OF_EACH_COMPONENT = {
    "explained_variance": proportion("explained variance", interval="jackknife"),
    "spearman_length": correlation("Spearman correlation with length"),
    "spearman_hapax": correlation("Spearman correlation with hapaxes"),
    "surface_r2": Metric("R² of surface features", "%", range=(None, 1)),
}
METRICS = _OF_EACH_COMPONENT | {
    "raw_explained_variance": proportion("explained variance with outliers", interval="jackknife")
}
# Ranks and word features cannot be streamed, so they come from at most this many vectors.
SAMPLE = 10_000
_IDS = ["sentence_id", "word_id", "end_word_id", "example_id", "position"]
_FACTS_OF_EVERY_ROW = ["sentence_id", "sort_key", "length", "hapaxes"]


@dataclass(frozen=True, kw_only=True)
class Pca(Probe):
    """Show the sentences and features at the ends of the vectors' principal components.

    By default it reads the pooler, and the site ff at the dependency root in layers 3, 6 and 11.

    Example: probe run pca --corpus gum --model google-bert/bert-base-cased
    """

    site: tuple[str, ...] = option((), "The sites to read: hidden, ff, pooler, input or logits.")
    unit: tuple[str, ...] = option(
        (),
        "The units to read: cls, mean, all, last, end, root, word, subword, span, mask or before.",
    )
    split: tuple[str, ...] = option(
        (), "train, dev or test. Default: all but a published test split."
    )
    components: int = option(5, "How many components to describe.", minimum=1)
    sentences: int = option(10, "How many sentences to list at each end.", minimum=1)
    points: int = option(
        1000, "How many vectors to sample for t-SNE and the scatter plots.", minimum=FEWEST_FOR_TSNE
    )
    color: str | None = option(
        None, "Colour the plots by this label or column. Default: the corpus's labels, else length."
    )
    in_sample: bool = option(
        False,
        "Measure explained variance without holding text out, as the paper does.",
    )
    as_published: bool = option(
        False, "For ff/root, pad to 512 tokens with no mask, as the authors' script does. Slow."
    )

    real_corpus = "a UD treebank (probe data fetch gum)"
    shared_options = (*TABLES, *LABELS, *TARGETS, "seed", "storage", "drop_outliers")

    def needs(self, study: Study) -> dict[str, Need]:
        sentences = choose_sentences(study, self.split)
        if self.color:
            column_of(study.corpus, self.color)  # fail before the model is run
        chosen = choose_settings(study, self.site, self.unit)
        if self.as_published:
            announce_padding(study, chosen, sentences)
        needs = {}
        for site, unit in chosen:
            padded = self.as_published and (site, unit) == ("ff", "root")
            variant: Variant = "as-published" if padded else "standard"
            rows, layers = places_in(study, sentences, unit), choose_layers(study, site)
            rows = rows.with_columns(sentence_groups(study, rows))
            needs[f"{site}/{unit}"] = study.need(rows, unit, site, layers=layers, variant=variant)
        return needs

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        facts = sentence_facts(choose_sentences(study, self.split), study.corpus.words)
        facts = facts.with_columns(sentence_groups(study, facts, fewest=1))
        kept = {each: each.where(screen_outliers(study, each)) for each in features.values()}
        settings = [(raw, vectors, layer) for raw, vectors in kept.items() for layer in raw.layers]
        explorations = []
        with progress("Finding components", len(settings), "settings") as advance:
            for raw, vectors, layer in settings:
                if found := self._explore(study, raw, vectors, layer, facts):
                    explorations.append(found)
                else:
                    name = name_of(vectors.site, vectors.unit, layer)
                    study.tell(f"{name} is skipped: it has no two vectors that differ.")
                advance(1)
        if not explorations:
            raise UserError(
                "Principal components need at least two vectors that differ. "
                "Use more sentences (--corpus, --limit, --split) or another --layer."
            )

        # The unit is a slice only where the site and the layer do not tell two settings apart.
        result, units_at_site = Result(METRICS), Counter(vectors.site for vectors in kept)
        for found in explorations:
            self._tell_limits(study, found)
            _add_metrics(result, found, found.unit if units_at_site[found.site] > 1 else None)
            result.add_rows("component_scores", found.labelled(_scores(found)))
        add_report(result, study, explorations, self.sentences, self.as_published)
        add_finding(result, explorations, self.in_sample)
        return result

    def _explore(
        self, study: Study, raw: Vectors, vectors: Vectors, layer: Layer, facts: pl.DataFrame
    ) -> Exploration | None:
        """None if the vectors do not vary. `raw` has the outliers too."""
        rows = vectors.rows.select(
            name if name in vectors.rows else pl.lit(None, pl.Int32).alias(name) for name in _IDS
        ).join(facts[_FACTS_OF_EVERY_ROW], on="sentence_id", maintain_order="left")
        shuffled = np.random.default_rng(study.seed).permutation(rows.height)
        sample = _gather(vectors, layer, shuffled[:SAMPLE])
        if is_constant(sample):
            return None
        dimensions, correlations = dimension_correlations(sample)
        fit = fit_components(partial(vectors.batches, layer), self.components)
        shares, documents = self._shares(vectors, layer), numbered(vectors.rows["group"])
        has_outliers = raw.rows.height > rows.height

        # A repeated sentence, or a sentence's many words, would count as more evidence than it is.
        tested = shuffled[rows["sort_key"].gather(shuffled).is_first_distinct().to_numpy()][:SAMPLE]
        described = rows[tested][_IDS].join(facts, on="sentence_id", maintain_order="left")
        traits = traits_of(described, study.corpus.words, own_word=vectors.unit != "root")
        drawn = np.sort(tested[: self.points])
        plotted = _gather(vectors, layer, drawn)
        mappable = len(drawn) >= FEWEST_FOR_TSNE and not is_constant(plotted)
        return Exploration(
            vectors.site,
            vectors.unit,
            layer,
            rows,
            fit,
            shares,
            with_outliers=self._shares(raw, layer).of_component(1) if has_outliers else None,
            components=_describe(fit, shares, rows, documents, tested, surface_features(described)),
            tested=len(tested),
            enriched=enriched_at_ends(traits, fit.scores[tested], numbered(described["group"])),
            dim=sample.shape[1],
            dimensions=dimensions,
            correlations=correlations,
            drawn=drawn,
            tsne=tsne_of_components(plotted, study.seed) if mappable else None,
            colouring=self._colouring(study, vectors, rows[drawn]),
        )

    def _shares(self, vectors: Vectors, layer: Layer) -> Shares:
        batches, documents = partial(vectors.batches, layer), numbered(vectors.rows["group"])
        if self.in_sample:
            return Shares.of(fit_components(batches, self.components), documents)
        return Shares.held_out(batches, documents, self.components)

    def _colouring(self, study: Study, vectors: Vectors, places: pl.DataFrame) -> Colouring:
        name = self.color or default_column(study.corpus, vectors.unit)
        if found := colouring_of(study.corpus, name, places):
            return found
        if self.color:
            study.tell(
                f"The vectors of {vectors.site}/{vectors.unit} have no single {name} each, so "
                "their plots are coloured by length. Choose another --unit."
            )
        return Colouring(LENGTH, places["length"], [])

    def _tell_limits(self, study: Study, found: Exploration) -> None:
        n = found.rows.height
        if len(found.components) < self.components:
            study.tell(
                f"{found.name}: its {counted(n, 'vector')} have only "
                f"{counted(len(found.components), 'component')}, not {self.components}.",
                detail=True,
            )
        if constant := found.dim - len(found.dimensions):
            study.tell(
                f"{found.name}: {counted(constant, 'constant dimension')} left out of the heat "
                "map.",
                detail=True,
            )
        if self.in_sample and n <= found.dim:
            study.tell(
                f"With no more vectors than the {found.dim:,} dimensions, the first components' "
                "shares of the variance are overstated."
            )
        if n > SAMPLE:
            study.tell(
                "The dimensions' correlations, the enriched features and surface_r2 come from a "
                f"seeded sample of at most {SAMPLE:,} vectors; the components come from all.",
                detail=True,
            )
        if found.tsne is None:
            study.tell(
                f"{found.name}: no t-SNE, which needs {FEWEST_FOR_TSNE} different sentences "
                "whose vectors vary.",
                detail=True,
            )


def _gather(vectors: Vectors, layer: Layer, rows: Array) -> Array:
    """These rows' vectors, in the order of the table."""
    return vectors.where(np.isin(np.arange(vectors.rows.height), rows)).matrix(layer)


def _describe(
    fit: Components,
    shares: Shares,
    rows: pl.DataFrame,
    documents: Array,
    tested: Array,
    surface: Array,
) -> list[Component]:
    length, hapaxes = (rows[name].to_numpy() for name in ("length", "hapaxes"))
    components = []
    for pc, scores in enumerate(fit.scores.T, start=1):
        by_length, by_hapaxes = (spearman_interval(scores, x, documents) for x in (length, hapaxes))
        r2 = Estimate(adjusted_r2(surface, scores[tested]), None, None, len(tested))
        components.append(Component(pc, shares.of_component(pc), by_length, by_hapaxes, r2))
    return components


def _add_metrics(result: Result, found: Exploration, unit: str | None) -> None:
    layer, site, n = found.layer, found.site, found.rows.height
    for component in found.components:
        for metric in _OF_EACH_COMPONENT:
            estimate = getattr(component, metric)
            result.add_metric(metric, estimate, layer=layer, site=site, unit=unit, pc=component.pc)
    if raw := found.with_outliers:
        result.add_metric("raw_explained_variance", raw, layer=layer, site=site, unit=unit, pc=1)
    for share in SHARES:
        needed = found.shares.needed_for(share / 100)
        result.add_metric(f"components_for_{share}", needed, layer=layer, n=n, site=site, unit=unit)


def _scores(found: Exploration) -> pl.DataFrame:
    places = found.rows.select(
        "sentence_id",
        pl.col("word_id").cast(pl.Int32),
        pl.col("example_id").cast(pl.Int64),
        squared_norm=found.fit.squared_norms,
    )
    return pl.concat(
        places.with_columns(pc=pl.lit(pc, pl.Int64), score=np.ascontiguousarray(scores))
        for pc, scores in enumerate(found.fit.scores.T, start=1)
    )
