"""A prompt and its reply as one text, with the very tokens that the model read and wrote.

Tokenising that text anew could give others, since a string has many tokenisations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from features.extraction.alignment import Aligner
from features.extraction.chats import placeholder
from features.extraction.inputs import Input, Written
from features.extraction.prompts import conversation, render
from features.turns import Message, text_of


@dataclass(frozen=True)
class Transcript:
    reply: str  # without any reasoning before it
    text: str  # as a corpus has it: in a chat the reply, and otherwise the prompt with it
    messages: list[Message]  # none outside a chat
    written: Written


def transcript(aligner: Aligner, given: Input, reply: Sequence[int]) -> Transcript:
    """`reply` is without the token that ended it."""
    tokenizer, prompt = aligner.tokenizer, aligner.align(given).tokens.ids
    ids = (*prompt, *reply)
    before, (whole, tokens) = tokenizer.decode(prompt)[0], tokenizer.decode(ids)
    said = whole[len(before) :]
    if aligner.chat is None:
        has_begin = aligner.info.adds_bos or aligner.feed.begin_token(aligner.info)
        text = whole[tokens[0].end if has_begin else 0 :].strip()
        return Transcript(said.strip(), text, [], Written(ids, whole.rfind(text)))

    asked, _ = conversation(given, aligner.feed, render(given, aligner.feed, None).text)
    answer = {"role": "assistant", "content": said.strip()}
    # The turn is closed as the template closes it, so the unit `end` means what it always does.
    marked = aligner.chat.write([*asked, answer | {"content": placeholder(len(asked))}])
    closing = marked.rpartition(placeholder(len(asked)))[2]
    ids += tuple(tokenizer.backend(closing, add_special_tokens=False)["input_ids"])
    text = text_of(answer)
    return Transcript(text, text, [*asked, answer], Written(ids, whole.rfind(text)))
