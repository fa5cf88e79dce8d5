"""Feature sets of layerprobe 0.1, which tokenised each word alone, after a space.

Such a set stays in SQL as it was. Those of its items whose tokens are today's get today's keys, so
new sets point at them; no probe is given the others.
"""

import polars as pl

from features.extraction.inputs import Item
from features.store.corpus import Corpus
from features.store.migrations.misfed import may_be_misfed
from features.store.migrations.old_items import items_by_number
from features.store.migrations.old_models import OldModel
from features.store.migrations.old_tokens import are_read_alike
from features.store.recipe import Recipe

WORD_BY_WORD = "word by word"  # its feed, in SQL
# Architectures whose usual tokenizer gives a word the same tokens, whatever stands around it.
_WORD_PIECE_FAMILY = ("bert", "distilbert", "electra", "mobilebert", "mpnet")


def is_superseded(model: OldModel | None) -> bool:
    return model is not None and model.info.architecture not in _WORD_PIECE_FAMILY


def items_still_right(
    model: OldModel | None, recipe: Recipe, corpus: Corpus, index: pl.DataFrame
) -> list[tuple[int, Item]]:
    """As `items_by_number`, for the text as written and for its words."""
    # An untrained model in half precision also had its rotary frequencies rounded.
    is_rounded = recipe.untrained_seed is not None and recipe.precision != "float32"
    if model is None or (is_superseded(model) and is_rounded):
        return []
    as_words, as_text = (items_by_number(corpus, recipe, s, index) for s in ("words", "text"))
    both = list(zip(as_words, as_text, strict=True))
    pairs = [(own, own) for own in as_words] + [pair for pair in both if pair[0] != pair[1]]
    then, now = [item for (_, item), _ in pairs], [item for _, (_, item) in pairs]
    if model.tokenizer:
        alike = are_read_alike(then, now, recipe, model.info, model.tokenizer.backend)
    else:
        alike = [
            not (is_superseded(model) or may_be_misfed(other.input))
            and one.input.text.split() == other.input.text.split()
            for one, other in zip(then, now, strict=True)
        ]
    return [later for (_, later), is_alike in zip(pairs, alike, strict=True) if is_alike]
