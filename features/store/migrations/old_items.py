"""Which item each number of an old set stood for."""

from contextlib import suppress

import polars as pl

from features.errors import UserError
from features.extraction.inputs import Item
from features.store.corpus import Corpus
from features.store.items import items_at
from features.store.pairs import select_pairs
from features.store.positions import positions_of
from features.store.recipe import Recipe

_PLACE = ["sentence_id", "word_id", "end_word_id"]


def items_by_number(
    corpus: Corpus, recipe: Recipe, spacing: str, index: pl.DataFrame
) -> list[tuple[int, Item]]:
    """For the rows of an old index.

    That does not say which choice of a table's columns its examples are of. Where several choices
    fit it, only the items on which they agree are known.
    """
    choices = corpus.choices() if "example_id" in recipe.kind.keys else []
    fitting = []
    for each in (corpus, *choices):
        with suppress(UserError):  # it has no such positions, or the corpus was deleted
            if (found := _if_fitting(each, recipe, spacing, index)) is not None:
                fitting.append(found)
    return [first for first, *others in zip(*fitting, strict=True) if set(others) <= {first}]


def _if_fitting(
    corpus: Corpus, recipe: Recipe, spacing: str, index: pl.DataFrame
) -> list[tuple[int, Item]] | None:
    rows = index
    if recipe.kind.places == "pairs":
        pairs = select_pairs(corpus, spacing=spacing)["pair_id", "good", "bad"]
        rows = index.join(pairs, on="pair_id", maintain_order="left")
    positions = positions_of(corpus, recipe, rows)
    own = positions.unique("row", keep="first", maintain_order=True)[_PLACE]
    if own.rows() != index[_PLACE].rows():
        return None
    numbers = rows["item"].gather(positions["row"])
    return list(zip(numbers, items_at(corpus, recipe, spacing, positions), strict=True))
