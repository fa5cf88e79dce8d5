"""How a corpus's text is put before a model. All of it is part of a feature set's identity."""

import json
from dataclasses import dataclass
from string import Formatter
from typing import Any, Literal

from features.errors import UserError
from features.extraction.requests import ModelInfo

Spacing = Literal["text", "words"]  # as written, or one space between words
Long = Literal["auto", "leave-out", "truncate", "window"]


@dataclass(frozen=True)
class Feed:
    template: str | None = None
    chat: bool = False
    system: str | None = None
    chat_template_kwargs: str | None = None  # as JSON
    bos: bool = True  # whether a causal model gets a beginning token that its tokenizer omits
    long: Long = "auto"

    @property
    def chat_keywords(self) -> dict[str, Any]:
        return dict(json.loads(self.chat_template_kwargs or "{}"))

    def begin_token(self, info: ModelInfo) -> str | None:
        """What is put before the text. In a chat, the template alone decides."""
        return info.begin_token if self.bos and not self.chat else None

    @property
    def is_prompt(self) -> bool:
        return self.chat or self.template is not None


def template_parts(template: str) -> list[tuple[str, str | None]]:
    """Each stretch of fixed text, with the name in the braces that follow it."""
    way_out = "Name a column as in {text}, and write {{ and }} for plain braces."
    try:
        parts = list(Formatter().parse(template))
    except ValueError as error:
        raise UserError(f"--template has an unmatched brace. {way_out}") from error
    for _, name, layout, conversion in parts:
        if name == "" or layout or conversion:
            raise UserError(f"--template has braces that name no column. {way_out}")
    return [(fixed, name) for fixed, name, _, _ in parts]


def template_names(template: str) -> list[str]:
    return [name for _, name in template_parts(template) if name is not None]
