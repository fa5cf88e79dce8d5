"""A message of a conversation, and its text: what it says, without parts that are no words."""

from typing import Any

Message = dict[str, Any]  # as a chat template takes it


def text_of(message: Message) -> str:
    """Its content, or the text of its content's parts. A tool call alone has none."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def with_text(message: Message, text: str) -> Message:
    """The same message, saying something else."""
    if text == text_of(message):
        return message
    if not isinstance(parts := message.get("content"), list):
        return message | {"content": text}
    first = next((at for at, part in enumerate(parts) if "text" in part), len(parts))
    others = [part for part in parts[first:] if "text" not in part]
    return message | {"content": [*parts[:first], {"type": "text", "text": text}, *others]}
