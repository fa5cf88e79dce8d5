"""From an input to the string that is tokenised: its text, in a template and a chat if asked."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from features.errors import UserError
from features.extraction.chats import Chat
from features.extraction.feed import Feed, template_parts
from features.extraction.inputs import Input, Range
from features.turns import Message, with_text

_NOT_SPACE = re.compile(r"\S+")


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    words: Sequence[Range]
    texts: Sequence[Range]  # the user's one or two texts
    pair_start: int | None = None  # where the second text begins, if the tokenizer gets two
    framed: bool = True  # whether the tokenizer adds its special tokens
    columns: Mapping[str, Range] = field(default_factory=dict)  # that a template names

    def moved(self, move: Callable[[int], int]) -> "Prompt":
        """The same ranges, at other indices."""

        def each(ranges: Sequence[Range]) -> list[Range]:
            return [(move(start), move(end)) for start, end in ranges]

        columns = dict(zip(self.columns, each(list(self.columns.values())), strict=True))
        return replace(self, words=each(self.words), texts=each(self.texts), columns=columns)

    def before(self, word: int) -> "Prompt":
        """Up to a word, without the space that the word's first token would carry."""
        text = self.text[: self.words[word][0]].removesuffix(" ")
        cut = self.moved(lambda index: min(index, len(text)))
        has_pair = self.pair_start is not None and self.pair_start < len(text)
        pair_start = self.pair_start if has_pair else None
        return replace(cut, text=text, words=cut.words[:word], pair_start=pair_start)


def render(given: Input, feed: Feed, chat: Chat | None) -> Prompt:
    whole, second = (0, len(given.text)), given.pair_start
    texts = [whole] if second is None else [(0, second - 1), (second, whole[1])]
    prompt = Prompt(given.text, given.words, texts, second)
    if feed.template is not None:
        prompt = _in_template(prompt, feed.template, dict(given.columns))
    return _in_chat(prompt, given, feed, chat) if chat else prompt


def _in_template(prompt: Prompt, template: str, columns: dict[str, str]) -> Prompt:
    own = dict(zip(("text", "pair"), prompt.texts, strict=False))
    values = columns | {name: prompt.text[start:end] for name, (start, end) in own.items()}
    text, placed = "", {}
    for fixed, name in template_parts(template):
        text += fixed
        if name is not None:
            placed[name] = (len(text), len(text) + len(values[name]))  # the last one is read
            text += values[name]

    def move(index: int) -> int:
        name = "text" if index <= own["text"][1] else "pair"
        return index - own[name][0] + placed[name][0]

    others = {name: characters for name, characters in placed.items() if name not in own}
    return replace(prompt.moved(move), text=text, columns=others, pair_start=None)


def conversation(given: Input, feed: Feed, text: str) -> tuple[list[Message], int]:
    """The messages, and which of them says `text`. Without a conversation, that is the user's."""
    system = [] if feed.system is None else [{"role": "system", "content": feed.system}]
    messages = [*system, *(given.messages or [{"role": "user"}])]
    if given.turn is None:
        own = max(index for index, message in enumerate(messages) if message["role"] == "user")
    else:
        own = len(system) + given.turn
    messages[own] = with_text(messages[own], text)
    return messages, own


def _in_chat(prompt: Prompt, given: Input, feed: Feed, chat: Chat) -> Prompt:
    messages, own = conversation(given, feed, prompt.text)
    text = chat.write(messages)
    chat.check_complete(messages)
    if prompt.text.strip():
        around = chat.around(messages, own)
        prompt = prompt.moved(_into(text, len(around[0]) if around else -1, prompt.text))
    return replace(prompt, text=text, pair_start=None, framed=False)


def _into(chat: str, start: int, text: str) -> Callable[[int], int]:
    """From a text's indices to the chat's. Templates trim a message, and space its parts apart."""
    if start >= 0 and chat.startswith(text, start):
        return lambda index: start + index
    # Each run of characters between white space is shifted on its own.
    firsts, shifts, end = [], [], start
    for run in _NOT_SPACE.finditer(text):
        found = _NOT_SPACE.search(chat, end)
        if start < 0 or not found or not found[0].startswith(run[0]):
            raise UserError(
                "This model's chat template rewrites the text, so its words cannot be found. "
                "Write the prompt with --template, and without --chat."
            )
        firsts.append(run.start())
        shifts.append(found.start() - run.start())
        end = found.start() + len(run[0])
    return lambda index: min(max(index + shifts[bisect_right(firsts, index, 1) - 1], start), end)
