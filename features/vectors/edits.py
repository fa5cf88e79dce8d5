"""A change to a model's vectors, after which the model goes on."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, cast, get_args

import numpy as np
import polars as pl
import xxhash

from features.errors import UserError
from features.extraction.changes import Change, Where
from features.extraction.components import Component, count_in_layer, named
from features.extraction.places import EDITABLE, order_of
from features.extraction.requests import Layer, ModelInfo, Site
from features.extraction.sites import SITES
from features.extraction.units import UnitKind
from features.options import checked
from features.store.files import digest
from features.store.frames import digest_frames

_IDS = ("example_id", "sentence_id", "word_id", "source_id")
_ROUNDING = 1e-6  # what float32 leaves of a singular value that is zero

Components = Iterable[str | tuple[int, int]]  # names such as L9H9, or a layer and number from 1


@dataclass(frozen=True, eq=False)
class Edit:
    """At one layer and some positions, a vector h becomes `matrix @ h + add`.

    The matrix may be given as a pair `(left, right)`, for the identity plus `left @ right`.
    With `source`, h is first replaced by the vector at the same place of another input, or with
    `along` only its coordinate in that direction is. `zero` and `mean_of` replace it likewise.
    `heads` or `neurons`, in any layers, stand in for `layer` and `site`: only they are changed.
    """

    layer: int = None  # type: ignore[assignment]  # with heads or neurons, it becomes their lowest
    at: Where | pl.DataFrame | None = None
    _: KW_ONLY
    site: str = "hidden"
    heads: Components | None = None
    neurons: Components | None = None
    zero: bool = False
    mean_of: Any = None  # the `Vectors` of the same site
    matrix: Any = None
    add: Any = None
    source: pl.DataFrame | None = None
    along: Any = None

    def __post_init__(self) -> None:
        if self._components:
            object.__setattr__(self, "layer", self._components[0].layer)
            object.__setattr__(self, "site", "neuron" if self.heads is None else "head")
        object.__setattr__(self, "layer", checked("layer", self.layer, int))
        if self.site not in EDITABLE:
            raise UserError(f"An edit's site is {' or '.join(EDITABLE)}; got {self.site!r}.")
        is_named = isinstance(self.at, str) and self.at in get_args(Where)
        if not is_named and not isinstance(self.at, pl.DataFrame):
            raise UserError("An edit's `at` is target, words, all, or a Polars frame of words.")
        if not isinstance(self.source, pl.DataFrame | None):
            raise UserError("An edit's `source` is a Polars frame, with the column source_id.")
        puts = self.zero + (self.mean_of is not None) + (self.source is not None)
        if puts > 1:
            raise UserError("An edit takes only one of zero, mean_of and source.")
        if self.matrix is None and self.add is None and not puts:
            raise UserError(
                "This edit changes nothing. Give it add, matrix, source, zero or mean_of."
            )
        arrays = self._arrays  # copied now, since the caller may go on to change them
        if "along" in arrays and (self.source is None or not arrays["along"].any()):
            raise UserError("An edit's `along` needs a source, and a direction that is not zero.")

    @cached_property
    def _components(self) -> tuple[Component, ...]:
        if self.heads is None and self.neurons is None:
            return ()
        site, given = ("neuron", self.neurons) if self.heads is None else ("head", self.heads)
        has_both = self.heads is not None and self.neurons is not None
        if has_both or self.layer is not None or self.site not in ("hidden", site):
            raise UserError("An edit takes either a layer and site, or heads, or neurons.")
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not (components := {_component(site, each) for each in listed}):
            raise UserError(f"An edit's `{site}s` is empty. Name at least one.")
        return tuple(sorted(components))

    @property
    def _layers(self) -> list[int]:
        return sorted({self.layer, *(each.layer for each in self._components)})

    def _put(self) -> Any:
        """For each layer, what takes the place of its vectors. One zero stands for any width."""
        if self.mean_of is None:
            return np.zeros((len(self._layers), 1)) if self.zero else None
        if getattr(self.mean_of, "site", None) != self.site or self.mean_of.rows.is_empty():
            raise UserError(
                "An edit's `mean_of` takes Vectors from the site that it edits, which is "
                f"{self.site}."
            )
        return [self.mean_of.matrix(at).mean(axis=0, dtype=np.float64) for at in self._layers]

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        given = {"matrix": self.matrix, "add": self.add, "along": self.along, "put": self._put()}
        if isinstance(self.matrix, tuple) and len(self.matrix) == 2:
            given["left"], given["right"] = given.pop("matrix")
        return {name: _copied(name, each) for name, each in given.items() if each is not None}

    @cached_property
    def change(self) -> Change:
        """What happens to a vector, whichever words and sources are named."""
        at, arrays = self.at if isinstance(self.at, str) else None, dict(self._arrays)
        hashes = {name: xxhash.xxh3_64_hexdigest(each.tobytes()) for name, each in arrays.items()}
        if "matrix" in arrays:
            arrays["left"], arrays["right"] = _in_low_rank(arrays.pop("matrix"))
        if "along" in arrays:
            exact = arrays["along"].astype(np.float64)
            arrays["along"] = (exact / np.linalg.norm(exact)).astype(np.float32)
        content = digest(self.site, self.layer, at, hashes, *self._components)
        return Change(content, self.site, self.layer, at, arrays, self._components)

    @cached_property
    def name(self) -> str:
        """In SQL."""
        frames = (each for each in (self.at, self.source) if isinstance(each, pl.DataFrame))
        content = digest(self.change.digest, [_digest_ids(frame) for frame in frames])
        return f"{self.site} {self.layer}, {content}"

    def reaches(self, site: Site, layer: Layer) -> bool:
        """Whether the edit comes before what is read there."""
        if (place := SITES[site].state) is None:
            return False
        return layer is None or order_of(place, layer) >= order_of(self.site, self.layer)

    def check(self, info: ModelInfo, kind: UnitKind) -> None:
        """Refuse what does not fit the model, or the unit that is read."""
        if reason := info.missing_sites.get(self.site):
            raise UserError(f"This model has no site {self.site} to edit: {reason}.")
        site = SITES[cast(Site, self.site)]
        for each in self._components:
            count = count_in_layer(self.site, info)
            if each.layer > info.depth or each.number > count:
                raise UserError(
                    f"There is no {self.site} {each.name(self.site)}: this model's last is "
                    f"{Component(info.depth, count).name(self.site)}."
                )
        if self.layer not in (layers := site.layers(info.depth)):
            raise UserError(
                f"There is no layer {self.layer} to edit: the site {self.site} has layers "
                f"{layers[0]} to {info.depth} in this model. Choose another --layer."
            )
        if self.source is not None and self.site == "hidden" and info.side_path:
            raise UserError(
                "This model also feeds each token to later layers directly, so patching the site "
                "hidden would replace only part of a word's information. Choose another --site or "
                "model."
            )
        self._check_shapes(site.width(info))
        if self.change.at == "target" and not kind.hides_target:
            raise UserError(
                "Only the units mask and before have a target. Use at='words' or at='all'."
            )
        self._check_frames(kind)

    def _check_shapes(self, dim: int | None) -> None:
        rank = self._arrays["left"].shape[-1:] if "left" in self._arrays else ()
        shapes = {"matrix": (dim, dim), "left": (dim, *rank), "right": (*rank, dim)}
        shapes["put"] = len(self._layers), 1 if self.zero else dim
        for name, array in self._arrays.items():
            if array.shape != (shape := shapes.get(name, (dim,))):
                raise UserError(f"An edit's `{name}` needs the shape {shape}, not {array.shape}.")

    def _check_frames(self, kind: UnitKind) -> None:
        key = input_key(kind)
        frames = {"at": (self.at, "word_id"), "source": (self.source, "source_id")}
        for name, (frame, column) in frames.items():
            if not isinstance(frame, pl.DataFrame):
                continue
            if kind.places == "pairs":
                raise UserError(
                    "Minimal pairs can be edited only with at='words' or at='all', and without a "
                    "source."
                )
            for wanted in (key, column):
                if wanted not in frame or not _are_ids(frame[wanted]):
                    raise UserError(f"An edit's `{name}` needs the column {wanted}: ids from 1.")
        if self.source is not None and self.source[key].is_duplicated().any():
            raise UserError(f"An edit's `source` names some {key} twice. Give each one source.")


def input_key(kind: UnitKind) -> str:
    """The column by which an edit's frames name an input."""
    return "example_id" if "example_id" in kind.keys else "sentence_id"


