"""The token that a causal model's documents began with. That is not always `bos_token`."""

from contextlib import suppress
from typing import Any

from features.errors import UserError
from features.extraction.chats import Chat, placeholder

_CHATML = {"<|im_start|>", "<|im_end|>"}  # also in checkpoints that were saved without a template
_END_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>")


def begin_token(tokenizer: Any, config_bos_id: int | None, embeds_sentences: bool) -> str | None:
    """A sentence-transformers model was trained on its tokenizer's tokens alone."""
    if (added := token_added_first(tokenizer)) or embeds_sentences:
        return added
    specials = special_tokens(tokenizer)
    candidates = [
        tokenizer.bos_token,
        None if config_bos_id is None else specials.get(config_bos_id),
        *_END_OF_TEXT,
        tokenizer.eos_token,
    ]
    usable = set(specials.values()) - _turn_markers(tokenizer).difference(_END_OF_TEXT)
    return next((token for token in candidates if token in usable), None)


def token_added_first(tokenizer: Any) -> str | None:
    framing = tokenizer("a", return_special_tokens_mask=True)
    first: str = tokenizer.convert_ids_to_tokens(framing["input_ids"][0])
    return first if framing["special_tokens_mask"][0] else None


def special_tokens(tokenizer: Any) -> dict[int, str]:
    named = set(tokenizer.all_special_ids)
    added = tokenizer.added_tokens_decoder.items()
    return {index: token.content for index, token in added if token.special or index in named}


def chat_tokens(tokenizer: Any) -> set[str]:
    """The special tokens that a written chat may begin with."""
    template = str(tokenizer.chat_template)
    named = {token for token in special_tokens(tokenizer).values() if token in template}
    return named | _turn_markers(tokenizer)


def _turn_markers(tokenizer: Any) -> set[str]:
    """Those between any two messages. A real beginning token may open each new exchange."""
    roles = enumerate(("user", "assistant", "user"))
    messages = [{"role": role, "content": placeholder(number)} for number, role in roles]
    with suppress(UserError):  # there is no template, or it takes no such chat
        written = Chat(tokenizer, {}).write(messages)
        first, second, third = (written.find(message["content"]) for message in messages)
        return _CHATML | {
            token
            for token in special_tokens(tokenizer).values()
            if token in written[first:second] and token in written[second:third]
        }
    return _CHATML
