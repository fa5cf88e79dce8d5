"""The feature sets in SQL: each set's links, joined to the shards that they point at."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from features.extraction.requests import Layer
from features.extraction.sites import SITES
from features.query.labels import SHOWN, corpus_labels, model_labels
from features.query.writing import constants, literal, parquet, union
from features.store.layout import Store
from features.store.pools import Pool
from features.store.recipe import Recipe
from features.store.sets import IDS, FeatureSet, stored_sets
from features.store.shards import REPAIR, Shard, describe_damage, newly_damaged

# By the columns that tell a unit's stored rows apart.
_ROW_COLUMNS = {
    (): "word_id",
    ("head", "word_id"): "shard.word_id, head",
    ("word_id", "token_id", "position"): "nullif(shard.word_id, 0) as word_id, token_id, position",
    ("part",): "if(part = 0, word_id, end_word_id) as word_id, ['first', 'last'][part + 1] as part",
}
_TOKEN_SCORES = """
    feature_set, model, variant, corpus, layer, sentence_id, word_id, position, token_id,
    vector[1] as log_probability, vector[2] as boundary, vector[3]::integer as top_token_id,
    vector[4] as top_log_probability, token"""


@dataclass(frozen=True)
class _Shown:
    """A set as SQL shows it."""

    feature_set: FeatureSet
    columns: dict[str, Any]  # those that are the same in all its rows
    label: tuple[str, str]
    intact: dict[Layer, list[Shard]]
    damaged: list[tuple[Layer, Shard]]

    def model(self, edit: str) -> str:
        """Given an expression for the edit's name."""
        before, after = self.label
        if not self.feature_set.recipe.edited:
            return literal(before + after)
        return f"{literal(f'{before} (edited: ')} || {edit} || {literal(f'){after}')}"

    def links(self, blocks: Collection[str]) -> str:
        """Each row once, also where builders who raced have stored it in two of these blocks."""
        files = parquet(self.feature_set.link_files(blocks))
        if len(blocks) == 1:
            return files
        first = f"row_number() over (partition by {', '.join(IDS)}, key order by block) = 1"
        return f"(from {files} qualify {first})"


class SetViews:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shards = cache(_checked_shards)

    def feature_sets(self) -> str:
        return union(map(_summary, self._sets(lambda recipe: True)))

    def activations(self) -> str:
        sets = self._sets(lambda recipe: not SITES[recipe.site].uses_head)
        return union(select for each in sets for select in (*_vectors(each), *_failures(each)))

    def token_scores(self) -> str:
        sets = self._sets(lambda recipe: (recipe.site, recipe.unit) == ("scores", "subword"))
        scores = [f"select {_TOKEN_SCORES} from ({rows})" for s in sets for rows in _vectors(s)]
        keys = "feature_set, model, variant, corpus, layer"
        return union([*scores, *(f"select {keys} from ({f})" for s in sets for f in _failures(s))])

    def _sets(self, is_wanted: Callable[[Recipe], bool]) -> list[_Shown]:
        corpus_label, shown = corpus_labels(self._store), []
        for each, label in self._labelled:
            if not is_wanted(each.recipe):
                continue
            columns = {name: getattr(each.recipe, name) for name in SHOWN} | {
                "feature_set": each.id,
                "corpus": corpus_label(each.corpus, each.corpus_hash),
                "dim": each.manifest.dim,
            }
            blocks, intact, damaged = sorted(each.blocks()), {}, []
            for layer, (shards, bad) in self._shards(each.pool).items():
                if own := [shards[block] for block in blocks if block in shards]:
                    intact[layer] = own
                damaged += [(layer, shard) for shard in bad if shard.block in blocks]
            shown.append(_Shown(each, columns, label, intact, damaged))
        return shown

    @cached_property
    def _labelled(self) -> list[tuple[FeatureSet, tuple[str, str]]]:
        sets = stored_sets(self._store)
        return list(zip(sets, model_labels(self._store, sets), strict=True))


