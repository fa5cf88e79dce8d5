"""Patching: put in a contrasting text's vector, and see how far the answer follows.

With d = log p(contrast_answer) - log p(answer), recovery is the share of the way from the text's
mean d to the contrast's that a patch at one layer and word goes (Arora et al. 2024).
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.splits import take
from features.messages import counted, progress, ranges
from probes import Edit, Need, Result, Study, option
from probes.patch.component_report import add_component_finding, add_component_report
from probes.patch.components import At, ComponentPatching
from probes.patch.directions import Direction, fit_direction, training_words
from probes.patch.recovery import add_finding, add_untouched, recovery_interval
from probes.patch.report import add_report
from probes.shared.contrasts.answers import answers, margins, with_gaps, with_recovered
from probes.shared.contrasts.classes import scored_items
from probes.shared.contrasts.contract import ContrastProbe
from probes.shared.contrasts.items import SIDES, Items, as_slice
from probes.shared.folds import groups_of
from probes.shared.labels.dataset import once_per_study
from probes.shared.metrics import Metric, mean
from probes.shared.statistics.arrays import Array

METRICS = {
    "recovery": Metric("recovery", interval="jackknife"),
    "attribution": Metric("attribution", interval="jackknife"),
    "joint_recovery": Metric("recovery of the top ones together", interval="jackknife"),
    "random_recovery": Metric("recovery of random ones together", interval="jackknife"),
    "gap": mean("gap between the contrasts", "nats"),
}
Cell = tuple[int, int | str]  # a layer and a position
USUAL_TOP = 20


@dataclass(frozen=True)
class _Design:
    items: Items
    selected: pl.DataFrame
    scored: pl.DataFrame
    layers: list[int]
    positions: dict[int | str, pl.DataFrame]

    @property
    def cells(self) -> list[Cell]:
        return [(layer, position) for layer in self.layers for position in self.positions]


@dataclass(frozen=True, kw_only=True)
class Patch(ContrastProbe):
    """Swap in a contrasting text's vector at each layer and word, and score the answer.

    Example: probe run patch --corpus number.csv --model openai-community/gpt2 --direction mean
    """

    site: Literal["hidden", "ff", "head", "neuron"] = option(
        "hidden", "What to patch: a layer's output, or single heads or neurons."
    )
    top: str | None = option(
        None, f"How many heads or neurons to patch exactly, or all heads. Default: {USUAL_TOP}."
    )
    at: At | None = option(None, "At which words to patch heads or neurons. Default: last.")
    direction: Direction | None = option(
        None, "Patch only along this direction, which is fitted on the training items."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._by_component and self.direction:
            raise UserError("--direction is for --site hidden or ff. Leave it out.")
        if not self._by_component and (self.top or self.at):
            raise UserError("--top and --at are for single heads or neurons. Add --site head.")
        if self.top == "all" and self.site == "neuron":
            raise UserError("There are too many neurons for --top all. Give a number, such as 100.")
        if self.top not in (None, "all") and not re.fullmatch("[1-9][0-9]*", self.top):
            raise UserError(f"--top takes a number from 1, or all; got {self.top!r}.")

    @property
    def _by_component(self) -> bool:
        return self.site in ("head", "neuron")

    def needs(self, study: Study) -> dict[str, Need]:
        design = self._design(study)
        study.used["layer"] = ranges(design.layers)
        needs = {side: answers(study, design.items, design.scored, side) for side in SIDES}
        if self._by_component:
            study.used |= {"top": self.top or str(USUAL_TOP), "at": self.at or "last"}
            return needs | {"attribution": self._components(study, design).attribution()}
        if self.direction is None:
            return needs | self._patches(study, design, dict.fromkeys(design.cells))
        for position, words in design.positions.items() if self.direction != "random" else ():
            needs[f"words {position}"] = study.need(
                training_words(study, design.items, design.selected, words),
                "context",
                self.site,
                layers=design.layers,
                pooling="last",
                texts=design.items.texts,
            )
        return needs

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, design = Result(METRICS), self._design(study)
        untouched = with_gaps(study, design.scored, features)
        add_untouched(result, untouched)
        if self._by_component:
            patching = self._components(study, design)
            patching.measure(result, untouched, features["attribution"])
            add_component_report(result, self.site, patching.at)
            add_component_finding(result, self.site, len(patching.every))
            return result
        if self.direction:
            directions = self._directions(study, design, features)
            features = study.vectors(self._patches(study, design, directions))
        for layer, position in design.cells:
            if (patched := features.get(f"{layer} {position}")) is None:
                result.add_metric("recovery", None, layer=layer, **as_slice(position))
                continue
            rows = with_recovered(untouched, margins(patched, "patched"))
            recovery = recovery_interval(rows["recovered"], rows["gap"], groups_of(rows))
            result.add_metric("recovery", recovery, layer=layer, **as_slice(position))
            place = {name: pl.lit(at) for name, at in as_slice(position).items()}
            kept = rows.select("line", *SIDES, "recovered", "gap", **place)
            result.add_rows("patches", kept.with_columns(layer=pl.lit(layer, pl.Int32)))
        example = untouched.row(0, named=True)
        add_report(result, example, self.site, self.direction)
        add_finding(result, example, self._foregone_layers(study, design))
        return result

    def _components(self, study: Study, design: _Design) -> ComponentPatching:
        top = None if self.top == "all" else int(self.top or USUAL_TOP)
        return ComponentPatching(
            study, design.items, design.scored, self.site, design.layers, self.at or "last", top
        )

    def _foregone_layers(self, study: Study, design: _Design) -> list[int]:
        """Those at which the answer's place recovers all or nothing, whatever the model does."""
        if self.direction or self.site != "hidden":
            return []
        first_change = pl.col("changed").list.arg_max() + 1
        is_last = design.scored.select((first_change == pl.col("last")).all()).item()
        # If a causal model's inputs differ in their last word alone, that word carries it all.
        return design.layers if is_last else [0, study.model.info.depth]

    @once_per_study
    def _design(self, study: Study) -> _Design:
        items = self.items(study)
        selected = scored = take(items.rows, study.limit)
        if self.at == "between":
            words = items.roles["between"]
            scored = scored.join(words, on="example_id", how="semi", maintain_order="left")
            if scored.is_empty():
                raise UserError(
                    "No item has words between its change and its answer. Use --at last."
                )
            if lacking := selected.height - scored.height:
                study.tell(f"{counted(lacking, 'item')} not scored: no word lies between.")
        if self.direction:
            scored = scored_items(study, selected)
        positions = {
            name: words
            for name, words in items.positions(selected).items()
            if words["example_id"].is_in(scored["example_id"].implode()).any()
        }
        layers = study.chosen_layers or study.model.layers(self.site)
        return _Design(items, selected, scored, [at for at in layers if at is not None], positions)

    def _patches(
        self, study: Study, design: _Design, directions: dict[Cell, Array | None]
    ) -> dict[str, Need]:
        needs = {}
        for (layer, position), along in directions.items():
            words = design.positions[position]
            edit = Edit(layer, words, site=self.site, source=design.items.sources, along=along)
            rows = design.scored.join(words, on="example_id", how="semi", maintain_order="left")
            needs[f"{layer} {position}"] = answers(study, design.items, rows, "text", edit)
        return needs

    def _directions(
        self, study: Study, design: _Design, features: dict[str, Vectors]
    ) -> dict[Cell, Array | None]:
        """For the cells that have one."""
        assert self.direction
        if self.direction == "random":
            size = study.model.info.dim
            return {
                (layer, position): np.random.default_rng([study.seed, layer]).normal(size=size)
                for layer, position in design.cells
            }
        found: dict[Cell, Array | None] = {}
        with progress("Fitting directions", len(design.cells), "fits") as advance:
            for layer, position in design.cells:
                words = features[f"words {position}"]
                along = fit_direction(self.direction, words.matrix(layer), words.rows, study.device)
                if along is not None:
                    found[layer, position] = along
                advance(1)
        return found
