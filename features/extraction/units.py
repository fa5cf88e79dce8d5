"""The units: where in a text a vector is read. A new unit is a new row of `UNITS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from features.extraction.alignment import Aligned
from features.extraction.requests import ModelInfo, Reading, Request, Skip, Unit

OUTLIER_NORM = 5  # times the median norm: beyond it, a vector counts as huge

NO_SUBWORD = "the tokenizer drops a word that is to be read"
NOTHING_BEFORE = "no word comes before the target"

Positions = list[Sequence[int]]  # for each row, the tokens to average
# "originals" are the sentences without their perturbed copies.
Places = Literal["sentences", "originals", "words", "roots", "spans", "targets"]


@dataclass(frozen=True)
class UnitKind:
    places: Places  # what in a corpus it is read at
    positions: Callable[[Aligned, Reading, Request], Positions]
    rows: int | None = 1  # that an item stores; None where the input decides
    columns: tuple[str, ...] = ()  # what tells those rows apart
    pooled: bool = False  # whether --pooling chooses among a word's subwords
    spans_windows: bool = True  # whether --long window can serve it
    refusal: Callable[[ModelInfo], str | None] = lambda info: None

    @property
    def keys(self) -> list[str]:
        """The columns by which a user's rows name their places."""
        if self.places in ("spans", "targets"):
            return ["example_id"]
        return ["sentence_id", "word_id"] if self.places == "words" else ["sentence_id"]

    @property
    def hides_target(self) -> bool:
        return self.places == "targets"


def _first_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [[0]]


def _last_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [range(len(text.tokens))[-1:]]


def _every_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [[position] for position in range(len(text.tokens))]


def _all_subwords(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [sorted({position for word in text.words for position in word})]


def _last_subword(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [_all_subwords(text, reading, request)[0][-1:]]


def _word(text: Aligned, reading: Reading, request: Request) -> Positions:
    subwords = text.word(reading.word)
    return [{"first": subwords[:1], "last": subwords[-1:], "mean": subwords}[request.pooling]]


def _every_word(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [text.word(index) for index in range(len(text.words))]


def _span_ends(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [text.word(reading.word)[:1], text.word(reading.end_word)[-1:]]


def _mask(text: Aligned, reading: Reading, request: Request) -> Positions:
    if request.variant == "as-published":  # the script takes a word's index for a token's
        return [range(len(text.tokens))[reading.word :][:1]]
    return [text.word(reading.word)]


def _before_target(text: Aligned, reading: Reading, request: Request) -> Positions:
    if not (before := text.word(reading.word)):
        raise Skip(NOTHING_BEFORE)
    return [before]


def _needs_cls(info: ModelInfo) -> str | None:
    return None if info.has_cls else "This model has no [CLS] token. Use the unit last or mean."


def _needs_mask(info: ModelInfo) -> str | None:
    return None if info.has_mask else "This model cannot mask a word. Use the unit before."


def _needs_no_mask(info: ModelInfo) -> str | None:
    refusal = "The unit before is for models that cannot mask. Use the unit mask."
    return refusal if info.has_mask else None


UNITS: dict[Unit, UnitKind] = {
    "cls": UnitKind("sentences", _first_token, spans_windows=False, refusal=_needs_cls),
    "mean": UnitKind("sentences", _all_subwords),
    "last": UnitKind("sentences", _last_subword),
    "end": UnitKind("sentences", _last_token),
    "word": UnitKind("words", _word, pooled=True),
    "subword": UnitKind("originals", _every_token, None, ("word_id", "token_id", "position")),
    "root": UnitKind("roots", _word, pooled=True),
    "span": UnitKind("spans", _span_ends, 2, ("part",)),
    "mask": UnitKind("targets", _mask, refusal=_needs_mask),
    "before": UnitKind("targets", _before_target, refusal=_needs_no_mask),
}
# At the site attention, the unit word stands for all the words of a sentence at once.
ATTENDING_WORDS = UnitKind("originals", _every_word, None, ("head", "word_id"), spans_windows=False)
