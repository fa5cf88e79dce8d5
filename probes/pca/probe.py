"""Principal components: find out what a model groups together, without a hypothesis.

Nikolaev and Padó (2023). Neurons are too redundant to read one by one, so this takes the
directions of most variance and shows the sentences at both ends of each.
"""

from collections import Counter
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from features.corpora.splits import describe_completion
from features.errors import UserError
from features.extraction.requests import PUBLISHED_LENGTH, Site, Unit, Variant
from features.extraction.sites import units_of
from features.messages import counted, progress
from features.options import option
from features.study import Study
from features.vectors.models import Model
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.pca.components import FEWEST_FOR_TSNE
from probes.pca.exploration import SAMPLE, SHARES, Exploration, explore, name_of
from probes.pca.report import add_report
from probes.pca.traits import sentence_facts
from probes.shared.contract import Probe
from probes.shared.folds import has_own_test_split
from probes.shared.result import Result

PAPER_LAYERS, PAPER_DEPTH = (3, 6, 11), 12
PAPER_SPLITS = ("train", "dev")


@dataclass(frozen=True, kw_only=True)
class Pca(Probe):
    """Show the sentences and features at the ends of the vectors' principal components.

    By default it reads the pooler, and the site ff at the dependency root in layers 3, 6 and 11.

    Example: probe run pca --corpus gum --model google-bert/bert-base-cased
    """

    site: tuple[str, ...] = option((), "Read these instead: hidden, ff, pooler, input or logits.")
    unit: tuple[str, ...] = option(
        (), "Read these instead: cls, mean, last, root, word, subword, span, mask or before."
    )
    split: tuple[str, ...] = option(
        (), "train, dev or test. Default: all but a test split that the corpus's files name."
    )
    components: int = option(5, "How many components to describe.", minimum=1)
    sentences: int = option(10, "How many sentences to list at each end.", minimum=1)
    points: int = option(
        1000, "How many vectors to sample for t-SNE and the scatter plots.", minimum=FEWEST_FOR_TSNE
    )
    as_published: bool = option(
        False, "For ff/root, pad to 512 tokens with no mask, as the authors' script does. Slow."
    )

    real_corpus = "a UD treebank (probe data fetch gum)"

    def needs(self, study: Study) -> dict[str, Need]:
        sentences = self._sentences(study)
        chosen = self._chosen(study) if self.site or self.unit else _as_in_the_paper(study)
        if self.as_published:
            _announce_padding(study, chosen, sentences)
        needs = {}
        for site, unit in chosen:
            padded = self.as_published and (site, unit) == ("ff", "root")
            variant: Variant = "as-published" if padded else "standard"
            rows, layers = _rows(study, sentences, unit), _layers(study, site)
            needs[f"{site}/{unit}"] = study.need(rows, unit, site, layers=layers, variant=variant)
        return needs

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, explorations = Result(), self._explore(study, features)
        # The unit is a slice only where the site and the layer do not tell two settings apart.
        units_at_site = Counter(vectors.site for vectors in features.values())
        for found in explorations:
            study.tell(*self._notices(found))
            _add_metrics(result, found, found.unit if units_at_site[found.site] > 1 else None)
            result.add_rows("component_scores", _scores(found))
        add_report(result, study, explorations, self.sentences, self.as_published)
        return result

    def _explore(self, study: Study, features: dict[str, Vectors]) -> list[Exploration]:
        words = study.corpus.words
        facts = sentence_facts(self._sentences(study), words)
        settings = [(vectors, layer) for vectors in features.values() for layer in vectors.layers]
        options = {"components": self.components, "points": self.points, "seed": study.seed}
        explorations = []
        with progress("Finding components", len(settings), "settings") as advance:
            for vectors, layer in settings:
                if found := explore(vectors, layer, facts, words, **options):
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
        return explorations

    def _sentences(self, study: Study) -> pl.DataFrame:
        corpus = study.corpus
        present = corpus.select_sentences()["split"].unique().sort().to_list()
        if unknown := [split for split in self.split if split not in present]:
            raise UserError(
                f"--split takes {', '.join(present)} for the corpus {corpus.name}; "
                f"got {unknown[0]!r}."
            )
        if self.split:
            study.tell(*filter(None, [describe_completion(corpus.published_splits)]))
        elif has_own_test_split(corpus):
            study.tell("Using all but the test split, as in the paper; --split changes that.")
            return corpus.select_sentences(study.limit, PAPER_SPLITS)
        return corpus.select_sentences(study.limit, self.split or None)

    def _chosen(self, study: Study) -> list[tuple[Site, Unit]]:
        """Each site with each of the units that it has."""
        chosen: list[tuple[str, str]] = []
        for site in self.site or ("hidden",):
            if site == "attention":
                raise UserError(
                    "Attention maps differ in size, so they have no principal components. "
                    "Choose another --site, or use `probe run attention`."
                )
            # A unit that fits no site stays in, so that the need refuses it by name.
            others = [units_of(other) for other in self.site if other != site]
            elsewhere = {unit for units in others for unit in units}
            elsewhere -= set(units_of(site))
            units = [unit for unit in self.unit if unit not in elsewhere]
            chosen += [(site, unit) for unit in units or [_usual_unit(study, site)]]
        return cast(list[tuple[Site, Unit]], list(dict.fromkeys(chosen)))

    def _notices(self, found: Exploration) -> list[str]:
        notices, n = [], found.rows.height
        if len(found.components) < self.components:
            notices.append(
                f"{found.name}: its {counted(n, 'vector')} have only "
                f"{counted(len(found.components), 'component')}, not {self.components}."
            )
        if constant := found.dim - len(found.neurons):
            notices.append(
                f"{found.name}: {counted(constant, 'constant neuron')} left out of the heat map."
            )
        if n <= found.dim:
            notices.append(
                f"With no more vectors than the {found.dim:,} neurons, the first components' "
                "shares of the variance are overstated."
            )
        if n > SAMPLE:
            notices.append(
                f"The neurons' correlations, the enriched features and surface_r2 come from a "
                f"seeded sample of at most {SAMPLE:,} vectors; the components come from all."
            )
        if found.tsne is None:
            notices.append(
                f"{found.name}: no t-SNE, which needs {FEWEST_FOR_TSNE} different sentences "
                "whose vectors vary."
            )
        return notices


