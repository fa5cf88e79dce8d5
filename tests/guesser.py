"""A probe that takes no time, for tests of grids, studies and tables."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from features import UserError
from probes import Probe, Result, option


@dataclass(frozen=True, kw_only=True)
class Guesser(Probe):
    label: str = option("easy", "The task. `absent` cannot be planned, and `broken` fails later.")
    right: int = option(20, "How many of the 40 items it gets right, at layer 2.")
    unit: str = option("cls", "Where it reads.")

    def needs(self, study):
        if self.label == "absent":
            raise UserError("There is no such label.")
        return {"x": study.need(study.corpus.select_sentences(study.limit or 40), self.unit)}

    def run(self, study, features):
        if self.label == "broken":
            raise UserError("The fit failed.")
        result = Result()
        rows = features["x"].rows.select("sentence_id", task=pl.lit(self.label))
        hits = np.arange(rows.height) < self.right
        for layer in (1, 2):
            result.add_mean("accuracy", hits & (layer == 2), None, layer=layer)
        result.add_mean("best_accuracy", hits, None)
        result.add_metric("best_layer", 2)
        result.add_item_scores("accuracy", rows, hits, layer=2)
        result.set_finding(f"It gets {self.right} right.", "best_accuracy")
        return result
