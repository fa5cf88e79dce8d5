"""How a text is scored: what the output head is asked, at which position of which sequence.

A causal model predicts each token from the position before it. A masked model predicts it in a
copy of the text where it is masked (Salazar et al. 2020), by default with the later pieces of
its word (Kauf and Ivanova 2023). Only the user's text is scored: a template is its context.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from features.extraction.aligned import Tokens
from features.extraction.requests import Request
from features.extraction.tokenizing import Tokenizer
from features.extraction.units import Positions
from features.extraction.windows import Windowed


class Edge(IntEnum):
    """An outcome that is a class of tokens, for the word boundaries of Pimentel and Meister 2024.

    A word is known to have ended only at the next token. So the probability that a new word
    begins is moved from that token to the word that it closes.
    """

    OPENS = -1  # a token that begins with a space, or the end of the text
    CLOSES = -2  # the same, counted for the word before
    OPENS_TEXT = -3  # a token that does not begin with a space


class Term(NamedTuple):
    """One log-probability, and the row that it adds to."""

    row: int
    sequence: int
    position: int
    outcome: int  # a token's id, or an `Edge`


@dataclass(frozen=True)
class Scorer:
    tokenizer: Tokenizer
    causal: bool
    number: Callable[[Tokens], int]  # of a sequence in the job

    def terms(self, windowed: Windowed, rows: Positions, request: Request) -> list[Term]:
        """For rows of scored positions. The unit subword gets the word boundaries too."""
        ids = windowed.text.tokens.ids
        if not self.causal:
            rest_of_word = request.variant != "original-pll"
            return [
                Term(row, *self._masked(windowed, at, rest_of_word), ids[at])
                for row, positions in enumerate(rows)
                for at in positions
            ]
        numbers = list(map(self.number, windowed.windows))

        def fed(at: int) -> tuple[int, int]:
            window, position = windowed.places[at]
            return numbers[window], position

        terms = [
            Term(row, *fed(at - 1), ids[at])
            for row, positions in enumerate(rows)
            for at in positions
        ]
        if request.unit == "subword" and self.tokenizer.marks_beginnings:
            edges = self._edges(ids, [at for (at,) in rows], windowed.text.texts)
            terms += [Term(row, *fed(at), edge) for row, at, edge in edges]
        return terms

    def _edges(
        self, ids: tuple[int, ...], scored: list[int], texts: Sequence[range]
    ) -> Iterator[tuple[int, int, Edge]]:
        spaced = self.tokenizer.spaced
        for row, at in enumerate(scored):
            if ids[at] in spaced:
                yield row, at - 1, Edge.OPENS
            elif any(at == text.start for text in texts):
                yield row, at - 1, Edge.OPENS_TEXT
            if any(at == text[-1] for text in texts) or ids[at + 1] in spaced:
                yield row, at, Edge.CLOSES

    def _masked(self, windowed: Windowed, at: int, rest_of_word: bool) -> tuple[int, int]:
        text, (window, position) = windowed.text, windowed.places[at]
        tokens, end = windowed.windows[window], at + 1
        while rest_of_word and end in text.continuing:
            end += 1
        ids = list(tokens.ids)
        for step, piece in enumerate(text.tokens.ids[at:end]):
            if ids[position + step : position + step + 1] != [piece]:  # the window ends here
                break
            ids[position + step] = self.tokenizer.backend.mask_token_id
        return self.number(replace(tokens, ids=tuple(ids))), position
