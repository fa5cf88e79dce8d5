"""The options of `probe reproduce`."""

from dataclasses import dataclass

from features import UserError
from features.options import Options, option


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Options):
    data: str | None = option(
        None, "A folder that holds the corpora, or sample. Default: download them."
    )
    limit: int | None = option(None, "Use this many examples per experiment or task.", minimum=1)
    quick: bool = option(False, "Use little data, to check in minutes that everything runs.")
    full: bool = option(False, "Use all data, even if an experiment takes over half an hour.")
    dry_run: bool = option(False, "Only show the plan.")
    model: str | None = option(
        None, "Default: the paper's. Repeat it, or quote a glob of folders, for one run each."
    )
    seed: int = option(0, "The seed of fits and random weights. It changes no split.", minimum=0)
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quick and self.full:
            raise UserError("--quick and --full contradict each other. Give one.")
