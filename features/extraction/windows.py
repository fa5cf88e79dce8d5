"""Fitting an input that is longer than the model's window. Only the user's text is ever cut."""

from dataclasses import dataclass, replace

import numpy as np

from features.extraction.aligned import Aligned, Tokens
from features.extraction.feed import Long
from features.extraction.requests import TOO_LONG, ModelInfo, Request, Skip
from features.extraction.sites import kind_of


@dataclass(frozen=True, slots=True)
class Windowed:
    text: Aligned
    windows: list[Tokens]
    places: list[tuple[int, int]]  # for each token of the text: its window, and its position there
    truncated: bool = False


def long_for(request: Request, chosen: Long) -> Long:
    """It stays `auto` where windows serve the request."""
    if chosen != "auto":
        return chosen
    if request.change:  # truncated, it would not compare with the unedited text's windows
        return "leave-out"
    best = "truncate" if request.is_padded else kind_of(request.site, request.unit).long
    return "auto" if best == "window" else best


def fit(text: Aligned, info: ModelInfo, long: Long) -> Windowed:
    """`auto` takes windows, but truncates a pair of texts that are both long."""
    if len(text.tokens) <= info.window:
        return whole(text)
    if long == "leave-out" or not text.texts:
        raise Skip(TOO_LONG)
    # Of two texts the longer gives way, and the shorter only beyond half of the room.
    *shorter, longer = sorted(text.texts, key=len)
    room = info.window - len(text.tokens) + sum(map(len, text.texts))
    lost = shorter[0][room // 2 :] if shorter else range(0)
    room -= sum(map(len, shorter)) - len(lost)
    if room < 2 or (lost and long == "window"):
        raise Skip(TOO_LONG)
    before = [at for at in range(longer.start) if at not in lost]
    after = [at for at in range(longer.stop, len(text.tokens)) if at not in lost]
    if long == "truncate" or lost:
        return whole(text.truncated([*before, *longer[:room], *after]), truncated=True)

    starts = [*range(0, len(longer) - room, room // 2), len(longer) - room]
    windows = [text.tokens.at([*before, *longer[at : at + room], *after]) for at in starts]
    inside = [
        (window, len(before) + at - starts[window])
        for at, window in enumerate(_best_windows(starts, room, info.causal))
    ]
    head = [(0, at) for at in before]
    tail = [(len(windows) - 1, len(before) + room + at) for at in range(len(after))]
    return Windowed(text, windows, [*head, *inside, *tail])


def kept_positions(text: Aligned, info: ModelInfo, long: Long) -> tuple[int, ...]:
    """Of the tokens that are read: all, unless the text is truncated."""
    numbered = Tokens(tuple(range(len(text.tokens))), text.tokens.types)
    return fit(replace(text, tokens=numbered), info, long).text.tokens.ids


def whole(text: Aligned, truncated: bool = False) -> Windowed:
    return Windowed(text, [text.tokens], [(0, at) for at in range(len(text.tokens))], truncated)


def _best_windows(starts: list[int], room: int, causal: bool) -> list[int]:
    """For each token, the window in which it sees most: to its left, or on its shorter side."""
    left = np.arange(room)
    context = left if causal else np.minimum(left, left[::-1])
    most, best = np.full(starts[-1] + room, -1), np.zeros(starts[-1] + room, int)
    for window, start in enumerate(starts):
        better = start + np.flatnonzero(context > most[start : start + room])
        most[better], best[better] = context[better - start], window
    return list(map(int, best))
