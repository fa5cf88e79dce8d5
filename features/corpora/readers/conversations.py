"""A conversation in a table's cell, as the messages that a chat template takes."""

import ast
import json
import re

from features.corpora.readers.rows import BadRow
from features.turns import Message, text_of

MESSAGES = "messages"  # the column in which a corpus keeps each conversation, as JSON
COLUMNS = (MESSAGES, "conversations", "conversation")  # those that need no flag
NOT_MESSAGES = "the conversation is not a list of {role, content} or {from, value}"

_FIELD = re.compile(r"""["'](role|from)["']\s*:""")
_SHAREGPT_FIELDS = {"from": "role", "value": "content"}
_SHAREGPT_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "function_call"), "assistant"),
    "human": "user",
    "observation": "tool",
}


def is_meant(column: str, cell: str) -> bool:
    """Whether a cell is a list of objects that are, or by its column should be, messages."""
    return bool(re.match(r"\s*\[\s*\{", cell) and (column in COLUMNS or _FIELD.search(cell)))


def messages_in(cell: str) -> list[Message]:
    """With all their fields. The cell is JSON, or a list as pandas prints it into a CSV."""
    try:
        is_printed = re.match(r"\s*\[\s*\{\s*'", cell)
        turns = ast.literal_eval(cell.strip()) if is_printed else json.loads(cell, strict=False)
        messages = list(map(_message, turns))
        json.dumps(messages, ensure_ascii=False).encode()  # fails on half of a surrogate pair
    except (ValueError, TypeError, KeyError, SyntaxError, RecursionError) as error:
        raise BadRow(NOT_MESSAGES) from error
    return messages


def up_to_turn(messages: list[Message], role: str | None) -> list[Message]:
    """Up to that role's last message. A row's text is that of the last one that is kept."""
    own = [at for at, message in enumerate(messages) if role in (None, message["role"])]
    if not own:
        raise BadRow(f"the conversation has no message from the {role}", malformed=False)
    return messages[: own[-1] + 1]


def _message(turn: Message) -> Message:
    message = _without_nulls(turn)
    if "role" not in message:
        message = {_SHAREGPT_FIELDS.get(name, name): value for name, value in message.items()}
        role = str(message["role"]).strip().lower()
        message["role"] = _SHAREGPT_ROLES.get(role, role)
    if not isinstance(message.get("content") or "", str):
        message["content"] = list(map(_without_nulls, message["content"]))
    text_of(message)  # fails on parts whose text is none
    return message


def _without_nulls(fields: Message) -> Message:
    """Parquet gives each message the fields of all others, and templates ask which it has."""
    return {
        name: value
        for name, value in dict(fields).items()
        if value is not None or name == "content"
    }
