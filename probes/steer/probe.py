"""Steering: add a direction at each layer, and see how the answer follows.

The direction is the difference of two classes' means (Rimsky et al. 2024). Its effect on an item
is the slope of the answer's log-odds on the strength (Tan et al. 2024).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.splits import take
from features.messages import ranges
from features.settings import parse_strengths
from probes import Need, Result, Study, option
from probes.shared.contrasts.answers import answers, with_gaps
from probes.shared.contrasts.classes import classes_of, scored_items, training_items
from probes.shared.contrasts.contract import ContrastProbe
from probes.shared.contrasts.items import SIDES, Items
from probes.shared.directions import FILE, Directions, directions_of_run, random_like
from probes.shared.folds import groups_of
from probes.shared.labels.dataset import once_per_study
from probes.shared.statistics.arrays import Array
from probes.steer.effects import METRICS, Push, add_slopes, pushed, slopes_of, with_turns
from probes.steer.ordinary import OrdinaryText
from probes.steer.report import add_finding, add_report

_ROUNDING = 1e-5  # of the vectors' length


@dataclass(frozen=True)
class _Design:
    items: Items
    classes: tuple[str, str]
    # Each with its `sign`: 1 if its text is in the second class, and else -1.
    training: pl.DataFrame
    scored: pl.DataFrame
    layers: list[int]
    along: dict[int, Array]  # with --from, that run's directions
    ordinary: OrdinaryText


@dataclass(frozen=True, kw_only=True)
class Steer(ContrastProbe):
    """Add a direction at each layer, and measure its effect on the answer and on the loss.

    Example: probe run steer --corpus number.csv --model EleutherAI/pythia-70m
    """

    from_: str | None = option(
        None, "Take the direction of this run of classify, agreement or steer."
    )
    strength: tuple[str, ...] = option(
        ("0.5", "1", "2", "4"),
        "The strengths to try at the best layer. 1 is the distance between the classes.",
    )
    random_directions: int = option(8, "How many random directions make the control.", minimum=2)
    ordinary_text: str | None = option(
        None, "The corpus on which the loss is measured. Default: 24 English sentences."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(parse_strengths(self.strength), default=0) <= 0:
            raise UserError("Each --strength is tried both ways. Give numbers above 0.")

    def needs(self, study: Study) -> dict[str, Need]:
        design = self._design(study)
        rows = pl.concat([design.training, design.scored])
        both = pl.concat(design.items.side(rows, side) for side in SIDES)
        vectors = study.need(
            both, study.target_unit(), layers=design.layers, texts=design.items.texts
        )
        study.used["layer"] = ranges(design.layers)
        needs = {side: answers(study, design.items, design.scored, side) for side in SIDES}
        return needs | {"vectors": vectors, "ordinary": design.ordinary.scores()}

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, design, vectors = Result(METRICS), self._design(study), features["vectors"]
        scored = with_gaps(study, design.scored, features)
        directions = _directions(study, design, vectors)
        best = self._sweep(study, result, scored, directions, vectors)

        strengths = parse_strengths(self.strength)
        pushes = {each: Push(scored, best, each * directions[best]) for each in strengths}
        enough = []
        for strength, rows in pushed(study, design.items, pushes).items():
            dev, test = (with_turns(rows).filter(split=name) for name in ("dev", "test"))
            result.add_mean(
                "turned", test["turned"], groups_of(test), layer=best, strength=strength
            )
            if 2 * dev["turned"].sum() > dev.height:
                enough.append(strength)
        added = {(layer, 1.0): vector for layer, vector in directions.items()}
        added |= {(best, strength): push.vector for strength, push in pushes.items()}
        design.ordinary.add_rises(result, features["ordinary"], added)

        result.add_file(FILE, Directions(directions, design.classes, best).to_bytes())
        add_report(result, design.classes, best)
        is_foregone = best == study.model.info.depth and not self.from_
        add_finding(result, best, min(enough, default=strengths[-1]), is_foregone)
        return result

    def _sweep(
        self,
        study: Study,
        result: Result,
        scored: pl.DataFrame,
        directions: dict[int, Array],
        vectors: Vectors,
    ) -> int:
        """Add each layer's metrics, and return the layer that dev chooses."""
        pushes, tested = {}, _split(scored, "test")
        for layer, vector in directions.items():
            pushes[layer, 0] = Push(scored, layer, vector)
            controls = random_like(vector, study.seed, layer, self.random_directions)
            pushes |= {(layer, n): Push(tested, layer, each) for n, each in enumerate(controls, 1)}
        found, on_dev = pushed(study, self._design(study).items, pushes), {}
        for layer, vector in directions.items():
            tests = [_split(found[layer, n], "test") for n in range(1 + self.random_directions)]
            gaps = _differences(vectors, layer, tests[0]) @ vector / (vector @ vector)
            add_slopes(
                result, layer, np.array(list(map(slopes_of, tests))), gaps, groups_of(tests[0])
            )
            on_dev[layer] = slopes_of(_split(found[layer, 0], "dev")).mean()
            result.add_metric("dev_slope", on_dev[layer], layer=layer)
            result.add_metric("length", float(np.linalg.norm(vector)), layer=layer)
        # The head is linear, so after the last layer the slope is the answers' own gap.
        choices = [at for at in directions if at < study.model.info.depth] or list(directions)
        best = max(choices, key=on_dev.__getitem__)
        result.add_metric("best_layer", best)
        tested = _split(found[best, 0], "test")
        result.add_item_scores("slope", tested, slopes_of(tested), layer=best)
        return best

    @once_per_study
    def _design(self, study: Study) -> _Design:
        items = self.items(study)
        rows = take(items.rows, study.limit)
        is_first, classes = classes_of(study, rows)
        rows = rows.with_columns(sign=pl.when(is_first).then(-1).otherwise(1))
        training, scored = training_items(rows), scored_items(study, rows)
        for name in ("dev", "test"):
            _split(scored, name)
        given = directions_of_run(study, self.from_) if self.from_ else None
        layers = study.chosen_layers or range(study.model.info.depth + 1)
        along = {at: given.at(at) for at in study.chosen_layers or given.by_layer} if given else {}
        ordinary = OrdinaryText.of(study, self.ordinary_text)
        return _Design(items, classes, training, scored, list(along or layers), along, ordinary)


