"""Which sentences, sites, units and layers are read: the paper's, unless the user chooses."""

from collections.abc import Sequence
from typing import cast

import polars as pl

from features import UserError
from features.extraction.requests import PUBLISHED_LENGTH, Site, Unit
from features.extraction.sites import SITES, units_of
from features.extraction.units import UNITS
from features.messages import counted
from features.vectors.models import Model
from probes import Study
from probes.shared.folds import has_own_test_split, tell_made_splits

PAPER_LAYERS, PAPER_DEPTH = (3, 6, 11), 12
PAPER_SPLITS = ("train", "dev")


def choose_sentences(study: Study, splits: Sequence[str]) -> pl.DataFrame:
    corpus = study.corpus
    present = corpus.select_sentences()["split"].unique().sort().to_list()
    if unknown := [split for split in splits if split not in present]:
        raise UserError(
            f"--split takes {', '.join(present)} for the corpus {corpus.name}; got {unknown[0]!r}."
        )
    if splits:
        tell_made_splits(study, corpus)
    elif has_own_test_split(corpus):
        study.tell(
            "Using all but the test split, as in the paper; --split changes that.", detail=True
        )
        splits = PAPER_SPLITS
    return corpus.select_sentences(study.limit, splits or None)


def choose_settings(
    study: Study, sites: Sequence[str], units: Sequence[str]
) -> list[tuple[Site, Unit]]:
    """Each site with each of the units that it has."""
    if not sites and not units:
        return _as_in_the_paper(study)
    if "attention" in sites:
        raise UserError(
            "Attention maps differ in size, so they have no principal components. "
            "Choose another --site, or use `probe run attention`."
        )
    units_by_site = {site: units_of(site) for site in sites or ("hidden",)}
    # A unit that fits no site stays in, so that the need refuses it by name.
    strays = set(units).difference(*units_by_site.values())
    chosen = []
    for site, own in units_by_site.items():
        fitting = [unit for unit in dict.fromkeys(units) if unit in own or unit in strays]
        chosen += [(site, unit) for unit in fitting or [_usual_unit(study, site)]]
    return cast(list[tuple[Site, Unit]], chosen)


def _as_in_the_paper(study: Study) -> list[tuple[Site, Unit]]:
    """Those of the paper's settings that this model and this corpus allow."""
    chosen: list[tuple[Site, Unit]] = []
    model, missing = study.model.name, study.model.info.missing_sites
    if "pooler" in missing:
        study.tell(f"The pooler is left out for {model}: {missing['pooler']}.", detail=True)
    else:
        chosen.append(("pooler", "cls"))
    if not _has_roots(study):
        study.tell(
            f"The root vectors are left out: {study.corpus.name} has no dependency trees.",
            detail=True,
        )
    elif "ff" in missing:
        study.tell(f"The root vectors are left out for {model}: {missing['ff']}.", detail=True)
    else:
        chosen.append(("ff", "root"))
    if not chosen:
        study.tell(
            "That leaves none of the paper's settings: reading the site hidden instead.",
            detail=True,
        )
    return chosen or [("hidden", study.sentence_unit())]


def _has_roots(study: Study) -> bool:
    return bool((study.corpus.words["head"] == 0).any())


def _usual_unit(study: Study, site: str) -> Unit:
    if site == "ff" and _has_roots(study):
        return "root"
    if site in ("hidden", "ff", "neuron", "head"):
        return study.sentence_unit()
    return study.target_unit() if site == "logits" else units_of(site)[0]


def layer_like(model: Model, layer: int) -> int:
    """The layer as far up in this model as `layer` is in BERT-base."""
    return max(1, round(layer * model.info.depth / PAPER_DEPTH))


def choose_layers(study: Study, site: Site) -> tuple[int, ...] | None:
    """Unless --layer chooses: the paper's layers, or those as far up in a model of other depth."""
    if study.chosen_layers or SITES[site].first_layer is None:
        return None
    depth = study.model.info.depth
    layers = sorted({layer_like(study.model, layer) for layer in PAPER_LAYERS})
    if depth != PAPER_DEPTH:
        study.tell(
            f"The paper reads layers 3, 6 and 11 of 12; this model has {depth}, so this reads "
            f"{', '.join(map(str, layers))}. --layer chooses others.",
            detail=True,
        )
    return tuple(layers)


def places_in(study: Study, sentences: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """The places in these sentences at which the unit is read, each once."""
    # An unknown unit gets the sentences, and the need refuses it by name.
    ids, kind = sentences[["sentence_id"]], UNITS[unit].places if unit in UNITS else None
    if kind == "words":
        places = study.corpus.words["sentence_id", "word_id"]
    elif kind in ("spans", "targets"):
        where = ["sentence_id", "word_id", "end_word_id"]
        examples = study.corpus.examples.drop_nulls("word_id")
        places = (
            examples.filter(pl.col("end_word_id").is_not_null() == (kind == "spans"))
            .sort(pl.col("wrong_form").is_null(), maintain_order=True)  # logits need both forms
            .unique(where, keep="first", maintain_order=True)
            .select("example_id", *where)
        )
    else:
        return ids
    return places.join(ids, on="sentence_id", maintain_order="left")


def announce_padding(study: Study, chosen: list[tuple[Site, Unit]], rows: pl.DataFrame) -> None:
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
