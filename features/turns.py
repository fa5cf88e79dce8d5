"""A message of a conversation, and its text: what it says, without reasoning or tool calls."""

import re
from typing import Any

Message = dict[str, Any]  # as a chat template takes it

# A reply that was cut off may never close its reasoning, and a template may have opened it.
_REASONING = re.compile(r".*</think>\s*|\s*<think>.*", re.DOTALL)


def text_of(message: Message) -> str:
    """Each part of its content is on a line of its own. A tool call alone has no text."""
    return _split(message)[1]


def with_text(message: Message, text: str) -> Message:
    """The same message, saying something else."""
    reasoning, own = _split(message)
    if text == own:
        return message
    if not isinstance(parts := message.get("content"), list):
        return message | {"content": reasoning + text}
    first = next((at for at, part in enumerate(parts) if _is_text(part)), len(parts))
    said = {"type": "text", "text": reasoning + text}
    others = [part for part in parts[first:] if not _is_text(part)]
    return message | {"content": [*parts[:first], said, *others]}


def _split(message: Message) -> tuple[str, str]:
    """The reasoning that its content begins with, and the rest."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "\n".join(part["text"] for part in content if _is_text(part))
    reasoning = _REASONING.match(content) if message["role"] == "assistant" else None
    end = reasoning.end() if reasoning else 0
    return content[:end], content[end:]


def _is_text(part: Message) -> bool:
    return "text" in part and not re.search("think|reason", part.get("type", ""))
