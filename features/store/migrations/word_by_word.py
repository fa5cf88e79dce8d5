"""Feature sets of layerprobe 0.1, which tokenised each word alone, after a space.

Such a set stays in SQL as it was. Those of its items whose tokens are today's get today's keys, so
new sets point at them; no probe is given the others.
"""

from contextlib import suppress
from typing import Any

import polars as pl

from features.errors import UserError
from features.extraction.inputs import Item
from features.extraction.requests import ModelInfo, ModelSpec
from features.store.corpus import Corpus
from features.store.files import read_manifest
from features.store.layout import Store
from features.store.migrations.old_items import items_by_number
from features.store.migrations.old_tokens import are_read_alike
from features.store.recipe import Recipe
from features.store.sets import SetManifest

WORD_BY_WORD = "word by word"  # its feed, in SQL
# Architectures whose usual tokenizer gives a word the same tokens, whatever stands around it.
_WORD_PIECE_FAMILY = ("bert", "distilbert", "electra", "mobilebert", "mpnet")


class EarlierFeed:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tokenizers: dict[ModelSpec, Any] = {}

    def is_superseded(self, manifest: SetManifest) -> bool:
        record = self._record(manifest)
        return bool(record) and record["info"]["architecture"] not in _WORD_PIECE_FAMILY

    def items_still_right(
        self, manifest: SetManifest, recipe: Recipe, corpus: Corpus, index: pl.DataFrame
    ) -> list[tuple[int, Item]]:
        """As `items_by_number`, for the text as written and for its words."""
        # An untrained model in half precision also had its rotary frequencies rounded.
        is_rounded = recipe.untrained_seed is not None and recipe.precision != "float32"
        if not (record := self._record(manifest)) or (manifest.superseded and is_rounded):
            return []
        as_words, as_text = (items_by_number(corpus, recipe, s, index) for s in ("words", "text"))
        both = list(zip(as_words, as_text, strict=True))
        pairs = [(own, own) for own in as_words] + [pair for pair in both if pair[0] != pair[1]]
        then, now = [item for (_, item), _ in pairs], [item for _, (_, item) in pairs]
        if tokenizer := self._tokenizer(record):
            alike = are_read_alike(then, now, recipe, ModelInfo(**record["info"]), tokenizer)
        else:
            alike = [
                not manifest.superseded and one.input.text.split() == other.input.text.split()
                for one, other in zip(then, now, strict=True)
            ]
        return [later for (_, later), is_alike in zip(pairs, alike, strict=True) if is_alike]

    def _record(self, manifest: SetManifest) -> dict[str, Any]:
        """Of the weights and tokenizer that a set was built with; empty if they have changed."""
        wanted = manifest.model, manifest.recipe.revision, manifest.recipe.tokenizer_revision
        for record in map(read_manifest, self._store.models.glob("[!.]*.json")):
            own = record["tokenizer"]
            vocabulary = own and (own.get("content") or record["info"]["tokenizer_revision"])
            if (record["name"], record["revision"], vocabulary) == wanted:
                return record
        return {}

    def _tokenizer(self, record: dict[str, Any]) -> Any:
        """None if it cannot be had."""
        from features.extraction.loading import load_tokenizer

        def source(name: str | None, found: dict[str, str]) -> str:
            """The workspace may have been moved, with its models in it."""
            beside = self._store.home / (name or "")
            return str(beside) if "content" in found and beside.is_dir() else found["source"]

        spec = ModelSpec(
            source(record["name"], record["weights"]),
            record["info"]["revision"],
            record["tokenizer"] and source(record["tokenizer_name"], record["tokenizer"]),
            record["info"]["tokenizer_revision"],
        )
        if spec not in self._tokenizers:
            self._tokenizers[spec] = None
            with suppress(UserError):
                self._tokenizers[spec] = load_tokenizer(spec)
        return self._tokenizers[spec]
