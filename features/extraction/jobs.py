"""Plan a forward pass: the distinct token sequences to run, and the tokens that make each row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from features.errors import UserError
from features.extraction.aligned import Aligned, Tokens, shared_length
from features.extraction.alignment import Aligner
from features.extraction.changes import Change
from features.extraction.edited_tokens import Edited, edited_tokens, paired
from features.extraction.feed import Long
from features.extraction.inputs import Input
from features.extraction.requests import PUBLISHED_LENGTH, Reading, Remarks, Request, Skip
from features.extraction.scoring import Scorer, Term
from features.extraction.sites import SITES, check_request, kind_of
from features.extraction.units import NO_SUBWORD, NO_WORDS, NOTHING_TO_SCORE, Positions
from features.extraction.windows import Windowed, long_for, whole


@dataclass(frozen=True, slots=True)
class Place:
    """Where a reading is read."""

    reading: int
    text: Aligned
    positions: Positions  # in `text`
    # The same tokens as the model gets them: a sequence's number, and the position there.
    rows: list[list[tuple[int, int]]]
    form_ids: list[int]
    terms: list[Term] = field(default_factory=list)  # at the site scores
    # For attribution: the source, and for each position that is patched the source's.
    source: Tokens | None = None
    taken: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """How to fill one request."""

    request: Request
    places: list[Place]
    skipped: dict[int, str]
    remarks: Remarks
    readings: NDArray[np.int32]  # (rows,)
    columns: dict[str, NDArray[np.int32]]


@dataclass(frozen=True)
class Job:
    sequences: dict[int, Tokens]  # distinct, by number
    plans: list[Plan]
    # For a sequence, its edited versions. They have numbers of their own, which places refer to.
    edited: dict[int, dict[int, Edited]] = field(default_factory=dict)
    sources: dict[int, Tokens] = field(default_factory=dict)  # that edits take vectors from
    shares_prefixes: bool = False

    @property
    def tokens(self) -> int:
        """Of all its sequences, before any edit or sharing."""
        return sum(map(len, self.sequences.values()))

    def for_causal_tree(self) -> "Job":
        """Without what follows the last token that is read, which no earlier one sees."""
        ends: dict[int, int] = defaultdict(int)
        for plan in self.plans:
            for number, at in (each for p in plan.places for row in p.rows for each in row):
                ends[number] = max(ends[number], at + 1)
        sequences = {
            number: tokens if number in self.edited else tokens.at(range(ends[number]))
            for number, tokens in self.sequences.items()
        }
        return replace(self, sequences=sequences, shares_prefixes=True)


def plan_job(inputs: Sequence[Input], requests: Sequence[Request], aligner: Aligner) -> Job:
    for request in requests:
        check_request(request, aligner.info, aligner.feed)
    planner = _Planner(inputs, aligner)
    plans = [planner.plan(request) for request in requests]
    used = {
        number
        for plan in plans
        if SITES[plan.request.site].state and plan.request.layers
        if not SITES[plan.request.site].is_attribution
        for place in plan.places
        for row in place.rows
        for number, _ in row
    }
    edited: dict[int, dict[int, Edited]] = {}
    for each, number in planner.edited.items():
        if number in used:
            edited.setdefault(each.sequence, {})[number] = each
    sources = {each.source for versions in edited.values() for each in versions.values()}
    every = planner.numbers.items()
    return Job(
        {number: tokens for tokens, number in every if number in used or number in edited},
        plans,
        edited,
        {number: tokens for tokens, number in every if number in sources},
    )


@dataclass(frozen=True, slots=True)
class _Prepared:
    windowed: Windowed
    numbers: list[int]  # of its windows
    special: str | None  # a special token that the corpus spells out


class _Planner:
    def __init__(self, inputs: Sequence[Input], aligner: Aligner) -> None:
        self.numbers: dict[Tokens, int] = {}
        self._sequences: dict[int, Tokens] = {}
        self.edited: dict[Edited, int] = {}  # numbered from -1 down
        self._inputs, self._aligner = inputs, aligner
        self._aligned = cache(lambda index: aligner.aligned(inputs[index]))
        self._prepared: dict[tuple[int, bool, Long], _Prepared | str] = {}
        self._forms: dict[tuple[int, Sequence[str], bool], list[int] | str] = {}
        backend = aligner.tokenizer.backend  # GPT-2 names its end token as the unknown one
        self._unknown = None if backend.unk_token == backend.eos_token else backend.unk_token_id

    def plan(self, request: Request) -> Plan:
        kind, heads = kind_of(request.site, request.unit), self._aligner.info.heads
        places, skipped = [], {}
        remarks: Remarks = {
            kind: {} for kind in ("shared", "truncated", "unscored", "unknown", "special")
        }
        for index, reading in enumerate(request.readings):
            try:
                prepared = self._prepare(reading.input, request)
                place = self._place(request, index, reading, prepared)
                if request.change:
                    place = self._edited(place, request.change, reading, request)
                places.append(place)
            except Skip as reason:
                skipped[index] = str(reason)
                continue
            if prepared.windowed.truncated:
                remarks["truncated"][index] = ""
            if prepared.special:
                remarks["special"][index] = prepared.special
            if place.terms and place.text.texts[0].start == 0:
                remarks["unscored"][index] = ""
            if any(term.outcome == self._unknown for term in place.terms):
                remarks["unknown"][index] = ""
            if kind.of_words and not all(map(place.text.shared.isdisjoint, place.positions)):
                remarks["shared"][index] = ""
        labels = [
            (place.reading, *label)
            for place in places
            for label in kind.labels(place.text, request.readings[place.reading], heads)
        ]
        readings, *columns = np.array(labels, np.int32).reshape(-1, 1 + len(kind.columns)).T.copy()
        named = dict(zip(kind.columns, columns, strict=True))
        return Plan(request, places, skipped, remarks, readings, named)

    def _place(self, request: Request, index: int, reading: Reading, prepared: _Prepared) -> Place:
        text, places = prepared.windowed.text, prepared.windowed.places
        positions = kind_of(request.site, request.unit).positions(text, reading, request)
        if not positions or not all(positions):
            reason = NOTHING_TO_SCORE if request.site == "scores" else NO_SUBWORD
            raise Skip(reason if text.words else NO_WORDS)
        if request.site == "scores":
            scorer = Scorer(self._aligner.tokenizer, self._aligner.info.causal, self._number)
            terms = scorer.terms(prepared.windowed, positions, request)
            asked: list[list[tuple[int, int]]] = [[] for _ in positions]
            for term in terms:
                asked[term.row].append((term.sequence, term.position))
            return Place(index, text, positions, asked, [], terms)
        rows = [
            [(prepared.numbers[places[at][0]], places[at][1]) for at in row] for row in positions
        ]
        form_ids = self._form_ids(reading, request) if SITES[request.site].scores_forms else []
        return Place(index, text, positions, rows, form_ids)

    def _form_ids(self, reading: Reading, request: Request) -> list[int]:
        """Once for the output head and the lens, also if the forms turn out to be unusable."""
        given, hidden = self._inputs[reading.input], self._aligned(reading.input)
        how = tuple(reading.candidates), request.variant != "first-token"
        if (key := (reading.input, *how)) not in self._forms:
            try:
                self._forms[key] = self._aligner.form_ids(given, hidden, *how)
            except Skip as reason:
                self._forms[key] = str(reason)
        if isinstance(ids := self._forms[key], str):
            raise Skip(ids)
        return ids

    def _edited(self, place: Place, change: Change, reading: Reading, request: Request) -> Place:
        """The same place in the edited sequences. An input is one window, as its text."""
        own, source = edited_tokens(place.text, change.at, reading.edited), None
        positions, taken = tuple(sorted({at for word in own for at in word})), {}
        if reading.source is not None:
            other = self._prepare(reading.source, request)
            taken = paired(own, edited_tokens(other.windowed.text, change.at, reading.edited))
            if self._aligner.info.causal and change.only_swaps:
                # Until the two texts differ, the source's vectors are the text's own.
                same = shared_length(place.text.tokens, other.windowed.text.tokens)
                taken = {at: theirs for at, theirs in taken.items() if at != theirs or at >= same}
                if not taken:
                    return place
            if SITES[request.site].is_attribution:  # the patch is only estimated
                return replace(place, source=other.windowed.text.tokens, taken=taken)
            source, positions = other.numbers[0], tuple(taken)

        def number(sequence: int) -> int:
            changed = positions
            if place.terms and change.at != "all":  # a mask for scoring is no token of the word
                ids, fed = place.text.tokens.ids, self._sequences[sequence].ids
                changed = tuple(at for at in positions if fed[at] == ids[at])
            edited = Edited(sequence, change, changed, source, tuple(taken.values()))
            return self.edited.setdefault(edited, -1 - len(self.edited))

        rows = [[(number(sequence), at) for sequence, at in row] for row in place.rows]
        terms = [term._replace(sequence=number(term.sequence)) for term in place.terms]
        return replace(place, rows=rows, terms=terms)

    def _prepare(self, index: int, request: Request) -> _Prepared:
        """Once for all its readings, also if it turns out to be unusable."""
        how = index, request.is_padded, long_for(request, self._aligner.feed.long)
        if how not in self._prepared:
            try:
                self._prepared[how] = self._fitted(*how)
            except Skip as reason:
                self._prepared[how] = str(reason)
        if isinstance(prepared := self._prepared[how], str):
            raise Skip(prepared)
        return prepared

    def _fitted(self, index: int, padded: bool, long: Long) -> _Prepared:
        text = self._aligned(index)
        windowed = self._aligner.fitted(text, long)
        if padded:
            windowed = whole(self._padded(windowed.text), windowed.truncated)
        special = self._aligner.tokenizer.special_in(self._inputs[index].strings)
        return _Prepared(windowed, list(map(self._number, windowed.windows)), special)

    def _number(self, tokens: Tokens) -> int:
        number = self.numbers.setdefault(tokens, len(self.numbers))
        self._sequences[number] = tokens
        return number

    def _padded(self, text: Aligned) -> Aligned:
        """Padding that counts as text, so that the words attend to it."""
        if (pad := self._aligner.tokenizer.backend.pad_token_id) is None:
            raise UserError("--as-published pads the input, but this model has no padding token.")
        ids, types = text.tokens.ids, text.tokens.types
        extra = min(PUBLISHED_LENGTH, self._aligner.info.window) - len(ids)
        return replace(text, tokens=Tokens(ids + (pad,) * extra, types + (0,) * extra))
