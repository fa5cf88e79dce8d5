"""Items that a feature set should have: which of them its pool lacks, and pointing at the rest."""

from collections import UserDict, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from features.extraction.inputs import Item
from features.extraction.requests import Layer
from features.store.layout import Store
from features.store.pools import Found
from features.store.recipe import Recipe
from features.store.sets import IDS, FeatureSet, sets_of_corpus
from features.store.shards import deleted_meanwhile
from features.vectors.models import Model
from features.vectors.needs import Need


@dataclass(frozen=True, eq=False)
class Wanted:
    feature_set: FeatureSet
    model: Model
    layers: tuple[Layer, ...]
    items: Mapping[int, Item]  # by key
    rows: pl.DataFrame  # the IDS that SQL gives each `key`

    @property
    def recipe(self) -> Recipe:
        return self.feature_set.recipe

    @cached_property
    def _keys(self) -> pl.Series:
        return self.rows["key"].unique(maintain_order=True)

    def only(self, keys: Collection[int]) -> "Wanted":
        rows = self.rows.filter(
            pl.col("key").is_in(pl.Series(list(keys), dtype=pl.Int64).implode())
        )
        return replace(self, items={key: self.items[key] for key in keys}, rows=rows)

    def find(self) -> Found:
        return self.feature_set.pool.find(self._keys, self.layers, likely=self.feature_set.blocks())

    def missing(self) -> list["Wanted"]:
        """What the pool lacks, in parts whose items lack the same layers."""
        found = self.find()
        if found.has_all(self._keys.len()):
            return []
        lacks = {str(at): ~self._keys.is_in(found.at(at)["key"].implode()) for at in self.layers}
        alike = pl.DataFrame({"key": self._keys, **lacks}).group_by(*lacks, maintain_order=True)
        return [
            replace(
                self.only(part["key"].to_list()),
                layers=tuple(
                    at for at, is_lacking in zip(self.layers, how, strict=True) if is_lacking
                ),
            )
            for how, part in alike
            if any(how)
        ]

    def link(self) -> Found:
        """Let the set point at those of the items that are stored."""
        found = self.find()
        stored = pl.concat({id(at): at for at in map(found.at, self.layers)}.values())
        self.feature_set.link(self.rows.join(stored, on="key", maintain_order="left"))
        return found

    def link_all(self) -> Found:
        if not (found := self.link()).has_all(self._keys.len()):
            raise deleted_meanwhile()
        self.feature_set.merge_links()
        return found


class _ItemsOf(UserDict[int, Item]):
    """Made when they are first used: where all is stored, that is never."""

    def __init__(self, needs: Sequence[Need]) -> None:
        self._needs = needs

    @cached_property
    def data(self) -> dict[int, Item]:  # type: ignore[override]
        return {item.key: item for need in self._needs for item in need.items if item}


def wanted_by(store: Store, needs: Sequence[Need]) -> list[Wanted]:
    """One for each need. Needs of the same set and layers get the same one."""
    alike: dict[tuple[object, ...], list[Need]] = defaultdict(list)
    for need in needs:
        corpus = need.corpus.name, need.corpus.hash
        alike[need.recipe, need.effective_spacing, corpus, need.layers].append(need)
    wanted: dict[Need, Wanted] = {}
    for group in alike.values():
        rows, first, items = pl.concat(map(_rows_in_sql, group)), group[0], _ItemsOf(group)
        shared = Wanted(_set_for(store, first, rows), first.model, first.layers, items, rows)
        wanted |= dict.fromkeys(group, shared)
    return [wanted[need] for need in needs]


def _rows_in_sql(need: Need) -> pl.DataFrame:
    ids = need.positions.with_columns(edit=pl.lit(need.edit and need.edit.name)).select(IDS.names())
    if need.texts is not None:  # a probe's own texts must not pass for the corpus's
        ids = ids.with_columns(sentence_id=None, example_id=None)
    return ids.cast(IDS).with_columns(need.keys).drop_nulls("key")


def _set_for(store: Store, need: Need, rows: pl.DataFrame) -> FeatureSet:
    recipe, spacing, corpus = need.recipe, need.effective_spacing, need.corpus
    stored = [
        each
        for each in sets_of_corpus(store, corpus.name, corpus.hash)
        if (each.recipe, each.manifest.spacing) == (recipe, spacing)
    ]
    if len(stored) > 1:  # each for another choice of a table's targets
        stored.sort(key=lambda each: -each.links().join(rows, on="key", how="semi").height)
    return stored[0] if stored else need.feature_set
