"""The options of `probe compare`, for the command, Python and a study's file alike."""

from dataclasses import dataclass, field
from pathlib import Path

from features import UserError
from features.options import Options


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    experiment: str | None = None
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    metric: tuple[str, ...] = ()
    where: list[str] = field(default_factory=list)  # lists, since a comma is part of their texts
    label: list[str] = field(default_factory=list)
    title: str | None = None
    relative_depth: bool = False
    output: str | None = None

    def __post_init__(self) -> None:
        for name in ("where", "label"):
            if isinstance(value := getattr(self, name), str | tuple):
                object.__setattr__(self, name, [value] if isinstance(value, str) else list(value))
        super().__post_init__()
        if self.is_table and (self.label or len(self.metric) > 1):
            raise UserError("A table of --rows and --columns takes one --metric, and no --label.")
        if twice := set(self.rows) & set(self.columns):
            raise UserError(f"{min(twice)} is in both --rows and --columns. Keep one.")

    @property
    def is_table(self) -> bool:
        return bool(self.rows or self.columns)

    @property
    def folder(self) -> Path | None:
        return Path(self.output) if self.output else None
