"""Tokens as text: each id's string, and the tokens of some vectors as they were written."""

import polars as pl

from features.store.frames import read_frame, write_frame
from features.store.layout import Store
from features.vectors.models import Model, tokenizer_of
from features.vectors.reading import Vectors

_WRITTEN = pl.Schema(
    {"sentence_id": pl.Int64, "position": pl.Int32, "token": pl.String, "role": pl.String}
)


def store_vocabulary(store: Store, model: Model) -> None:
    """So that SQL has the strings without a tokenizer."""
    if not (path := store.vocabulary(model.tokenizer_revision or model.revision)).exists():
        from features.extraction.spelling import token_strings

        strings = token_strings(tokenizer_of(model).backend)
        rows = pl.DataFrame({"token_id": list(strings), "token": list(strings.values())})
        with store.lock("models"):
            write_frame(rows.cast({"token_id": pl.Int32}), path)


def vocabulary(store: Store, model: Model) -> pl.DataFrame:
    """`token_id` and `token`, with any space before it."""
    store_vocabulary(store, model)
    return read_frame(store.vocabulary(model.tokenizer_revision or model.revision))


def written_tokens(vectors: Vectors) -> pl.DataFrame:
    """The rows of the unit subword with each one's `token`, and its message's `role` in a chat.

    A text's tokens add up to its prompt. This loads the tokenizer, but not the model.
    """
    from features.extraction.alignment import Aligner
    from features.extraction.spelling import spelt

    need, model = vectors.need, vectors.model
    aligner = Aligner(tokenizer_of(model), model.info, need.feed)
    items = zip(need.positions["sentence_id"], need.items, strict=True)
    inputs = {sentence_id: item.input for sentence_id, item in items if item}
    rows = [
        (sentence_id, position, *token)
        for sentence_id in vectors.rows["sentence_id"].unique()
        for position, token in enumerate(spelt(inputs[sentence_id], aligner))
    ]
    written = pl.DataFrame(rows, _WRITTEN, orient="row")
    return vectors.rows.join(written, ["sentence_id", "position"], "left", maintain_order="left")
