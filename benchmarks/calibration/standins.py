"""A study and vectors in memory, so that a probe's `run` needs no model and no store."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import polars as pl

from benchmarks.calibration.designs import Case
from features.settings import Settings
from features.store.layout import Store
from features.study import Study

MODEL = SimpleNamespace(name="model", info=SimpleNamespace(depth=1, causal=True))


def study_of(corpus: Any = None, **settings: Any) -> Study:
    """`corpus` needs only the attributes that the probe reads."""
    study = Study(Store(Path("never-written")), _settings(**settings))
    study.corpus, study.model = corpus, MODEL
    return study


@cache
def _settings(**settings: Any) -> Settings:
    return Settings(device="cpu", **settings)


def sentence_rows(case: Case, groups: np.ndarray, test: float = 0.5) -> pl.DataFrame:
    """A row for each sentence. Whole groups are split: `test` of them, and a third of the rest."""
    place = groups / (groups.max() + 1)
    return pl.DataFrame(
        {
            "sentence_id": np.arange(len(groups)),
            "sort_key": case.rng.integers(2**62, size=len(groups)),
            "group": groups.astype(str),
            "split": np.select(
                [place < test, place < (1 + 2 * test) / 3], ["test", "dev"], "train"
            ),
        }
    )


@dataclass(frozen=True)
class Planted:
    """Stands in for `Vectors`."""

    rows: pl.DataFrame
    by_layer: Mapping[Any, Any]  # a matrix, or for attention an array of maps
    corpus: Any = None
    need: Any = None
    model: Any = field(default_factory=lambda: MODEL)

    @property
    def layers(self) -> tuple[Any, ...]:
        return tuple(self.by_layer)

    def matrix(self, layer: int | None = None) -> np.ndarray:
        return np.asarray(self.by_layer[layer], np.float32)

    def maps(self, layer: int) -> list[np.ndarray]:
        return list(self.by_layer[layer])

    def where(self, keep: Any) -> Self:
        mask = self.rows.select(keep).to_series() if isinstance(keep, pl.Expr) else pl.Series(keep)
        by_layer = {layer: x[mask.to_numpy()] for layer, x in self.by_layer.items()}
        return replace(self, rows=self.rows.filter(mask), by_layer=by_layer)
