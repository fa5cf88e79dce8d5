"""The options of `probe generate`."""

import math
from dataclasses import dataclass

from features import UserError
from features.options import Options, option
from features.settings import parse_strengths

# The shared options that play no part.
UNUSED = (
    *("storage", "long", "drop_outliers", "feed", "good_column", "bad_column", "alternating"),
    *("target_column", "span_columns", "second_target_column", "second_span_columns"),
)


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(Options):
    name: str | None = option(None, "What to call the new corpus. Default: CORPUS-MODEL.")
    answer_column: str | None = option(
        None, "Mark a reply correct if it contains an answer from this column."
    )
    max_new_tokens: int = option(64, "Cut a reply off after this many tokens.", minimum=1)
    temperature: float = option(0.0, "Sample at this temperature. 0 is greedy.", minimum=0)
    samples: int = option(1, "With --temperature: how many replies each prompt gets.", minimum=1)
    steer: str | None = option(
        None, "Add the direction of this run of steer or classify, at its best layer or --layer."
    )
    strength: tuple[str, ...] = option(
        (), "With --steer: multiples of the distance between the classes. Default: -2,0,2."
    )
    positive: str | None = option(
        None, "With --steer: the class to steer towards. Default: the run's."
    )
    shard: str | None = option(None, "I/N: generate the I-th of N parts, as in a SLURM array.")
    ray: str | None = option(
        None, "Generate on Ray. Give a cluster's address, auto, or no value for a local one."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.temperature):
            raise UserError(f"--temperature takes a number from 0; got {self.temperature}.")
        if self.samples > 1 and not self.temperature:
            raise UserError("Greedy replies are all the same. Give --samples a --temperature.")
        if (self.strength or self.positive) and not self.steer:
            raise UserError("--strength and --positive are for steering. Add --steer RUN.")
        parse_strengths(self.strength)

    @property
    def strengths(self) -> list[float]:
        return parse_strengths(self.strength) or [-2.0, 0.0, 2.0]
