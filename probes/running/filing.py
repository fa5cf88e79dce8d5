"""The options that say how a run is filed. No result depends on them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from features import UserError
from features.options import Options, names_of, option

if TYPE_CHECKING:  # the command line starts without Polars
    from features.store.runs import RunRecord

Kind = TypeVar("Kind", bound=Options)
_TAG_KEY = re.compile(r"(?!mlflow\.|layerprobe\.)\w[\w\- ]{0,100}(\.[\w\-]{1,100})?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Filing(Options):
    name: str | None = option(
        None, "What to call the run in MLflow and probe compare. Default: from its options."
    )
    tag: tuple[str, ...] = option((), "KEY=VALUE, a tag in MLflow. May be repeated.")
    experiment: str | None = option(
        None, "The MLflow experiment. Default: MLFLOW_EXPERIMENT_NAME, or else the probe's name."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for tag in self.tag:
            key, equals, _ = tag.partition("=")
            if not (equals and _TAG_KEY.fullmatch(key)):
                raise UserError(
                    f"--tag takes KEY=VALUE, with a key of letters, digits, '_' and '-'; got "
                    f"{tag!r}. A comma begins another tag."
                )

    def applied_to(self, record: "RunRecord") -> "RunRecord":
        return replace(
            record,
            name=self.name or None,
            tags=dict(tag.split("=", 1) for tag in self.tag),
            experiment=self.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None,
        )


def split_options(kind: type[Kind], options: Mapping[str, Any]) -> tuple[Kind, dict[str, Any]]:
    """The options of that kind, and the rest."""
    ours = names_of(kind)
    taken = kind(**{name: value for name, value in options.items() if name in ours})
    return taken, {name: value for name, value in options.items() if name not in ours}
