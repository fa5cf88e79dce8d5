"""The column in which a corpus of a model's replies keeps their token ids.

A cell is tied to its row and its tokenizer by a digest. So it outlasts an export, and is passed
over where the text was edited or another model reads it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

from features.errors import UserError
from features.extraction.inputs import Written
from features.store.corpus import Corpus
from features.store.files import digest
from features.store.recipe import Recipe
from features.turns import Message

TOKEN_IDS = "token_ids"
LOG_PROBABILITY = "log_probability"  # the mean over a reply's tokens


def written_cell(
    written: Written, model: str, recipe: Recipe, text: str, messages: Sequence[Message]
) -> str:
    tie, keywords = _tie(written, recipe, text, messages), recipe.chat_template_kwargs
    return json.dumps({**written._asdict(), "model": model, "keywords": keywords, "digest": tie})


def author_of(corpus: Corpus) -> str | None:
    """The model that wrote a corpus, if one did."""
    if TOKEN_IDS not in corpus.column_names():
        return None
    cells = corpus.read("columns", TOKEN_IDS).to_series()
    names = cells.str.json_path_match("$.model").drop_nulls().unique().sort().to_list()
    if len(names) > 1:
        raise UserError(f"{corpus.name} has replies of {', '.join(names)}. Choose a --model.")
    return names[0] if names else None


def written_in(cell: str, recipe: Recipe, text: str, messages: Sequence[Message]) -> Written | None:
    """None unless the recipe asks for this very input."""
    with suppress(ValueError, KeyError, TypeError):  # a user's own column of that name
        fields = json.loads(cell)
        written = Written(tuple(fields["ids"]), fields["start"])
        if (
            (recipe.template, recipe.system) == (None, None)
            and recipe.chat_template_kwargs in (None, fields["keywords"])
            and fields["digest"] == _tie(written, recipe, text, messages)
        ):
            return written
    return None


def _tie(written: Written, recipe: Recipe, text: str, messages: Sequence[Message]) -> str:
    tokenizer = recipe.tokenizer_revision or recipe.revision
    return digest(written, tokenizer, recipe.chat, text, list(messages))