def _component(site: str, given: Any) -> Component:
    match given:
        case str() if component := named(site, given):
            return component
        case (Integral() as layer, Integral() as number) if min(int(layer), int(number)) > 0:
            return Component(int(layer), int(number))
    raise UserError(
        f"An edit's `{site}s` are names such as {Component(10, 8).name(site)}, or pairs of a layer "
        f"and a {site} from 1, such as (10, 8); got {given!r}."
    )


def _are_ids(column: pl.Series) -> bool:
    return column.dtype.is_integer() and bool((column > 0).all(ignore_nulls=False))


def _copied(name: str, given: Any) -> Any:
    try:
        array = np.array(given, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise UserError(f"An edit's `{name}` takes an array of numbers.") from error
    if not np.isfinite(array).all():
        raise UserError(f"An edit's `{name}` holds NaN or infinity.")
    return array


def _in_low_rank(matrix: Any) -> tuple[Any, Any]:
    """`left` and `right`, as narrow as they can be, whose product is `matrix` less the identity."""
    left, values, right = np.linalg.svd(matrix - np.eye(len(matrix)))
    kept = values > _ROUNDING * max(1, values[0])
    return (left[:, kept] * values[kept]).astype(np.float32), right[kept].astype(np.float32)


def _digest_ids(frame: pl.DataFrame) -> list[str]:
    names = [name for name in _IDS if name in frame]
    return [*names, digest_frames(frame.select(names).sort(names))]
