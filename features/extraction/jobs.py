"""Plan a forward pass: the distinct token sequences to run, and the tokens that make each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from features.errors import UserError
from features.extraction.alignment import Aligned, Aligner, Pieces, Tokens
from features.extraction.requests import PUBLISHED_LENGTH, Input, ModelInfo, Reading, Request, Skip
from features.extraction.sites import check_request, kind_of
from features.extraction.units import NO_SUBWORD

TOO_LONG = "the input is longer than the model's window"
NOT_ONE_TOKEN = "a form is not a single token of the model's vocabulary"
SAME_TOKEN = "two forms are the same token to the model"


@dataclass(frozen=True, slots=True)
class Place:
    """Where a reading is read."""

    reading: int
    aligned: Aligned
    positions: list[Sequence[int]]  # of the tokens to average: for each row, or attending word
    candidates: list[int]


@dataclass(frozen=True)
class Plan:
    """How to fill one request."""

    request: Request
    places: list[Place]
    skipped: dict[int, str]
    readings: NDArray[np.int32]  # (rows,)
    columns: dict[str, NDArray[np.int32]]
    widths: NDArray[np.int32] | None


@dataclass(frozen=True)
class Job:
    sequences: list[Tokens]  # distinct, the longest first, so that memory runs out early
    plans: list[Plan]

    @property
    def tokens(self) -> int:
        """How many go through the model."""
        return sum(map(len, self.sequences))

    @property
    def rows(self) -> list[int]:
        """How many each request gives."""
        return [len(plan.readings) for plan in self.plans]


def plan_job(
    inputs: Sequence[Input], requests: Sequence[Request], aligner: Aligner, info: ModelInfo
) -> Job:
    for request in requests:
        check_request(request, info)
    readings = [reading for request in requests for reading in request.readings]
    used = {reading.input: inputs[reading.input] for reading in readings}
    pieces = aligner.split(
        chain(*(given.words for given in used.values()), *(each.candidates for each in readings))
    )
    aligned = {index: aligner.align(given, pieces, info.has_mask) for index, given in used.items()}
    planner = _Planner(inputs, aligned, pieces, aligner, info)
    plans = [planner.plan(request) for request in requests]
    sequences = dict.fromkeys(
        place.aligned.tokens
        for plan in plans
        if plan.request.site != "input" and plan.request.layers
        for place in plan.places
    )
    return Job(sorted(sequences, key=len, reverse=True), plans)


def starts(lengths: Sequence[int]) -> list[int]:
    """Where each of some pieces begins, when they are laid end to end."""
    return list(accumulate(lengths, initial=0))[:-1]


@dataclass(frozen=True)
class _Planner:
    inputs: Sequence[Input]
    aligned: dict[int, Aligned]
    pieces: Pieces
    aligner: Aligner
    info: ModelInfo

    def plan(self, request: Request) -> Plan:
        places, skipped = [], {}
        for index, reading in enumerate(request.readings):
            try:
                places.append(self._place(request, index, reading))
            except Skip as reason:
                skipped[index] = str(reason)

        counts = _integers([len(place.positions) for place in places])
        columns, widths = {}, None
        if request.site == "attention":
            columns = _attention_columns(places, self.info.heads)
            counts, widths = counts * self.info.heads, counts.repeat(counts * self.info.heads)
        elif request.unit == "subword":
            columns = _subword_columns(places)
        readings = _integers([place.reading for place in places]).repeat(counts)
        return Plan(request, places, skipped, readings, columns, widths)

    def _place(self, request: Request, index: int, reading: Reading) -> Place:
        aligned = self.aligned[reading.input]
        if len(aligned.tokens) > self.info.window:
            raise Skip(TOO_LONG)
        if (target := self.inputs[reading.input].target) is not None:
            reading = replace(reading, word=target)
            if not self.info.has_mask:
                last = aligned.words[-1][-1:] if aligned.words else range(0)
                aligned = replace(aligned, words=[*aligned.words, last])
        rows = kind_of(request.site, request.unit).positions(aligned, reading, request)
        if not rows or not all(rows):
            raise Skip(NO_SUBWORD)
        if request.variant == "as-published" and request.unit == "root":
            aligned = self._padded(aligned)
        candidates = self._candidates(reading) if request.site == "logits" else []
        return Place(index, aligned, rows, candidates)

    def _candidates(self, reading: Reading) -> list[int]:
        forms = [self.pieces[form] for form in reading.candidates]
        if any(len(form) != 1 or form[0] == self.aligner.unknown for form in forms):
            raise Skip(NOT_ONE_TOKEN)
        ids = [form[0] for form in forms]
        if len(set(ids)) < len(ids):
            raise Skip(SAME_TOKEN)
        return ids

    def _padded(self, aligned: Aligned) -> Aligned:
        """Padding that counts as text, so that the words attend to it."""
        if self.aligner.pad is None:
            raise UserError("--as-published pads the input, but this model has no padding token.")
        tokens = aligned.tokens
        extra = min(PUBLISHED_LENGTH, self.info.window) - len(tokens)
        padded = Tokens(tokens.ids + (self.aligner.pad,) * extra, tokens.types + (0,) * extra)
        return Aligned(padded, aligned.words)


def _attention_columns(places: list[Place], heads: int) -> dict[str, NDArray[np.int32]]:
    rows = [
        (head + 1, word + 1)
        for place in places
        for head in range(heads)
        for word in range(len(place.positions))
    ]
    return {
        "head": _integers([head for head, _ in rows]),
        "word_id": _integers([word for _, word in rows]),
    }


def _subword_columns(places: list[Place]) -> dict[str, NDArray[np.int32]]:
    word_ids: list[int] = []
    token_ids: list[int] = []
    for place in places:
        owner = {at: word for word, span in enumerate(place.aligned.words, 1) for at in span}
        word_ids += [owner.get(at, 0) for at in range(len(place.aligned.tokens))]
        token_ids += place.aligned.tokens.ids
    return {"word_id": _integers(word_ids), "token_id": _integers(token_ids)}


def _integers(values: list[int]) -> NDArray[np.int32]:
    return np.array(values, dtype=np.int32)
