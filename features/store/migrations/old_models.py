"""The model that an old set was built with, as far as it can be had without its weights."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from features.errors import UserError
from features.extraction.beginning import begin_token
from features.extraction.requests import ModelInfo, ModelSpec
from features.extraction.tokenizing import Tokenizer
from features.store.layout import Store
from features.store.recipe import Recipe


@dataclass(frozen=True)
class OldModel:
    info: ModelInfo
    tokenizer: Tokenizer | None = None


class OldModels:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._found: dict[ModelSpec, OldModel] = {}

    def of(self, name: str, recipe: Recipe) -> OldModel | None:
        """None if its weights or its tokenizer have changed."""
        wanted = name, recipe.revision, recipe.tokenizer_revision
        for record in self._store.model_records().values():
            own = record["tokenizer"]
            vocabulary = own and (own.get("content") or record["info"]["tokenizer_revision"])
            if (record["name"], record["revision"], vocabulary) == wanted:
                spec = self._spec(record)
                if spec not in self._found:
                    self._found[spec] = _with_tokenizer(spec, ModelInfo(**record["info"]))
                return self._found[spec]
        return None

    def _spec(self, record: dict[str, Any]) -> ModelSpec:
        def source(name: str | None, found: dict[str, str]) -> str:
            """The workspace may have been moved, with its models in it."""
            beside = self._store.home / (name or "")
            return str(beside) if "content" in found and beside.is_dir() else found["source"]

        return ModelSpec(
            source(record["name"], record["weights"]),
            record["info"]["revision"],
            record["tokenizer"] and source(record["tokenizer_name"], record["tokenizer"]),
            record["info"]["tokenizer_revision"],
        )


def _with_tokenizer(spec: ModelSpec, info: ModelInfo) -> OldModel:
    from features.extraction.loading import load_tokenizer
    from features.extraction.sources import locate

    with suppress(UserError):
        backend = load_tokenizer(spec)
        if info.causal and (
            path := locate(spec.name, spec.revision, "config.json").file("config.json")
        ):
            config = json.loads(path.read_bytes())
            named = (config.get("text_config") or config).get("bos_token_id")
            begin = begin_token(backend, named, info.sentence_pooling is not None)
            info = replace(info, begin_token=begin, bos_token=backend.bos_token)
        return OldModel(info, Tokenizer(backend))
    return OldModel(info)
