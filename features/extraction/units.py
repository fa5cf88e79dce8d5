"""The units: where in a text a vector is read. A new unit is a new row of `UNITS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from features.extraction.aligned import Aligned
from features.extraction.feed import Long
from features.extraction.requests import ModelInfo, Reading, Request, Skip, Unit

OUTLIER_NORM = 5  # times the median norm: beyond it, a vector counts as huge

NO_SUBWORD = "the tokenizer drops a word that is to be read"
NO_WORDS = "the message has no words, as when it is only a tool call"
NOTHING_BEFORE = "no word comes before the target"
NOT_SEEN = "the input ends before the word"
NOTHING_TO_SCORE = "the text has no token that can be scored"

Positions = list[Sequence[int]]  # for each row, the tokens to average
Labels = list[tuple[int, ...]]
# What in a corpus a unit is read at, and the columns by which a user's rows name such a place.
_KEYS = {
    "sentences": ["sentence_id"],
    "originals": ["sentence_id"],  # without their perturbed copies
    "roots": ["sentence_id"],
    "words": ["sentence_id", "word_id"],
    "spans": ["example_id"],
    "targets": ["example_id"],
    "contexts": ["example_id", "word_id"],
    "target words": ["example_id", "word_id", "target_start", "target_end"],
    "pairs": ["pair_id", "side"],
}


@dataclass(frozen=True)
class UnitKind:
    places: str  # one of `_KEYS`
    positions: Callable[[Aligned, Reading, Request], Positions]
    rows: int | None = 1  # that an item stores; None where the input decides
    columns: tuple[str, ...] = ()  # what tells those rows apart
    # Their values in each of a reading's rows, given the number of heads.
    labels: Callable[[Aligned, Reading, int], Labels] = lambda *_: [()]
    pooled: bool = False  # whether --pooling chooses among a word's subwords
    long: Long = "window"  # the best that can be done with a text beyond the window
    refusal: Callable[[ModelInfo], str | None] = lambda info: None
    fields: tuple[str, ...] = ()  # the names of a row's numbers, where they are not a vector

    @property
    def keys(self) -> list[str]:
        return list(_KEYS[self.places])

    @property
    def hides_target(self) -> bool:
        return self.places in ("targets", "contexts")

    @property
    def of_words(self) -> bool:
        """Whether a vector is filed under a word, not under a sentence or a token."""
        return self.places not in ("sentences", "pairs") and not self.of_tokens

    @property
    def of_tokens(self) -> bool:
        return "position" in self.columns


def _part(text: Aligned, reading: Reading) -> range:
    """The tokens from a reading's first word up to the word after its last; by default all."""

    def start_of(word: int) -> int:
        return next((tokens[0] for tokens in text.words[word:] if tokens), len(text.tokens))

    end = len(text.tokens) if reading.end_word is None else start_of(reading.end_word + 1)
    return range(start_of(reading.word) if reading.word else 0, end)


def _first_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [[0]]


def _last_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [range(len(text.tokens))[-1:]]


def _every_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [[position] for position in _part(text, reading)]


