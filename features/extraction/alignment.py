"""Words to tokens, by their offsets: a word's subwords are the tokens that overlap it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from features.extraction.aligned import Aligned, Tokens
from features.extraction.chats import Chat
from features.extraction.feed import Feed
from features.extraction.inputs import Input, Range, pack_spans
from features.extraction.pieces import later_pieces
from features.extraction.prompts import Prompt, render
from features.extraction.requests import ModelInfo, Skip
from features.extraction.tokenizing import Token, Tokenizer
from features.extraction.units import NO_SUBWORD, NOTHING_BEFORE
from features.extraction.windows import fit

NOT_ONE_TOKEN = "a form is not a single token of the model's vocabulary"
SAME_TOKEN = "two forms are the same token to the model"
SAME_BEGINNING = "the two answers begin with the same token"
NO_FIRST_TOKEN = (
    "an answer's first token is unknown, is white space alone, or is shared with the text"
)


class Aligner:
    def __init__(self, tokenizer: Tokenizer, info: ModelInfo, feed: Feed) -> None:
        self.tokenizer, self.info, self.feed = tokenizer, info, feed
        self.chat = Chat(tokenizer.backend, feed.chat_keywords) if feed.chat else None
        # A long text is read in many jobs, each of which begins with the last one's last input.
        self.aligned = lru_cache(1)(self.align)
        self.fitted = lru_cache(1)(lambda text, long: fit(text, info, long))

    def align(self, given: Input) -> Aligned:
        """A target becomes one mask token or, for a model without one, ends the input."""
        if given.target is None:
            return self._aligned(*self.encoded(given))
        prompt = render(given, self.feed, self.chat)
        if self.info.has_mask:
            return self._masked(prompt, given.target)
        prompt = prompt.before(given.target)
        tokens = self._encode(prompt)
        own = [position for position, token in enumerate(tokens) if not token.added]
        if not own:
            raise Skip(NOTHING_BEFORE)
        return replace(self._aligned(prompt, tokens), target=own[-1])

    def encoded(self, given: Input) -> tuple[Prompt, list[Token]]:
        """What the model reads of an input that hides no target."""
        if written := given.written:
            text, tokens = self.tokenizer.decode(written.ids)
            own_text = Prompt(text, given.words, [(0, len(given.text))])
            return own_text.moved(lambda index: index + written.start), tokens
        prompt = render(given, self.feed, self.chat)
        return prompt, self._encode(prompt)

    def form_ids(
        self, given: Input, hidden: Aligned, forms: Sequence[str], whole: bool
    ) -> list[int]:
        """Each form's token, as it is tokenised in the place of the hidden target.

        Unless the `whole` form must be that one token, it is the first of several.
        """
        if given.target is None or hidden.target is None:
            raise ValueError("forms are scored only at a target")
        slot = hidden.target if self.info.has_mask else hidden.target + 1
        context, ids = hidden.tokens.ids, []
        for form in forms:
            prompt, tokens = self.encoded(_with_form(given, given.target, form))
            own = tuple(token.id for token in tokens)
            (positions,) = self._subwords(tokens, [prompt.words[given.target]])
            is_in_slot = positions == [slot] if whole else slot in positions
            fits = is_in_slot and own[:slot] == context[:slot]
            if self.info.has_mask:
                fits = fits and own[slot + 1 :] == context[slot + 1 :]
            if not fits or own[slot] == self.tokenizer.backend.unk_token_id:
                raise Skip(NOT_ONE_TOKEN if whole else NO_FIRST_TOKEN)
            ids.append(own[slot])
        if len(set(ids)) < len(ids):
            raise Skip(SAME_TOKEN if whole else SAME_BEGINNING)
        return ids

    def _encode(self, prompt: Prompt) -> list[Token]:
        return self.tokenizer.encode(prompt, self.feed.begin_token(self.info))

    def _masked(self, prompt: Prompt, target: int) -> Aligned:
        """As in training, the text is tokenised first: the other tokens stay as they are."""
        tokens = self._encode(prompt)
        (subwords,) = self._subwords(tokens, [prompt.words[target]])
        if not subwords:
            raise Skip(NO_SUBWORD)
        first, last = subwords[0], subwords[-1]
        mask = tokens[first]._replace(id=self.tokenizer.backend.mask_token_id, end=tokens[last].end)
        masked = [*tokens[:first], mask, *tokens[last + 1 :]]
        return replace(self._aligned(prompt, masked), target=first)

    def _subwords(self, tokens: list[Token], words: Sequence[Range]) -> list[list[int]]:
        return [
            [at for at in positions if not self.tokenizer.is_blank(tokens[at])]
            for positions in map(_overlapping(tokens), words)
        ]

    def _aligned(self, prompt: Prompt, tokens: list[Token]) -> Aligned:
        words, overlapping = self._subwords(tokens, prompt.words), _overlapping(tokens)
        owners = Counter(position for word in words for position in word)
        pieces = later_pieces(tokens, prompt.text, self.tokenizer) if self.info.has_mask else ()
        return Aligned(
            Tokens(tuple(token.id for token in tokens), tuple(token.type for token in tokens)),
            words,
            [range(text[0], text[-1] + 1) for text in map(overlapping, prompt.texts) if text],
            frozenset(position for position, count in owners.items() if count > 1),
            continuing=frozenset(pieces),
            columns={name: overlapping(each) for name, each in prompt.columns.items()},
        )


def _overlapping(tokens: list[Token]) -> Callable[[Range], list[int]]:
    """From a range of characters to the positions of its tokens."""
    own = [position for position, token in enumerate(tokens) if not token.added]
    starts, ends = [tokens[at].start for at in own], [tokens[at].end for at in own]

    def positions(characters: Range) -> list[int]:
        start, end = characters
        return own[bisect_right(ends, start) : bisect_left(starts, end)] if start < end else []

    return positions


def _with_form(given: Input, target: int, form: str) -> Input:
    start, end = given.words[target]

    def move(index: int) -> int:
        return index + len(form) - (end - start) if index >= end else index

    return replace(
        given,
        text=given.text[:start] + form + given.text[end:],
        spans=pack_spans((move(first), move(last)) for first, last in given.words),
        pair_start=None if given.pair_start is None else move(given.pair_start),
        target=None,
    )
