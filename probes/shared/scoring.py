"""What the probes that score text share: their options, and how they ask for scores."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from features import Corpus
from features.extraction.requests import Unit, Variant
from features.options import option
from features.study import Study
from features.vectors.needs import Need
from probes.shared.contract import Probe

SAMPLE_LIMIT = 100  # a masked model would take half an hour on all of the sample


@dataclass(frozen=True, kw_only=True)
class ScoringProbe(Probe):
    score: Literal["word-l2r", "original"] = option(
        "word-l2r", "A masked model's score: also mask a word's later subwords, or only each token."
    )
    lens: bool = option(False, "Also score each layer through the logit lens. --layer implies it.")

    def limit_of(self, study: Study) -> int | None:
        if study.limit is not None or not study.corpus.synthetic:
            return study.limit
        study.tell(f"Scoring {SAMPLE_LIMIT} of the sample; --limit takes more.", detail=True)
        return SAMPLE_LIMIT

    def lens_layers(self, study: Study) -> tuple[int, ...]:
        every = tuple(range(study.model.info.depth + 1))
        return study.chosen_layers or (every if self.lens else ())

    def scores(
        self,
        study: Study,
        rows: pl.DataFrame,
        unit: Unit,
        corpus: Corpus,
        scored: str | None = None,
    ) -> Need:
        """The model's own scores, which are its last layer's, and those of the lens."""
        layers = sorted({*self.lens_layers(study), study.model.info.depth})
        variant: Variant = "original-pll" if self.score == "original" else "standard"
        return study.need(
            rows, unit, "scores", layers=layers, variant=variant, corpus=corpus, scored=scored
        )

    def measure(self, study: Study) -> str:
        """What a score is, in words."""
        causal = study.model.info.causal
        return "log-probability" if causal else f"pseudo-log-likelihood ({self.score})"
