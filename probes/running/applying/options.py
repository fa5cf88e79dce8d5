"""The flags of `probe apply`, which the command line lists without importing the rest."""

from dataclasses import dataclass
from typing import Literal

from features.options import Options, option


@dataclass(frozen=True, kw_only=True)
class ApplyOptions(Options):
    corpus: str | None = option(None, "The text to score: a stored corpus's name, or a path.")
    layer: int | None = option(None, "Whose probe to use. Default: the run's best layer.")
    task: str | None = option(None, "Of a senteval run, the task.")
    label: str | None = option(
        None, "The right labels, to score the probe. Default: as in training."
    )
    query: str | None = option(None, "SQL that returns the examples and labels, as for classify.")
    positive: str | None = option(None, "The class that scores speak for. Default: the run's.")
    unit: Literal["subword"] | None = option(None, "Also score each token, and shade it on a page.")
    fpr: float | None = option(
        None, "Flag by a threshold for this false positive rate. Default: the run's."
    )
    calibrate_on: str | None = option(
        None, "Ordinary text that sets the threshold. Default: the run's, else dev's negatives."
    )
    grouping: bool = option(True, "Leave examples related to trained ones out of the metrics.")
    limit: int | None = option(None, "Score this many examples.", minimum=1)
    model: str | None = option(None, "Another model of the same architecture, such as a fine-tune.")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.")
    trust_remote_code: bool = option(False, "Let the model's repository run its own code.")
