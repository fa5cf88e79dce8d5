"""Which tokens a reading reads, and which requests a model can serve."""

from collections.abc import Sequence
from typing import get_args

from features.errors import UserError
from features.extraction.alignment import Aligned
from features.extraction.requests import ModelInfo, Reading, Request, Unit

NO_SUBWORD = "the tokenizer drops a word that is to be read"
NOTHING_BEFORE = "no word comes before the target"

UNITS_OF_SITE: dict[str, tuple[Unit, ...]] = {
    "hidden": get_args(Unit),
    "ff": get_args(Unit),
    "pooler": ("cls",),
    "attention": ("word",),
    "input": ("subword",),
    "logits": ("mask", "before"),
}


class Skip(Exception):
    """A reading gives no rows. The message says why."""


def positions(
    request: Request, reading: Reading, aligned: Aligned, target: int | None
) -> list[Sequence[int]]:
    """For each row, the positions of the tokens to average. For attention: for each word."""
    rows = _positions(request, reading, aligned, target)
    if not rows or not all(rows):
        raise Skip(NO_SUBWORD)
    return rows


def _positions(
    request: Request, reading: Reading, aligned: Aligned, target: int | None
) -> list[Sequence[int]]:
    words, everything = aligned.words, range(len(aligned.tokens))
    if request.site == "attention":
        return list(words)
    match request.unit, reading.word, reading.end_word, target:
        case "cls", _, _, _:
            return [everything[:1]]
        case "mean", _, _, _:
            return [[position for word in words for position in word]]
        case "last", _, _, _:
            return [word[-1:] for word in words[-1:]]
        case "subword", _, _, _:
            return [[position] for position in everything]
        case (("word" | "root"), int(index), _, _):
            word = words[index]
            return [{"first": word[:1], "last": word[-1:], "mean": word}[request.pooling]]
        case "span", int(first), int(last), _:
            return [words[first][:1], words[last][-1:]]
        case "mask", _, _, int(index) if request.variant == "as-published":
            return [everything[index : index + 1]]
        case "mask", _, _, int(index):
            return [words[index]]
        case "before", _, _, 0:
            raise Skip(NOTHING_BEFORE)
        case "before", _, _, int(index):
            return [words[index - 1][-1:]]
    raise ValueError(f"{reading} does not say where to read the unit {request.unit}")


def check_request(request: Request, info: ModelInfo) -> None:
    """Refuse, by name, what this model cannot give."""
    site, unit = request.site, request.unit
    if site not in UNITS_OF_SITE:
        raise UserError(f"There is no site {site!r}. Choose from {', '.join(UNITS_OF_SITE)}.")
    if site in info.missing_sites:
        raise UserError(f"This model has no site {site}: {info.missing_sites[site]}.")
    if unit not in UNITS_OF_SITE[site]:
        raise UserError(
            f"The site {site} takes the unit {' or '.join(UNITS_OF_SITE[site])}, not {unit}."
        )
    if unit == "cls" and not info.has_cls:
        raise UserError("This model has no [CLS] token. Use the unit last or mean.")
    if unit == "mask" and not info.has_mask:
        raise UserError("This model cannot mask a word. Use the unit before.")
    if unit == "before" and info.has_mask:
        raise UserError("The unit before is for models that cannot mask. Use the unit mask.")
    if request.variant == "as-published" and unit != "mask" and (site, unit) != ("ff", "root"):
        raise UserError(
            "--as-published applies to the unit mask, and to the site ff with the unit root; "
            f"not to the site {site} with the unit {unit}."
        )
    _check_layers(request, info.depth)


def _check_layers(request: Request, depth: int) -> None:
    lowest = {"hidden": 0, "ff": 1, "attention": 1}.get(request.site)
    allowed = [None] if lowest is None else range(lowest, depth + 1)
    for layer in request.layers:
        if layer not in allowed:
            has = "no layers" if lowest is None else f"layers {lowest} to {depth} in this model"
            raise UserError(
                f"There is no layer {layer}: the site {request.site} has {has}. "
                "Choose another --layer."
            )
