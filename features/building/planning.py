"""Cutting what is missing into blocks, each of which is one piece of work for a builder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from features.building.wanted import Wanted
from features.errors import UserError
from features.extraction.inputs import Item
from features.extraction.sites import width_of
from features.store import positions
from features.store.files import digest
from features.vectors.models import Model

# About a quarter of a minute of BERT on a laptop: the most that a killed build can lose.
BLOCK_WORDS = 4096
EDITS_A_WORD = 4  # what counts as a word there. Planning an edit takes about 2 kB of memory.
EVERY_LAYER_BELOW = 2e9  # bytes
SUBWORDS_A_WORD = 1.25  # a guess, for sizing before any text is tokenised


@dataclass(frozen=True, eq=False)
class Block:
    """Items that share a forward pass. Builders of the same request cut the same blocks."""

    name: str  # of its lock
    number: int
    parts: list[Wanted]

    @property
    def model(self) -> Model:
        return self.parts[0].model

    @property
    def pass_key(self) -> tuple[str, str]:
        return _pass_key(self.parts[0])

    @cached_property
    def words(self) -> int:
        """To read and, at most, to write."""
        sizes = {
            passage(item): words_of(item) + part.recipe.max_new_tokens
            for part in self.parts
            for item in part.items.values()
        }
        return sum(sizes.values())

    @property
    def work(self) -> float:
        """Its words, or its edits if they count for more."""
        edits = sum(len(part.items) for part in self.parts if part.recipe.edited)
        return max(self.words, edits / EDITS_A_WORD)

    @cached_property
    def size(self) -> float:
        """In bytes."""
        return sum(size_of(part) * len(part.layers) for part in self.parts)


def plan(wanted: Iterable[Wanted], every_layer: bool = False) -> list[Block]:
    """The blocks that are missing. `every_layer` adds the other layers where they are cheap."""
    by_pass: dict[tuple[str, str], list[Wanted]] = defaultdict(list)
    for each in dict.fromkeys(wanted):
        by_pass[_pass_key(each)].append(each)
    blocks = []
    for key in sorted(by_pass):  # model by model, so that each is loaded once
        missing = [part for each in by_pass[key] for part in _missing(each, every_layer)]
        if missing:
            blocks += _cut(missing, asked=by_pass[key])
    return blocks


def part_of(blocks: Sequence[Block], shard: str) -> list[Block]:
    """The part of the work that `--shard I/N` names. It is the same whatever is built."""
    match = re.fullmatch(r"(\d+)/(\d+)", shard.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"--shard takes I/N with I from 1 to N, such as 3/8; got {shard!r}.")
    return [block for block in blocks if block.number % int(match[2]) == int(match[1]) - 1]


def passage(item: Item) -> tuple[int, int]:
    """The stretch of text that is run for an item: its input or, of a long one, a part."""
    if item.sample:  # replies share nothing
        return item.key, 0
    return item.input.key, (item.word or 0) // positions.PART_WORDS


def words_of(item: Item) -> int:
    """Of its passage."""
    length = item.input.length
    if item.word is None:
        return length
    return min(positions.PART_WORDS, length - passage(item)[1] * positions.PART_WORDS)


def size_of(wanted: Wanted) -> float:
    """Bytes at one layer."""
    recipe, info = wanted.recipe, wanted.model.info
    dim, rows = width_of(recipe.site, recipe.unit, info), recipe.kind.rows
    numbers: float
    if dim and rows:
        numbers = dim * rows * len(wanted.items)
    else:
        words = np.array([words_of(item) for item in wanted.items.values()], np.float64)
        words += recipe.max_new_tokens
        # A map has a row for each head and word, whose ids take as much as four numbers.
        each = dim * (words * SUBWORDS_A_WORD + 2) if dim else info.heads * words * (words + 4)
        numbers = each.sum()
    return float(numbers * np.dtype(recipe.storage).itemsize)


def _pass_key(wanted: Wanted) -> tuple[str, str]:
    return wanted.model.identity, repr(wanted.recipe.feed)


def _missing(wanted: Wanted, every_layer: bool) -> list[Wanted]:
    missing, recipe = wanted.missing(), wanted.recipe
    # Every token takes much room or the output head, and an edit is made for what was asked for.
    is_costly = recipe.site == "scores" or recipe.kind.of_tokens or recipe.edited
    if is_costly or not (missing and every_layer):
        return missing
    layers = wanted.model.layers(recipe.site)
    if layers == wanted.layers or size_of(wanted) * len(layers) >= EVERY_LAYER_BELOW:
        return missing
    # No item runs only for the sake of layers that nobody asked for.
    return [more for part in missing for more in replace(part, layers=layers).missing()]


def _cut(missing: list[Wanted], asked: list[Wanted]) -> list[Block]:
    """The cuts follow from all that was asked for, so they do not move as the build goes on."""
    numbers: dict[tuple[int, int], int] = {}
    names: dict[int, str] = {}
    edited = (item for each in asked if each.recipe.edited for item in each.items.values())
    edits, work = Counter(map(_bundle, edited)), 0.0
    for recipe, item in ((each.recipe, item) for each in asked for item in each.items.values()):
        if (bundle := _bundle(item)) not in numbers:
            numbers[bundle] = number = int(work // BLOCK_WORDS)
            words = words_of(item) + (item.rival.length if item.rival else 0)
            work += max(words + recipe.max_new_tokens, edits[bundle] / EDITS_A_WORD)
            if number not in names:
                names[number] = digest(_pass_key(asked[0]), bundle)

    parts: dict[int, list[Wanted]] = defaultdict(list)
    for each in missing:
        by_key = {key: numbers[_bundle(item)] for key, item in each.items.items()}
        rows = each.rows.with_columns(number=pl.col("key").replace_strict(by_key))
        for (number,), own_rows in rows.group_by("number", maintain_order=True):
            items = {key: each.items[key] for key in own_rows["key"]}
            parts[number].append(replace(each, items=items, rows=own_rows.drop("number")))
    return [Block(names[number], number, parts[number]) for number in sorted(parts)]


def _bundle(item: Item) -> tuple[int, int]:
    """Equal for the items that must not be parted."""
    return (item.input.key + item.rival.key, -1) if item.rival else passage(item)
