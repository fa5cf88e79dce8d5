"""How alike are the layers of one model, or of two? Linear CKA, as a heat map.

Kornblith et al. (2019), "Similarity of Neural Network Representations Revisited".
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.extraction.requests import Pooling
from features.extraction.units import UNITS
from features.messages import counted, progress
from features.settings import parse_layers
from probes import Need, Probe, Result, Study, option
from probes.shared.contract import TABLES
from probes.shared.display.wording import vectors_in_words
from probes.shared.leakage.unlabelled import numbered, sentence_groups
from probes.shared.metrics import Metric, correlation
from probes.shared.outliers import screen_outliers
from probes.similarity.cka import FEWEST_PARTS, Representation, cka
from probes.similarity.report import add_finding, add_report, least_alike

METRICS = {
    "debiased_cka": correlation("debiased CKA"),
    "raw_debiased_cka": correlation("debiased CKA with outliers"),
    "cka": Metric("CKA", range=(0, 1)),
}
BLOCK_ROWS = 8192


@dataclass(frozen=True, kw_only=True)
class Similarity(Probe):
    """Compare every layer with every other, in one model or between two, by linear CKA.

    Example: probe run similarity --model my-finetuned/ --against google-bert/bert-base-uncased
    """

    against: str | None = option(None, "A second model. Default: the model itself.")
    other_layer: str | None = option(None, "The layers to compare with. Default: as --layer.")
    unit: Literal["word", "cls", "mean", "all", "last", "end"] = option(
        "word", "Compare the vectors of all words, or one for each sentence."
    )
    site: Literal["hidden", "ff"] = option("hidden", "Which output of a layer to read.")
    pooling: Pooling | None = option(
        None, "Which subword stands for a word. Default: first; last for causal models."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pooling and not UNITS[self.unit].pooled:
            raise UserError(f"--pooling is for words, and the unit is {self.unit}. Leave it out.")

    shared_options = (*TABLES, "grouping", "storage", "drop_outliers")

    def needs(self, study: Study) -> dict[str, Need]:
        # In the store's own order, so that a block of rows lies in few files.
        rows = study.corpus.select_sentences(study.limit).sort("sort_key", "sentence_id")
        rows = rows.select("sentence_id", sentence_groups(study, rows))
        if self.unit == "word":
            words = study.corpus.words["sentence_id", "word_id"]
            rows = rows.join(words, on="sentence_id", maintain_order="left_right")
        rows = rows.with_row_index("row")
        model = study.model
        other = study.open_model(self.against) if self.against else model
        if self.against and study.settings.tokenizer:
            study.tell(f"--tokenizer applies to both models, so it must also be {other.name}'s.")
        layers = None
        if self.other_layer is not None:
            every = [layer for layer in other.layers(self.site) if layer is not None]
            layers = parse_layers(str(self.other_layer), "--other-layer") or every
        return {
            name: study.need(rows, self.unit, self.site, layers=at, pooling=self.pooling, model=of)
            for name, of, at in (("model", model, None), ("other", other, layers))
        }

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        raw = _common_rows(study, features["model"], features["other"])
        first, second = _without_outliers(study, *raw)
        # A layer that stands on both sides is read once, and so is each pair of such layers.
        known: dict[tuple[str, int], Representation] = {}
        rows, columns = (_representations(study, each, known) for each in (first, second))
        pairs = {frozenset(pair): pair for pair in product(rows.values(), columns.values())}
        values = {}
        with progress("Comparing layers", len(pairs), "pairs") as advance:
            for key, pair in pairs.items():
                values[key] = cka(*pair)
                advance(1)

        result, n = Result(METRICS), first.rows.height
        for layer, other in product(rows, columns):
            usual, debiased = values[frozenset((rows[layer], columns[other]))]
            result.add_metric("cka", usual, layer=layer, other_layer=other, n=n)
            result.add_metric("debiased_cka", debiased, layer=layer, other_layer=other)
        add_report(
            result,
            first.model.name,
            self.against,
            f"{n:,} {vectors_in_words(self.site, self.unit)}",
        )
        least = least_alike(result, bool(self.against))
        if n < raw[0].rows.height:
            place = {name: least[name] for name in ("layer", "other_layer")}
            _, with_outliers = cka(*map(_representation, raw, place.values()))
            result.add_metric("raw_debiased_cka", with_outliers, **place)
        add_finding(result, least, bool(self.against))
        return result


def _common_rows(study: Study, first: Vectors, second: Vectors) -> tuple[Vectors, Vectors]:
    """Both, for the rows that both models gave a vector."""
    ours, theirs = first.rows["row"].to_numpy(), second.rows["row"].to_numpy()
    if alone := len(np.setxor1d(ours, theirs)):
        study.tell(f"Left out: {counted(alone, 'row')} that only one of the models could read.")
    return first.where(np.isin(ours, theirs)), second.where(np.isin(theirs, ours))


def _without_outliers(study: Study, first: Vectors, second: Vectors) -> tuple[Vectors, Vectors]:
    keep = screen_outliers(study, first)
    if (second.feature_set, second.layers) != (first.feature_set, first.layers):
        keep &= screen_outliers(study, second)
    return first.where(keep), second.where(keep)


def _representation(vectors: Vectors, layer: int) -> Representation:
    documents = numbered(vectors.rows["group"])
    if (count := len(np.unique(documents))) < FEWEST_PARTS:
        raise UserError(
            f"CKA needs at least {FEWEST_PARTS} different sentences; there are {count}. "
            "Use a larger corpus or --limit."
        )
    block, size = pl.int_range(pl.len()) // BLOCK_ROWS, vectors.rows.height
    blocks = [vectors.where(block == number) for number in range(math.ceil(size / BLOCK_ROWS))]
    return Representation(lambda: (each.matrix(layer) for each in blocks), documents)


def _representations(
    study: Study, vectors: Vectors, known: dict[tuple[str, int], Representation]
) -> dict[int, Representation]:
    name, usable = vectors.model.name, {}
    for layer in vectors.layers:
        read = known.setdefault((vectors.feature_set, layer), _representation(vectors, layer))
        if read.is_constant:
            study.tell(
                f"Layer {layer} of {name} is skipped: all its vectors are the same.", detail=True
            )
        else:
            usable[layer] = read
    if not usable:
        raise UserError(f"No layer of {name} is left to compare. Choose another --layer or --unit.")
    return usable
