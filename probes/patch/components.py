"""Patching single heads or neurons: attribution estimates all, and the strongest are patched.

An estimate can be far off, so it only chooses. What is claimed rests on the exact patches.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from features import Vectors
from features.extraction.components import Component, count_in_layer
from features.extraction.requests import Site
from features.messages import tell
from probes import Edit, Need, Result, Study
from probes.patch.recovery import recovery_interval
from probes.shared.contrasts.answers import answers, margins, with_recovered
from probes.shared.contrasts.classes import held_out
from probes.shared.contrasts.items import SIDES, Items
from probes.shared.folds import groups_of
from probes.shared.statistics.arrays import Array
from probes.shared.statistics.intervals import Estimate

At = Literal["last", "changed", "between", "all"]
RANDOM_DRAWS = 5
PATCHES_AT_ONCE = 50_000  # each takes about 2 kB until its answer is read


@dataclass(frozen=True)
class ComponentPatching:
    study: Study
    items: Items
    scored: pl.DataFrame
    site: str  # head or neuron
    layers: list[int]
    at: At
    top: int | None  # None for all

    @cached_property
    def words(self) -> pl.DataFrame:
        return self.items.roles[self.at]

    @cached_property
    def every(self) -> list[Component]:
        numbers = range(1, count_in_layer(self.site, self.study.model.info) + 1)
        return [Component(layer, number) for layer in self.layers for number in numbers]

    def attribution(self) -> Need:
        edit = Edit(1, self.words, site=self.site, source=self.items.sources)
        site: Site = "head_attribution" if self.site == "head" else "neuron_attribution"
        return answers(self.study, self.items, self.scored, "text", edit, site, self.layers)

    def measure(self, result: Result, untouched: pl.DataFrame, estimates: Vectors) -> None:
        estimates = estimates.where(pl.col("text_id").is_in(untouched["text_id"].implode()))
        rows = estimates.rows[["text_id"]].join(untouched, on="text_id", maintain_order="left")
        choosing, tested = self._choosing_and_tested(rows)
        # Sums, a layer at a time: the items' own values for all neurons may not fit in memory.
        weights = np.array([np.ones(rows.height), choosing])
        on_all, on_choosing = np.hstack([weights @ -estimates.margins(at) for at in self.layers])
        strongest = self._strongest(on_all)
        self._add_attributions(result, rows, estimates, on_all, strongest)

        sets = self._joint_sets(self._strongest(on_choosing)) if tested.height else {}
        patches = {each.name(self.site): (rows, self._edit([each])) for each in strongest}
        for size, own in sets.items():
            patches |= {f"{size} {n}": (tested, self._edit(each)) for n, each in enumerate(own)}
        patched = self._margins(rows, patches)
        for each in strongest:
            self._add_patch(result, each, with_recovered(rows, patched[each.name(self.site)]))
        for size, own in sets.items():
            draws = (patched[f"{size} {n}"] for n in range(len(own)))
            _add_joint(result, size, [with_recovered(rows, each) for each in draws])

    def _choosing_and_tested(self, rows: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        """The table's own test split is tested, or else one half. No text is on both sides."""
        if {"train", "test"} <= set(self.study.corpus.published_splits):
            chooses = pl.col("split") != "test"
        else:
            chooses = pl.col("sort_key").min().over("group").rank("dense") % 2 == 1
        rows = rows.with_columns(split=pl.when(chooses).then(pl.lit("train")))
        choosing = rows["split"].eq_missing("train").to_numpy()
        tested = held_out(rows) if choosing.any() else rows.clear()
        if tested.is_empty():
            self.study.tell(
                f"No {self.site}s are patched together: that needs training items to choose them, "
                "and others with other texts to test them. Use more rows."
            )
        return choosing, tested

    def _strongest(self, effects: Array) -> list[Component]:
        """By absolute value: one that works against the answer matters as much."""
        return [self.every[at] for at in np.argsort(-np.abs(effects), kind="stable")[: self.top]]

    def _joint_sets(self, ranked: list[Component]) -> dict[int, list[list[Component]]]:
        """For each size: the top ones, and then the random draws."""
        sizes = [2**power for power in range(len(ranked).bit_length())]
        if len(ranked) == len(self.every):
            sizes.append(len(ranked))
        rng, orders = np.random.default_rng(self.study.seed), [ranked]
        for _ in range(RANDOM_DRAWS):
            orders.append([self.every[at] for at in rng.permutation(len(self.every))[: self.top]])
        return {size: [order[:size] for order in orders] for size in sizes}

    def _edit(self, components: Sequence[Component]) -> Edit:
        named: dict[str, Any] = {f"{self.site}s": components}
        return Edit(at=self.words, source=self.items.sources, **named)

    def _margins(
        self, rows: pl.DataFrame, patches: Mapping[str, tuple[pl.DataFrame, Edit]]
    ) -> dict[str, pl.DataFrame]:
        """After each edit of its own rows. Some items at a time, whose patches share a pass."""
        found, size = defaultdict(list), math.ceil(PATCHES_AT_ONCE / len(patches))
        if size < rows.height:
            tell(f"Patching {rows.height:,} items, {size:,} at a time.", level="status")
        for part in rows.iter_slices(size):
            is_in_part = pl.col("text_id").is_in(part["text_id"].implode())
            needs = {
                name: answers(self.study, self.items, some, "text", edit)
                for name, (own, edit) in patches.items()
                if (some := own.filter(is_in_part)).height
            }
            for name, forms in self.study.vectors(needs).items():
                found[name].append(margins(forms, "patched"))
            del needs  # before the next are made
        return {name: pl.concat(parts) for name, parts in found.items()}

    def _add_attributions(
        self,
        result: Result,
        rows: pl.DataFrame,
        estimates: Vectors,
        totals: Array,
        strongest: list[Component],
    ) -> None:
        """The view has them all. Of the many neurons, only the strongest get metric rows."""
        every = pl.DataFrame(self.every, ["layer", self.site], orient="row").with_columns(
            name=pl.Series(each.name(self.site) for each in self.every),
            attribution=pl.Series(totals) / rows["gap"].sum(),
        )
        result.add_rows("attributions", every)
        reported, groups = self.every if self.site == "head" else sorted(strongest), groups_of(rows)
        for layer in self.layers:
            effects = -estimates.margins(layer)
            for each in (each for each in reported if each.layer == layer):
                estimate = recovery_interval(effects[:, each.number - 1], rows["gap"], groups)
                result.add_metric("attribution", estimate, **self._place(each))

    def _add_patch(self, result: Result, component: Component, rows: pl.DataFrame) -> None:
        result.add_metric("recovery", _recovery(rows), **self._place(component))
        place = {**self._place(component), "name": component.name(self.site), "role": self.at}
        columns = {name: pl.lit(value) for name, value in place.items()}
        result.add_rows("patches", rows.select("line", *SIDES, "recovered", "gap", **columns))

    def _place(self, component: Component) -> Mapping[str, Any]:
        return {"layer": component.layer, self.site: component.number}


def _add_joint(result: Result, size: int, patched: list[pl.DataFrame]) -> None:
    """The interval of the random ones allows for other draws too."""
    top, *draws = patched
    result.add_metric("joint_recovery", _recovery(top), top=size)
    mean = top.with_columns(recovered=np.mean([each["recovered"] for each in draws], axis=0))
    by_draw = [_recovery(each).value for each in draws]
    result.add_metric("random_recovery", _recovery(mean).with_seeds(by_draw), top=size)


def _recovery(rows: pl.DataFrame) -> Estimate:
    return recovery_interval(rows["recovered"], rows["gap"], groups_of(rows))
