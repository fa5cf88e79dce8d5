"""From an input to the string that is tokenised: its text, in a template and a chat if asked."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from features.errors import UserError
from features.extraction.feed import Feed, template_parts
from features.extraction.inputs import Input, Range

# Some chat templates print today's date, which would change a set's vectors from day to day.
CHAT_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_PLACEHOLDER = "\ue000"  # of Unicode's private use, so no chat template has it


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    words: Sequence[Range]
    texts: Sequence[Range]  # the user's one or two texts
    quoted: Sequence[Range]  # all that comes from the corpus: special tokens there are plain text
    pair_start: int | None = None  # where the second text begins, if the tokenizer gets two
    framed: bool = True  # whether the tokenizer adds its special tokens

    def moved(self, move: Callable[[int], int]) -> "Prompt":
        """The same ranges, at other indices."""

        def each(ranges: Sequence[Range]) -> list[Range]:
            return [(move(start), move(end)) for start, end in ranges]

        return replace(
            self, words=each(self.words), texts=each(self.texts), quoted=each(self.quoted)
        )

    def before(self, word: int) -> "Prompt":
        """Up to a word, without the space that the word's first token would carry."""
        text = self.text[: self.words[word][0]].removesuffix(" ")
        cut = self.moved(lambda index: min(index, len(text)))
        has_pair = self.pair_start is not None and self.pair_start < len(text)
        pair_start = self.pair_start if has_pair else None
        return replace(cut, text=text, words=cut.words[:word], pair_start=pair_start)


def render(given: Input, feed: Feed, tokenizer: Any) -> Prompt:
    whole, second = (0, len(given.text)), given.pair_start
    texts = [whole] if second is None else [(0, second - 1), (second, whole[1])]
    prompt = Prompt(given.text, given.words, texts, [whole], second)
    if feed.template is not None:
        prompt = _in_template(prompt, feed.template, dict(given.columns))
    return _in_chat(prompt, given, feed, tokenizer) if feed.chat else prompt


def _in_template(prompt: Prompt, template: str, columns: dict[str, str]) -> Prompt:
    own = dict(zip(("text", "pair"), prompt.texts, strict=False))
    values = columns | {name: prompt.text[start:end] for name, (start, end) in own.items()}
    text, quoted, placed = "", [], {}
    for fixed, name in template_parts(template):
        text += fixed
        if name is not None:
            placed[name] = (len(text), len(text) + len(values[name]))  # the last one is read
            quoted.append(placed[name])
            text += values[name]

    def move(index: int) -> int:
        name = "text" if index <= own["text"][1] else "pair"
        return index - own[name][0] + placed[name][0]

    return replace(prompt.moved(move), text=text, quoted=quoted, pair_start=None)


def _in_chat(prompt: Prompt, given: Input, feed: Feed, tokenizer: Any) -> Prompt:
    """The prompt is the content of the last user message."""
    if not tokenizer.chat_template:
        raise UserError(
            "This model's tokenizer has no chat template. Leave out --chat, or write the prompt "
            "with --template."
        )
    messages = list(given.messages or [("user", prompt.text)])
    if feed.system is not None:
        messages.insert(0, ("system", feed.system))
    own = max(index for index, (role, _) in enumerate(messages) if role == "user")

    def chat_with(content: str) -> str:
        turns = [{"role": role, "content": said} for role, said in messages]
        turns[own]["content"] = content
        return _apply_chat_template(tokenizer, turns)

    text, start = chat_with(prompt.text), chat_with(_PLACEHOLDER).rfind(_PLACEHOLDER)
    # Many templates trim a message.
    content = prompt.text if text.startswith(prompt.text, start) else prompt.text.strip()
    if start < 0 or not text.startswith(content, start):
        raise UserError(
            "This model's chat template rewrites the user's text, so its words cannot be found. "
            "Write the prompt with --template."
        )
    trimmed = prompt.text.index(content)
    moved = prompt.moved(lambda index: start + min(max(index - trimmed, 0), len(content)))
    others = _ranges_of([said.strip() for _, said in given.messages], text)
    quoted = [*moved.quoted, *others]
    return replace(moved, text=text, quoted=quoted, pair_start=None, framed=False)


def _apply_chat_template(tokenizer: Any, turns: list[dict[str, str]]) -> str:
    from jinja2 import TemplateError

    template = _TODAY.sub(
        lambda call: repr(CHAT_DATE.strftime(call[2])), tokenizer.get_chat_template()
    )
    try:
        text: str = tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=turns[-1]["role"] != "assistant",
            chat_template=template,
        )
    except TemplateError as error:
        roles = ", ".join(turn["role"] for turn in turns)
        raise UserError(
            f"This model's chat template refuses the messages of {roles}: {error}. "
            "Change the messages or --system."
        ) from error
    return text


def _ranges_of(parts: list[str], text: str) -> list[Range]:
    """Of those parts that the text holds, in order. A template may omit an earlier message."""
    ranges, end = [], 0
    for part in parts:
        if (start := text.find(part, end)) >= 0:
            end = start + len(part)
            ranges.append((start, end))
    return ranges