def _checked_shards(pool: Pool) -> dict[Layer, tuple[dict[str, Shard], list[Shard]]]:
    """At each layer: the intact shards by block, and the damaged ones."""
    found = {}
    for layer in pool.layers():
        shards = pool.shards(layer)
        damaged = newly_damaged(pool.layer_folder(layer), shards.values())
        for shard in damaged:
            del shards[shard.block]
        found[layer] = shards, damaged
    return found


def _summary(shown: _Shown) -> str:
    feature_set, shards = shown.feature_set, [s for own in shown.intact.values() for s in own]
    facts = {
        **shown.columns,
        **asdict(feature_set.recipe.feed),
        "feed": feature_set.manifest.spacing,
        "drop_outliers": feature_set.recipe.drop_outliers,
        "quantization": feature_set.recipe.quantization,
        "recipe": feature_set.pool.id,
        "shards": len(shards),
        "damaged_shards": len(shown.damaged),
        "bytes": sum(os.stat(shard.path).st_size for shard in shards),  # noqa: PTH116
    }
    counts = [f'(select sum("rows") from {shown.links(blocks)})' for blocks in _alike(shown)]
    edit = "null"
    if feature_set.recipe.edited and (blocks := feature_set.blocks()):
        names = "if(count(distinct edit) = 1, min(edit), count(distinct edit) || ' edits')"
        edit = f"(select {names} from {parquet(feature_set.link_files(blocks))})"
    elif feature_set.recipe.edited:
        edit = literal("0 edits")
    return (
        f"select {constants(**facts)}, {shown.model(edit)} as model, {edit} as edit, "
        f"{[layer for layer in shown.intact if layer is not None]}::integer[] as layers, "
        f'greatest({", ".join(["0", *counts])})::bigint as "rows"'
    )


def _alike(shown: _Shown) -> dict[tuple[str, ...], list[Layer]]:
    """The layers, by the blocks that they have. Mostly those are the same for all."""
    layers = defaultdict(list)
    for layer, shards in shown.intact.items():
        layers[tuple(shard.block for shard in shards)].append(layer)
    return layers


def _vectors(shown: _Shown) -> Iterator[str]:
    recipe = shown.feature_set.recipe
    own_columns, spelt = _ROW_COLUMNS[recipe.kind.columns], ""
    if recipe.kind.of_tokens:
        path = shown.feature_set.store.vocabulary(recipe.tokenizer_revision or recipe.revision)
        own_columns += ", token" if path.exists() else ", null::varchar as token"
        spelt = f" left join {parquet([path])} using (token_id)" if path.exists() else ""
    for blocks, layers in _alike(shown).items():
        # The layer is a constant of each branch, so a filter on it drops whole branches.
        shards = union(
            f"select {constants(layer=layer)}, parse_filename(filename)[:16] as block, * from "
            + parquet(shard.path for shard in shown.intact[layer])
            for layer in layers
        )
        yield (
            f"select {constants(**shown.columns)}, {shown.model('edit')} as model, layer, "
            f"sentence_id, example_id, {own_columns}, vector::float[] as vector "
            f"from ({shards}) as shard join {shown.links(blocks)} as link using (block, item)"
            f"{spelt}"
        )


def _failures(shown: _Shown) -> Iterator[str]:
    """In place of each damaged shard's rows, an error for the queries that would read them."""
    feature_set = shown.feature_set
    for layer, shard in shown.damaged:
        way_out = REPAIR
        if not feature_set.recipe.is_current:
            way_out = (
                f"It cannot be rebuilt: restore it, or run `probe features rm {feature_set.id}`."
            )
        message = literal(f"{describe_damage(shard)} {way_out}")
        for edit in feature_set.links({shard.block})["edit"].unique():
            yield (
                f"select {constants(**shown.columns, layer=layer)}, "
                f"{shown.model(literal(edit))} as model from range(1) where error({message})"
            )
