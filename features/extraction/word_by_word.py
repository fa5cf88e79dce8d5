"""The tokens of layerprobe 0.1, only to tell whether a feature set that it built is still right."""

from typing import Any

from features.extraction.prompts import Prompt
from features.extraction.tokenizing import Token, Tokenizer, framed


class WordByWord(Tokenizer):
    """Each word alone, after a space, with no beginning token."""

    def __init__(self, backend: Any) -> None:
        super().__init__(backend)
        together, first, second = self._ids(["a b", "a", "b"])
        self._space = "" if together == first + second else " "

    def is_blank(self, token: Token) -> bool:
        return False

    def encode(self, prompt: Prompt, bos: bool) -> list[Token]:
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
