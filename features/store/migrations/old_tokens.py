"""The tokens of layerprobe 0.1, to tell where they are those of today."""

from collections.abc import Sequence
from typing import Any

from features.extraction.alignment import Aligner
from features.extraction.feed import Feed
from features.extraction.inputs import Item
from features.extraction.jobs import plan_job
from features.extraction.prompts import Prompt
from features.extraction.requests import ModelInfo, Reading
from features.extraction.sites import SITES
from features.extraction.tokenizing import Token, Tokenizer, framed
from features.store.recipe import Recipe

_AT_ONCE = 2048  # items


class WordByWord(Tokenizer):
    """Each word alone, after a space, with no beginning token."""

    def __init__(self, backend: Any) -> None:
        super().__init__(backend)
        together, first, second = self._ids(["a b", "a", "b"])
        self._space = "" if together == first + second else " "

    def is_blank(self, token: Token) -> bool:
        return False

    def encode(self, prompt: Prompt, begin: str | None) -> list[Token]:
        if not prompt.words:
            return []
        words = [self._space + prompt.text[start:end] for start, end in prompt.words]
        first = sum(end <= prompt.texts[0][1] for _, end in prompt.words)
        encoded = self.backend(
            *filter(None, (words[:first], words[first:])),
            is_split_into_words=True,
            split_special_tokens=True,
            return_special_tokens_mask=True,
            verbose=False,
        )
        pieces = zip(prompt.words, self._ids(words), strict=True)
        return framed(encoded, [word for word, ids in pieces for _ in ids])

    def _ids(self, texts: list[str]) -> list[list[int]]:
        plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.backend(texts, **plain)["input_ids"])


def are_read_alike(
    then: Sequence[Item], now: Sequence[Item], recipe: Recipe, info: ModelInfo, backend: Any
) -> list[bool]:
    """For each pair of items: whether the same tokens are fed, and the same ones read."""
    aligners = (
        Aligner(WordByWord(backend), info, Feed()),
        Aligner(Tokenizer(backend), info, recipe.feed),
    )
    alike = []
    for start in range(0, len(then), _AT_ONCE):
        earlier, later = (
            _what_is_read(items[start : start + _AT_ONCE], recipe, aligner)
            for items, aligner in zip((then, now), aligners, strict=True)
        )
        alike += [one == other for one, other in zip(earlier, later, strict=True)]
    return alike


def _what_is_read(items: Sequence[Item], recipe: Recipe, aligner: Aligner) -> list[object]:
    index = {given: number for number, given in enumerate({item.input: 0 for item in items})}
    readings = [Reading(index[each.input], each.word, each.end_word, each.forms) for each in items]
    request = recipe.request(SITES[recipe.site].layers(aligner.info.depth)[:1], readings)
    (plan,) = plan_job(list(index), [request], aligner).plans
    read: dict[int, object] = dict(plan.skipped)
    for place in plan.places:
        labels = recipe.kind.labels(place.text, readings[place.reading], 1)
        positions = list(map(list, place.positions))
        read[place.reading] = place.text.tokens, positions, place.form_ids, labels
    return [read[number] for number in range(len(items))]