def _all_subwords(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [sorted({position for word in text.words for position in word})]


def _all_tokens(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [range(len(text.tokens))]


def _last_subword(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [_all_subwords(text, reading, request)[0][-1:]]


def _word(text: Aligned, reading: Reading, request: Request) -> Positions:
    subwords = text.word(reading.word)
    return [{"first": subwords[:1], "last": subwords[-1:], "mean": subwords}[request.pooling]]


def _word_beside_target(text: Aligned, reading: Reading, request: Request) -> Positions:
    if (reading.word or 0) >= len(text.words):
        raise Skip(NOT_SEEN)
    return _word(text, reading, request)


def _every_word(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [text.word(index) for index in range(len(text.words))]


def _span_ends(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [text.word(reading.word)[:1], text.word(reading.end_word)[-1:]]


def _target(text: Aligned, reading: Reading, request: Request) -> Positions:
    if request.variant == "as-published":  # the script takes a word's index for a token's
        return [range(len(text.tokens))[reading.word :][:1]]
    return [] if text.target is None else [[text.target]]


def _scored(text: Aligned, reading: Reading) -> list[int]:
    """The user's tokens, but not an input's very first, which nothing predicts."""
    part = _part(text, reading)
    return [at for own in text.texts for at in part if at and at in own]


def _each_scored_token(text: Aligned, reading: Reading, request: Request) -> Positions:
    return [[at] for at in _scored(text, reading)]


def _all_scored_tokens(text: Aligned, reading: Reading, request: Request) -> Positions:
    """The text, and what a template's columns say after it: that depends on the text too."""
    own = _scored(text, reading)
    if not text.texts or request.scored == "text":
        return [own]
    if request.scored:
        return [[at for at in text.columns[request.scored] if at]]
    later = (at for each in text.columns.values() for at in each if at > text.texts[0].start)
    return [sorted({*own, *later})]


def _label_scored_tokens(text: Aligned, reading: Reading, heads: int) -> Labels:
    """White space goes with the next word. A word that is scored only in part owns no token."""
    partial = {text.word_ids[0], *(index + 1 for index in text.cut)}

    def owner(at: int) -> int:
        while not text.word_ids[at] and any(at + 1 in own for own in text.texts):
            at += 1
        return 0 if text.word_ids[at] in partial else text.word_ids[at]

    return [(owner(at), text.tokens.ids[at], at) for at in _scored(text, reading)]


def _label_tokens(text: Aligned, reading: Reading, heads: int) -> Labels:
    return [(text.word_ids[at], text.tokens.ids[at], at) for at in _part(text, reading)]


def _label_attending_words(text: Aligned, reading: Reading, heads: int) -> Labels:
    return list(product(range(1, heads + 1), range(1, len(text.words) + 1)))


def _needs_cls(info: ModelInfo) -> str | None:
    return (
        None if info.has_cls else "This model has no [CLS] token. Use --unit last or --unit mean."
    )


def _needs_mask(info: ModelInfo) -> str | None:
    return None if info.has_mask else "This model cannot mask a word. Use --unit before."


def _needs_no_mask(info: ModelInfo) -> str | None:
    refusal = "The unit `before` is for causal models. For a masked model, use --unit mask."
    return refusal if info.has_mask else None


def _needs_to_predict(info: ModelInfo) -> str | None:
    refusal = "This model can neither mask a token nor predict the next, so it scores no text."
    return None if info.causal or info.has_mask else refusal


def _needs_causal(info: ModelInfo) -> str | None:
    refusal = "This model cannot generate text. Choose a causal language model with --model."
    return None if info.causal else refusal


UNITS: dict[Unit, UnitKind] = {
    "cls": UnitKind("sentences", _first_token, long="truncate", refusal=_needs_cls),
    "mean": UnitKind("sentences", _all_subwords),
    "all": UnitKind("sentences", _all_tokens),  # sentence-transformers' mean pooling
    "last": UnitKind("sentences", _last_subword),
    "end": UnitKind("sentences", _last_token),
    "word": UnitKind("words", _word, pooled=True),
    "target": UnitKind("target words", _word, pooled=True),  # `word`, for parts of words
    "subword": UnitKind(
        "originals", _every_token, None, ("word_id", "token_id", "position"), _label_tokens
    ),
    "root": UnitKind("roots", _word, pooled=True),
    "span": UnitKind("spans", _span_ends, 2, ("part",), lambda *_: [(0,), (1,)]),
    "mask": UnitKind("targets", _target, refusal=_needs_mask),
    "before": UnitKind("targets", _target, refusal=_needs_no_mask),
    "context": UnitKind("contexts", _word_beside_target, pooled=True),
}
SCORED_UNITS: dict[Unit, UnitKind] = {
    "subword": replace(
        UNITS["subword"],
        positions=_each_scored_token,
        labels=_label_scored_tokens,
        refusal=_needs_to_predict,
        fields=("log_probability", "boundary", "top_token_id", "top_log_probability"),
    ),
    "pair": UnitKind(
        "pairs", _all_scored_tokens, refusal=_needs_to_predict, fields=("log_probability", "tokens")
    ),
}
# The tokens that follow an input's last. Their labels are known only once they are written.
REPLY = replace(
    UNITS["subword"],
    positions=_last_token,
    labels=lambda *_: [],
    refusal=_needs_causal,
    fields=("log_probability", "ends"),
)
# At the site attention, the unit word stands for all the words of a sentence at once.
ATTENDING_WORDS = UnitKind(
    "originals", _every_word, None, ("head", "word_id"), _label_attending_words, long="leave-out"
)
