"""A change to a model's vectors, after which the model goes on."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
import xxhash

from features.errors import UserError
from features.extraction.changes import Change, Where
from features.extraction.requests import Layer, ModelInfo, Site
from features.extraction.sites import SITES
from features.extraction.units import UnitKind
from features.options import checked
from features.store.files import digest
from features.store.frames import digest_frames

EditedSite = Literal["hidden", "ff"]
_ARRAYS = {"matrix": 2, "add": 1, "along": 1}  # and their dimensions
_IDS = ("example_id", "sentence_id", "word_id", "source_id")


@dataclass(frozen=True, eq=False)
class Edit:
    """At one layer and some positions, a vector h becomes `matrix @ h + add`.

    With `source`, h is first replaced by the vector at the same place of another input, or with
    `along` only its coordinate in that direction is.
    """

    layer: int
    at: Where | pl.DataFrame
    _: KW_ONLY
    site: EditedSite = "hidden"
    matrix: Any = None
    add: Any = None
    source: pl.DataFrame | None = None
    along: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "layer", checked("layer", self.layer, int))
        if self.site not in get_args(EditedSite):
            raise UserError(f"An edit's site is hidden or ff; got {self.site!r}.")
        is_named = isinstance(self.at, str) and self.at in get_args(Where)
        if not is_named and not isinstance(self.at, pl.DataFrame):
            raise UserError("An edit's `at` is target, words, all, or a Polars frame of words.")
        if not isinstance(self.source, pl.DataFrame | None):
            raise UserError("An edit's `source` is a Polars frame, with the column source_id.")
        if self.matrix is None and self.add is None and self.source is None:
            raise UserError("This edit changes nothing. Give it add, matrix or source.")
        for name in _ARRAYS:
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _frozen(name, given))
        if self.along is not None and (self.source is None or not self.along.any()):
            raise UserError("An edit's `along` needs a source, and a direction that is not zero.")

    @cached_property
    def change(self) -> Change:
        at = self.at if isinstance(self.at, str) else None
        arrays = (getattr(self, name) for name in _ARRAYS)
        frames = (each for each in (self.at, self.source) if isinstance(each, pl.DataFrame))
        content = digest(
            at,
            [each if each is None else xxhash.xxh3_64_hexdigest(each.tobytes()) for each in arrays],
            [_digest_ids(frame) for frame in frames],
        )
        along = None if self.along is None else _of_length_one(self.along)
        name = f"{self.site} {self.layer}, {content}"
        return Change(name, self.site, self.layer, at, self.matrix, self.add, along)

    def reaches(self, site: Site, layer: Layer) -> bool:
        """Whether the edit comes before what is read there."""
        order = ["attention", "ff", "hidden"]  # within a layer
        if (state := SITES[site].state) is None:
            return False
        own = (self.layer, order.index(self.site))
        return layer is None or (layer, order.index(state)) >= own

    def check(self, info: ModelInfo, kind: UnitKind) -> None:
        """Refuse what does not fit the model, or the unit that is read."""
        if reason := info.missing_sites.get(self.site):
            raise UserError(f"This model has no site {self.site} to edit: {reason}.")
        if self.layer not in (layers := SITES[self.site].layers(info.depth)):
            raise UserError(
                f"There is no layer {self.layer} to edit: the site {self.site} has layers "
                f"{layers[0]} to {info.depth} in this model. Choose another --layer."
            )
        for name, dimensions in _ARRAYS.items():
            array, shape = getattr(self, name), (info.dim,) * dimensions
            if array is not None and array.shape != shape:
                raise UserError(f"An edit's `{name}` needs the shape {shape}, not {array.shape}.")
        if self.change.at == "target" and not kind.hides_target:
            raise UserError("Only the units mask and before have a target. Edit at words or all.")
        key = input_key(kind)
        for frame, name, column in (
            (self.at, "at", "word_id"),
            (self.source, "source", "source_id"),
        ):
            if not isinstance(frame, pl.DataFrame):
                continue
            if kind.places == "pairs":
                raise UserError("Minimal pairs can be edited only at words or all, with no source.")
            for wanted in (key, column):
                ids = frame.get_column(wanted, default=None)
                if (
                    ids is None
                    or not ids.dtype.is_integer()
                    or not (ids > 0).all(ignore_nulls=False)
                ):
                    raise UserError(f"An edit's `{name}` needs the column {wanted}: ids from 1.")
        if self.source is not None and self.source[key].is_duplicated().any():
            raise UserError(f"An edit's `source` names some {key} twice. Give each one source.")


def input_key(kind: UnitKind) -> str:
    """The column by which an edit's frames name an input."""
    return "example_id" if "example_id" in kind.keys else "sentence_id"


def _frozen(name: str, given: Any) -> Any:
    try:
        array = np.array(given, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise UserError(f"An edit's `{name}` takes an array of numbers.") from error
    if not np.isfinite(array).all():
        raise UserError(f"An edit's `{name}` holds NaN or infinity.")
    array.flags.writeable = False
    return array


def _of_length_one(direction: Any) -> Any:
    exact = direction.astype(np.float64)
    return (exact / np.linalg.norm(exact)).astype(np.float32)


def _digest_ids(frame: pl.DataFrame) -> list[str]:
    names = [name for name in _IDS if name in frame]
    return [*names, digest_frames(frame.select(names).sort(names))] if names else []
