"""A conversation as the tokenizer's chat template writes it."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from features.errors import UserError
from features.turns import Message, text_of, with_text

# Some chat templates print today's date, which would change a set's vectors from day to day.
CHAT_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


def placeholder(number: int) -> str:
    """To find a message's place in a chat. No template escapes it or changes its case."""
    return f"MESSAGE{number}HERE"


class Chat:
    def __init__(self, tokenizer: Any, keywords: dict[str, Any]) -> None:
        if not tokenizer.chat_template:
            raise UserError(
                "This model's tokenizer has no chat template, so it cannot read a conversation. "
                "Choose a chat model. Or give a table of texts with no column of messages, and "
                "--template in place of --chat."
            )
        self._tokenizer, self._keywords = tokenizer, keywords
        self.template: str = _TODAY.sub(
            lambda call: repr(CHAT_DATE.strftime(call[2])),
            tokenizer.get_chat_template(tools=keywords.get("tools")),
        )
        if unused := [name for name in keywords if name not in self.template]:
            raise UserError(
                f"This model's chat template has no keyword {unused[0]}. Take it out of "
                "--chat-template-kwargs."
            )

    def write(self, messages: Sequence[Message]) -> str:
        """Unless the assistant spoke last, it ends where the assistant's turn begins."""
        options = {"add_generation_prompt": messages[-1]["role"] != "assistant"} | self._keywords
        try:
            text: str = self._tokenizer.apply_chat_template(
                list(messages), tokenize=False, chat_template=self.template, **options
            )
        except Exception as error:  # a template is a program, and can raise nearly anything
            roles = ", ".join(message["role"] for message in messages)
            raise UserError(
                f"This model's chat template refuses the messages of {roles}: {error}. It may not "
                "know such roles, tool calls, or content that is null or in parts. Change the "
                "messages, or choose another model."
            ) from error
        return text

    def around(self, messages: Sequence[Message], own: int) -> tuple[str, str] | None:
        """What is written before and after one message's text; None if that is not written.

        Searching for the text itself could find it in another message.
        """
        marked = [*messages[:own], with_text(messages[own], placeholder(own)), *messages[own + 1 :]]
        before, found, after = self.write(marked).rpartition(placeholder(own))
        return (before, after) if found else None

    def check_complete(self, messages: Sequence[Message]) -> None:
        """Some templates pass over a role or a tool call that they do not know."""
        marked = [
            with_text(message, placeholder(number)) if text_of(message) else message
            for number, message in enumerate(messages)
        ]
        written = self.write(marked)
        for number, message in enumerate(marked):
            if message.get("tool_calls"):
                bare = {name: value for name, value in message.items() if name != "tool_calls"}
                bare["content"] = bare.get("content") or ""
                lost = written == self.write([*marked[:number], bare, *marked[number + 1 :]])
            else:
                lost = text_of(message) not in written
            if lost:
                what = "tool calls" if message.get("tool_calls") else "message"
                raise UserError(
                    f"This model's chat template drops the {what} of the role {message['role']}, "
                    "so the model would not see the whole conversation. Change the messages, or "
                    "choose another model."
                )