def _split(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    if (own := rows.filter(split=name)).is_empty():
        raise UserError(f"No {name} item can be scored. Use more rows, or a larger --limit.")
    return own


def _directions(study: Study, design: _Design, vectors: Vectors) -> dict[int, Array]:
    """For each layer that has one, the way from the first class's mean to the second's."""
    read = vectors.rows.filter(pl.len().over("text_id") == len(SIDES))["text_id"]
    training = design.training.filter(pl.col("example_id").is_in(read.implode()))
    found = {}
    for layer in design.layers:
        way = _differences(vectors, layer, training).mean(axis=0)
        if (along := design.along.get(layer)) is not None:
            way = along * (way @ along) / (along @ along)  # as far as the classes lie apart on it
        if np.linalg.norm(way) > _ROUNDING * np.linalg.norm(vectors.matrix(layer), axis=1).mean():
            found[layer] = way
    if not found:
        raise UserError("The two classes have the same mean vector. Choose another --layer.")
    if same := [layer for layer in design.layers if layer not in found]:
        message = f"Layer {ranges(same)} is skipped: the classes have the same mean there."
        study.tell(message, detail=True)
    return found


def _differences(vectors: Vectors, layer: int, rows: pl.DataFrame) -> Array:
    """(items, dim): each item's vector of the second class, less that of the first."""
    ids, x = vectors.rows["example_id"], vectors.matrix(layer).astype(np.float64)
    text, contrast = (
        x[rows[name].replace_strict(ids, range(len(ids)))] for name in ("example_id", "source_id")
    )
    return np.asarray(rows["sign"].to_numpy()[:, None] * (text - contrast))
