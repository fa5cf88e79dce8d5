"""What a model is given, and what is read of it. An item's key is its only address in the store."""

import json
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from features.extraction.changes import Change
from features.turns import Message, text_of

Range = tuple[int, int]  # of characters: from 0, the end excluded

_SPAN = struct.Struct("<2i")
_as_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def key_of(fields: dict[str, Any]) -> int:
    """63 bits that are the same in every release."""
    return xxh3_64_intdigest(_as_json(fields).encode()) >> 1


def _filled(**fields: Any) -> dict[str, Any]:
    """An empty field is no part of a key, so that adding a field changes none."""
    return {name: value for name, value in fields.items() if value or value == 0}


def is_plain(message: Message) -> bool:
    """In other messages the order of the fields counts, since a template may print them as JSON."""
    return message.keys() == {"role", "content"} and isinstance(message["content"], str)


def pack_spans(words: Iterable[Range]) -> bytes:
    return b"".join(_SPAN.pack(*word) for word in words)


class Written(NamedTuple):
    """A whole input as the model itself read and wrote it."""

    ids: tuple[int, ...]
    start: int  # of the input's text, among the characters that the ids spell


@dataclass(frozen=True, slots=True)
class Input:
    """All that the model is given for one row. Words count from 0.

    A `target` word is hidden from the model: it becomes one mask token or, for a model that is
    causal or has no mask token, the input ends before it.
    """

    text: str
    spans: bytes  # where the words lie; packed, since a run may hold millions
    pair_start: int | None = None  # the character at which a second text begins, after a space
    target: int | None = None
    columns: tuple[tuple[str, str], ...] = ()  # name and value of those that a template names
    messages: tuple[Message, ...] = ()  # with all their fields
    turn: int | None = None  # the message that is the text, if not the user's last
    written: Written | None = None  # for generated text
    key: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", key_of(self.as_json()))

    def __hash__(self) -> int:
        return self.key

    @property
    def words(self) -> tuple[Range, ...]:
        return tuple(_SPAN.iter_unpack(self.spans))

    @property
    def length(self) -> int:
        """In words."""
        return len(self.spans) // _SPAN.size

    @property
    def strings(self) -> list[str]:
        """Its text, and all that a prompt puts around it from the corpus."""
        return [self.text, *dict(self.columns).values(), *map(text_of, self.messages)]

    def as_json(self) -> dict[str, Any]:
        return {"text": self.text, "spans": self.spans.hex()} | _filled(
            pair_start=self.pair_start,
            target=self.target,
            columns=dict(self.columns),
            messages=[each if is_plain(each) else json.dumps(each) for each in self.messages],
            turn=self.turn,
            written=self.written,
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Input":
        written = fields.get("written")
        return cls(
            fields["text"],
            bytes.fromhex(fields["spans"]),
            fields.get("pair_start"),
            fields.get("target"),
            tuple(fields.get("columns", {}).items()),
            tuple(json.loads(m) if isinstance(m, str) else m for m in fields.get("messages", ())),
            fields.get("turn"),
            Written(tuple(written[0]), written[1]) if written else None,
        )


@dataclass(frozen=True, slots=True)
class Item:
    """One thing to read: an input, a position in it, any forms to score, and any edit."""

    input: Input
    word: int | None = None  # a word or target; the first of a span, or of a long text's part
    end_word: int | None = None  # the last of those
    forms: tuple[str, ...] = ()  # to score at the target, in alphabetical order
    # The other sentence of a minimal pair. The two run together, or they could never tie.
    rival: Input | None = None
    change: Change | None = None
    edited: tuple[int, ...] = ()  # the words to change, where the change names none
    source: Input | None = None  # whose vectors the change puts in
    sample: int | None = None  # which of the model's replies, from 1
    key: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", key_of(self.as_json()))

    @property
    def inputs(self) -> list[Input]:
        return [each for each in (self.input, self.rival, self.source) if each]

    def as_json(self) -> dict[str, Any]:
        """Its inputs are given by their keys, and its change by its digest."""
        return _filled(
            input=self.input.key,
            word=self.word,
            end_word=self.end_word,
            forms=self.forms,
            rival=self.rival and self.rival.key,
            change=self.change and self.change.digest,
            edited=self.edited,
            source=self.source and self.source.key,
            sample=self.sample,
        )

    @classmethod
    def from_json(
        cls, fields: dict[str, Any], inputs: dict[int, Input], changes: dict[str, Change]
    ) -> "Item":
        return cls(
            inputs[fields["input"]],
            fields.get("word"),
            fields.get("end_word"),
            tuple(fields.get("forms", ())),
            inputs.get(fields.get("rival", -1)),
            changes.get(fields.get("change", "")),
            tuple(fields.get("edited", ())),
            inputs.get(fields.get("source", -1)),
            fields.get("sample"),
        )