def _as_in_the_paper(study: Study) -> list[tuple[Site, Unit]]:
    """Those of the paper's settings that this model and this corpus allow."""
    chosen: list[tuple[Site, Unit]] = []
    model, missing = study.model.name, study.model.info.missing_sites
    if "pooler" in missing:
        study.tell(f"The pooler is left out for {model}: {missing['pooler']}.")
    else:
        chosen.append(("pooler", "cls"))
    if not _has_roots(study):
        study.tell(f"The root vectors are left out: {study.corpus.name} has no dependency trees.")
    elif "ff" in missing:
        study.tell(f"The root vectors are left out for {model}: {missing['ff']}.")
    else:
        chosen.append(("ff", "root"))
    if not chosen:
        study.tell("That leaves none of the paper's settings: reading the site hidden instead.")
    return chosen or [("hidden", study.sentence_unit())]


def _has_roots(study: Study) -> bool:
    return bool((study.corpus.words["head"] == 0).any())


def _usual_unit(study: Study, site: str) -> Unit:
    if site == "ff" and _has_roots(study):
        return "root"
    if site in ("hidden", "ff"):
        return study.sentence_unit()
    return study.target_unit() if site == "logits" else units_of(site)[0]


def layer_like(model: Model, layer: int) -> int:
    """The layer as far up in this model as `layer` is in BERT-base."""
    return max(1, round(layer * model.info.depth / PAPER_DEPTH))


def _layers(study: Study, site: Site) -> tuple[int, ...] | None:
    """Unless --layer chooses: the paper's layers, or those as far up in a model of other depth."""
    if study.chosen_layers or site not in ("hidden", "ff"):
        return None
    depth = study.model.info.depth
    layers = sorted({layer_like(study.model, layer) for layer in PAPER_LAYERS})
    if depth != PAPER_DEPTH:
        study.tell(
            f"The paper reads layers 3, 6 and 11 of 12; this model has {depth}, so this reads "
            f"{', '.join(map(str, layers))}. --layer chooses others."
        )
    return tuple(layers)


def _rows(study: Study, sentences: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """The places in these sentences at which the unit is read, each once."""
    ids = sentences[["sentence_id"]]
    if unit == "word":
        places = study.corpus.words["sentence_id", "word_id"]
    elif unit in ("span", "mask", "before"):
        where = ["sentence_id", "word_id", "end_word_id"]
        examples = study.corpus.examples.drop_nulls("word_id")
        places = (
            examples.filter(pl.col("end_word_id").is_not_null() == (unit == "span"))
            .sort(pl.col("wrong_form").is_null(), maintain_order=True)  # logits need both forms
            .unique(where, keep="first", maintain_order=True)
            .select("example_id", *where)
        )
    else:
        return ids
    return places.join(ids, on="sentence_id", maintain_order="left")


def _announce_padding(study: Study, chosen: list[tuple[Site, Unit]], rows: pl.DataFrame) -> None:
    if ("ff", "root") not in chosen:
        raise UserError(
            "--as-published changes only the site ff with the unit root, which this run does not "
            "read. Leave it out, or use a treebank and --site ff."
        )
    length = min(PUBLISHED_LENGTH, study.model.info.window)
    study.tell(
        f"As published: for the root vectors each sentence is padded to {length} tokens, and its "
        f"words attend to the padding. That is {counted(length * rows.height, 'token')} for "
        f"{counted(int(rows['length'].sum()), 'word')}; --limit makes it fewer. "
        "These vectors are stored apart from the correct ones."
    )


def _add_metrics(result: Result, found: Exploration, unit: str | None) -> None:
    layer, site, n = found.layer, found.site, found.rows.height
    for component in found.components:
        for metric in ("explained_variance", "spearman_length", "spearman_hapax", "surface_r2"):
            estimate = getattr(component, metric)
            result.add_metric(metric, estimate, layer=layer, site=site, unit=unit, pc=component.pc)
    for share in SHARES:
        needed = found.fit.needed_for(share / 100)
        result.add_metric(f"components_for_{share}", needed, layer=layer, n=n, site=site, unit=unit)


def _scores(found: Exploration) -> pl.DataFrame:
    places = found.rows.select(
        pl.lit(found.site).alias("site"),
        pl.lit(found.unit).alias("unit"),
        pl.lit(found.layer, pl.Int32).alias("layer"),
        "sentence_id",
        pl.col("word_id").cast(pl.Int32),
        pl.col("example_id").cast(pl.Int64),
        squared_norm=found.fit.squared_norms,
    )
    return pl.concat(
        places.with_columns(pc=pl.lit(pc, pl.Int64), score=np.ascontiguousarray(scores))
        for pc, scores in enumerate(found.fit.scores.T, start=1)
    )
