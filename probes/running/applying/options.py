"""The flags of `probe apply`, which the command line lists without importing the rest."""

from dataclasses import dataclass
from typing import Literal

from features.options import Options, option


@dataclass(frozen=True, kw_only=True)
class ApplyOptions(Options):
    corpus: str | None = option(None, "The text to score: a stored corpus's name, or a path.")
    layer: int | None = option(
        None, "The layer whose probe is used. Default: the run's best layer."
    )
    task: str | None = option(None, "For a senteval run, the task whose probe is used.")
    label: str | None = option(
        None, "The gold labels, to evaluate the probe. Default: as in training."
    )
    query: str | None = option(None, "SQL that returns the examples and labels, as for classify.")
    positive: str | None = option(
        None, "The class that a high score stands for. Default: the run's."
    )
    unit: Literal["subword"] | None = option(None, "Also score each token, and shade it on a page.")
    fpr: float | None = option(None, "Flag texts at this false positive rate. Default: the run's.")
    calibrate_on: str | None = option(
        None, "A corpus of negatives that sets the threshold. Default: as in the run."
    )
    grouping: bool = option(
        True, "Leave examples that are related to training examples out of the metrics."
    )
    limit: int | None = option(None, "Score this many examples.", minimum=1)
    model: str | None = option(None, "Another model of the same architecture, such as a fine-tune.")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.")
    trust_remote_code: bool = option(False, "Let the model's repository run its own code.")
