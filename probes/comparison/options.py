"""The options of `probe compare`, for the command, Python and a study's file alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from features import UserError
from features.options import Options, option


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    experiment: str | None = option(None, "Only the runs of this experiment.")
    rows: tuple[str, ...] = option((), "Make a table with a row for each value of these options.")
    columns: tuple[str, ...] = option((), "The options or slices for its columns.")
    metric: tuple[str, ...] = option((), "What to draw. Default: the main metric.")
    # Not tuples, since a comma is part of their texts.
    where: Sequence[str] = option((), "Choose a slice (attractors=2) or runs (label=upos).")
    label: Sequence[str] = option((), "What to call a run's curve. Give it once for each run.")
    title: str | None = option(None, "The figure's title.")
    relative_depth: bool = option(False, "Draw layers from 0 to 1, as a share of all layers.")
    output: str | None = option(None, "The folder for figures and tables.")

    def __post_init__(self) -> None:
        for name in ("where", "label"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        super().__post_init__()
        if self.is_table and (self.label or len(self.metric) > 1):
            raise UserError("A table of --rows and --columns takes one --metric, and no --label.")
        if twice := set(self.rows) & set(self.columns):
            raise UserError(f"{min(twice)} is in both --rows and --columns. Keep one.")

    @property
    def is_table(self) -> bool:
        return bool(self.rows or self.columns)
