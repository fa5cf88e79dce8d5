"""What a build takes, before it begins."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from features.building.planning import SUBWORDS_A_WORD, Block, passage, size_of, words_of
from features.building.wanted import Wanted
from features.errors import UserError
from features.extraction.requests import PUBLISHED_LENGTH
from features.messages import counted, readable_size, tell
from features.store.layout import Store

COPIES_IN_A_FIT = 2.5  # the matrix, its training rows, and their covariance
COPIES_OF_A_BLOCK = 2  # one is written while the next runs
LIBRARIES = 1.3e9  # bytes that Python, torch, transformers and MLflow hold, as measured on Linux


@dataclass(frozen=True)
class Cost:
    sets: int
    words: int
    size: float  # bytes


def cost_of(blocks: Sequence[Block]) -> Cost:
    sets = {part.feature_set.id for block in blocks for part in block.parts}
    return Cost(len(sets), sum(each.words for each in blocks), sum(each.size for each in blocks))


def guess_tokens(blocks: Sequence[Block]) -> float:
    """The model's work, without its tokenizer. An edited pass counts by its share of the layers."""
    tokens: dict[object, float] = {}
    for part in (part for block in blocks for part in block.parts):
        info, is_padded = part.model.info, part.recipe.request(part.layers).is_padded
        masks = part.recipe.site == "scores" and not info.causal
        way = part.model.identity, repr(part.recipe.feed), is_padded, masks
        for item in part.items.values():
            own = words_of(item) * SUBWORDS_A_WORD
            if is_padded:
                work: float = min(PUBLISHED_LENGTH, info.window)
            else:
                work = own * min(own + 2, info.window) if masks else own + 2
            run = way, passage(item)
            tokens[run] = work
            if change := item.change:
                tokens[run, change, item.edited] = work * (1 - change.start / info.depth)
    return sum(tokens.values())


def guess_memory(wanted: Sequence[Wanted], blocks: Sequence[Block]) -> float:
    """Bytes: the libraries, the weights, and the build or else a fit to the largest layer."""
    models = [each.model for each in wanted]
    weights = (m.info.weights * (4 if m.spec.precision == "float32" else 2) for m in models)
    built = (sum(_matrix_size(each) * len(each.layers) for each in b.parts) for b in blocks)
    fitting = COPIES_IN_A_FIT * max(map(_matrix_size, wanted))
    return LIBRARIES + max(weights) + max(fitting, COPIES_OF_A_BLOCK * max(built, default=0))


def _matrix_size(wanted: Wanted) -> float:
    """Of one layer in memory, where it is float32."""
    return size_of(wanted) * 4 / np.dtype(wanted.recipe.storage).itemsize


def announce(blocks: Sequence[Block], where: str) -> None:
    """For the blocks of one model."""
    model, cost = blocks[0].model, cost_of(blocks)
    parts = [part for block in blocks for part in block.parts]
    if most := parts[0].recipe.max_new_tokens:
        count = sum(len(each.items) for each in parts)
        tell(
            f"Generating with {model.label} on {where} in {model.spec.precision}: "
            f"{count:,} {'reply' if count == 1 else 'replies'} of up to {counted(most, 'token')}.",
            level="status",
        )
        return
    kinds = ", ".join(dict.fromkeys(f"{each.recipe.site}/{each.recipe.unit}" for each in parts))
    tell(
        f"Building {kinds} features of {model.label} on {where} in {model.spec.precision}: "
        f"{counted(cost.words, 'word')} to run, about {readable_size(cost.size)} to store.",
        level="status",
    )
    masks = not model.info.causal and any(each.recipe.site == "scores" for each in parts)
    edits = {edit for each in parts for edit in each.rows["edit"].drop_nulls().unique()}
    if not (masks or edits):
        return
    tokens = guess_tokens(blocks)
    about = f"{round(tokens, -2) or tokens:,.0f} tokens"
    if masks:
        tell(
            "A masked model reads a text once for each of its tokens, so it will run about "
            f"{about} ({tokens / cost.words:.0f} for each word). Use --limit to run fewer.",
            level="status",
        )
    if edits:
        tell(
            f"This makes {counted(len(edits), 'edit')} to the model's vectors. The layers above "
            f"each edit run again, which costs as much as running up to {about}. Use --limit or "
            "--layer for less.",
            level="status",
        )


def check_disk(store: Store, size: float) -> None:
    free = shutil.disk_usage(store.root).free
    if size > free:
        raise UserError(
            f"These features need about {readable_size(size)}, and the disk of {store.root} has "
            f"{readable_size(free)} free. Ask for less with --layer or --limit, halve it with "
            "--storage float16, or free some space with `probe features rm`."
        )
