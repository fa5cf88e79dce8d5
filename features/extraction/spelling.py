"""Tokens as text, for people to read."""

from collections.abc import Iterator
from typing import Any

from features.extraction.alignment import Aligner
from features.extraction.chats import Chat
from features.extraction.feed import Feed
from features.extraction.inputs import Input, Range
from features.extraction.prompts import conversation, render
from features.extraction.windows import kept_positions
from features.turns import text_of


def token_strings(tokenizer: Any) -> dict[int, str]:
    """Each token as it reads after another, since decoding one alone may drop its space."""
    first = tokenizer("a", add_special_tokens=False)["input_ids"][-1:]
    ids = sorted(set(tokenizer.get_vocab().values()))
    sequences = [first, *([*first, index] for index in ids)]
    before, *both = tokenizer.batch_decode(sequences, clean_up_tokenization_spaces=False)
    return {index: text.removeprefix(before) for index, text in zip(ids, both, strict=True)}


def spelt(given: Input, aligner: Aligner) -> list[tuple[str, str | None]]:
    """Each token's characters in the prompt, and the role of the message that they belong to.

    They add up to the prompt: of several tokens for one character, the first has it.
    """
    prompt, tokens = aligner.encoded(given)
    messages = list(_messages(given, aligner.feed, aligner.chat)) if aligner.chat else []
    if messages and given.written:  # the reply's own tokens may hold more white space
        messages.insert(0, (prompt.texts[0], "assistant"))
    found, done = [], 0
    for token in tokens:
        start, end = token.start, token.end
        role = next(
            (role for (first, last), role in messages if first < end and start < last), None
        )
        if aligner.tokenizer.is_blank(token) and not prompt.text[start:end].isspace():
            end = start  # it has the range of the next character
        text = aligner.tokenizer.spelling(token.id) if token.added else prompt.text[done:end]
        found.append((text, role))
        done = max(done, end)
    kept = kept_positions(aligner.align(given), aligner.info, aligner.feed.long)
    return [found[at] for at in kept]


def _messages(given: Input, feed: Feed, chat: Chat) -> Iterator[tuple[Range, str]]:
    """Where each one's text lies in the prompt, and who wrote it."""
    messages, _ = conversation(given, feed, render(given, feed, None).text)
    length = len(chat.write(messages))
    for at, message in enumerate(messages):
        if text_of(message) and (around := chat.around(messages, at)):
            before, after = around
            yield (len(before), length - len(after)), message["role"]
