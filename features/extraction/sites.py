"""The sites: what can be read of a model. Each is made from one of `PLACES`, or from none."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import cast

from features.errors import UserError
from features.extraction.components import count_in_layer
from features.extraction.feed import Feed
from features.extraction.places import PLACES
from features.extraction.requests import Layer, ModelInfo, Request, Site, Unit
from features.extraction.units import ATTENDING_WORDS, REPLY, SCORED_UNITS, UNITS, UnitKind


@dataclass(frozen=True)
class SiteKind:
    units: Mapping[Unit, UnitKind]
    first_layer: int | None  # None where the site belongs to no layer
    # None where a row is as wide as its sentence is long.
    width: Callable[[ModelInfo], int | None] = lambda info: info.dim
    state: str | None = "hidden"  # the place that it is made from; None if it needs no pass
    scores_forms: bool = False  # whether a reading names the forms to score
    # Whether each layer goes through the output head. That gives no activations, so such sets
    # stay out of that view.
    uses_head: bool = False
    is_attribution: bool = False  # whether it estimates a patch of each component of its place

    @property
    def is_score(self) -> bool:
        """Whether its numbers come from the output head."""
        return self.uses_head or self.scores_forms

    def layers(self, depth: int) -> tuple[Layer, ...]:
        return (None,) if self.first_layer is None else tuple(range(self.first_layer, depth + 1))


def _only(*units: Unit) -> dict[Unit, UnitKind]:
    return {unit: UNITS[unit] for unit in units}


def _attribution(place: str) -> SiteKind:
    units, width = _only("mask", "before"), partial(count_in_layer, place)
    return SiteKind(units, 1, width, place, scores_forms=True, is_attribution=True)


SITES: dict[Site, SiteKind] = {
    # A place with a vector for each token is a site as it is.
    **{
        cast(Site, name): SiteKind(UNITS, place.first_layer, attrgetter(place.width), state=name)
        for name, place in reversed(PLACES.items())
        if place.modules
    },
    "pooler": SiteKind(_only("cls"), None),
    "attention": SiteKind({"word": ATTENDING_WORDS}, 1, lambda info: None, "attention"),
    "input": SiteKind(_only("subword"), None, lambda info: info.input_dim, state=None),
    "logits": SiteKind(_only("mask", "before"), None, lambda info: 2, scores_forms=True),
    "lens": SiteKind(_only("mask", "before"), 0, lambda info: 2, scores_forms=True, uses_head=True),
    "scores": SiteKind(SCORED_UNITS, first_layer=0, uses_head=True),
    "head_attribution": _attribution("head"),
    "neuron_attribution": _attribution("neuron"),
    "reply": SiteKind({"subword": REPLY}, first_layer=None, uses_head=True),
}


def units_of(site: str) -> list[Unit]:
    """The units that a site takes, given the site's name as a user typed it."""
    for name, kind in SITES.items():
        if name == site:
            return list(kind.units)
    raise UserError(f"There is no site {site!r}. Choose from {', '.join(SITES)}.")


def kind_of(site: Site, unit: Unit) -> UnitKind:
    """How a unit is read at a site."""
    if unit not in (units := units_of(site)):
        raise UserError(f"The site {site} takes the unit {' or '.join(units)}, not {unit}.")
    return SITES[site].units[unit]


def width_of(site: Site, unit: Unit, info: ModelInfo) -> int | None:
    return len(kind_of(site, unit).fields) or SITES[site].width(info)


def check_request(request: Request, info: ModelInfo, feed: Feed) -> None:
    """Refuse, by name, what this model cannot give."""
    site, unit = request.site, request.unit
    if site in SITES and (SITES[site].uses_head or SITES[site].is_attribution):
        _check_head(request, info)
    elif site in info.missing_sites:
        raise UserError(f"This model has no site {site}: {info.missing_sites[site]}.")
    if refusal := kind_of(site, unit).refusal(info):
        raise UserError(refusal)
    if site == "reply" and not request.decoding.max_new_tokens:
        raise UserError("The site reply is filled by `probe generate`. Use that command.")
    if request.variant == "as-published" and unit != "mask" and (site, unit) != ("ff", "root"):
        raise UserError(
            "--as-published applies to the unit mask, and to the site ff with the unit root; "
            f"not to the site {site} with the unit {unit}."
        )
    if request.variant == "original-pll" and (site != "scores" or info.causal):
        raise UserError("--score original is for the scores of a masked model. Leave it out.")
    if request.variant == "first-token" and not (SITES[site].scores_forms and unit == "before"):
        raise UserError(
            "The variant first-token works only at the sites logits and lens, with the unit before."
        )
    if feed.long == "window" and (request.is_padded or kind_of(site, unit).long != "window"):
        raise UserError(
            f"{site}/{unit} needs its whole input in one window. Leave out --long, or choose "
            "a unit such as mean or word."
        )
    allowed = SITES[site].layers(info.depth)
    for layer in request.layers:
        if layer not in allowed:
            has = f"layers {allowed[0]} to {info.depth} in this model"
            raise UserError(
                f"There is no layer {layer}: the site {site} has "
                f"{'no layers' if allowed == (None,) else has}. Choose another --layer."
            )


def _check_head(request: Request, info: ModelInfo) -> None:
    if reason := info.missing_sites.get("logits"):
        raise UserError(
            f"This model cannot score text: {reason}. Choose a masked or causal language model."
        )
    needs_lens = SITES[request.site].uses_head and set(request.layers) - {info.depth, None}
    if needs_lens and (reason := info.missing_sites.get("lens")):
        raise UserError(f"This model has no lens: {reason}. Leave out --lens and --layer.")
