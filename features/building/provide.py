"""Building what some needs lack: say what it takes, check the disk, and share out the work."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from features.building.copying import copy_into
from features.building.filling import fill, groups, prepare
from features.building.planning import BlockPass, place, plan, to_run
from features.errors import UserError
from features.messages import counted, progress, readable_size, tell
from features.store.layout import Store
from features.vectors.models import Model, extractor_of, keeping_loaded
from features.vectors.needs import Need
from features.vectors.placement import Placement
from features.vectors.reading import Vectors, open_vectors


@dataclass(frozen=True)
class Cost:
    """Of the work that is still to do."""

    sets: int
    words: int
    tokens: float  # a guess, made without the tokenizer
    size: float  # bytes
    copied: int  # items that other sets hold


def cost_of(tasks: Sequence[BlockPass]) -> Cost:
    gaps, passes = [gap for task in tasks for gap in task.gaps], to_run(tasks)
    return Cost(
        sets=len({gap.placement.feature_set.id for gap in gaps}),
        words=sum(task.words for task in passes),
        tokens=sum(task.tokens * task.passes for task in passes),
        size=sum(gap.size for gap in gaps),
        copied=sum(gap.copied.size for gap in gaps),
    )


def missing(store: Store, needs: Sequence[Need], every_layer: bool = False) -> list[BlockPass]:
    """The passes that the needs still take. Nothing is written."""
    return plan(needs, place(store, needs), every_layer)


def count_tokens(tasks: Sequence[BlockPass], device: str) -> int:
    """Those that the model would really run, which takes its tokenizer."""
    count = 0.0
    for model, passes in _by_model(to_run(tasks)):
        extractor = extractor_of(model, device)
        for group in groups(passes, extractor):
            job = prepare([gap for task in group for gap in task.gaps], extractor).job
            count += extractor.work(job)
    return round(count)


def provide(
    store: Store, needs: Sequence[Need], device: str, every_layer: bool = False
) -> list[Vectors]:
    """The vectors for each need, after building those that are missing."""
    placements = place(store, needs)
    build(store, placements, plan(needs, placements, every_layer), device)
    return [open_vectors(*pair) for pair in zip(needs, placements, strict=True)]


@keeping_loaded()
def build(
    store: Store,
    placements: Sequence[Placement],
    tasks: Sequence[BlockPass],
    device: str,
    ray: str | None = None,
) -> None:
    """Run the tasks here or, given an address, on a Ray cluster."""
    if tasks:
        _check_disk(store, cost_of(tasks).size)
    for placement in placements:
        placement.register()
    for model, passes in _by_model(to_run(_after_copying(tasks))):
        cost = cost_of(passes)
        manifests = (gap.placement.feature_set.manifest for task in passes for gap in task.gaps)
        kinds = ", ".join(dict.fromkeys(f"{each.site}/{each.unit}" for each in manifests))
        # Loaded before the bar starts, so that its rate is true.
        where = "Ray's workers" if ray else _devices_of(model, device)
        tell(
            f"Building {kinds} features of {model.label} on {where} in {model.spec.precision}: "
            f"{counted(cost.words, 'word')} to run, about {readable_size(cost.size)} to store.",
            level="status",
        )
        if any(task.masks_each_token for task in passes):
            tell(
                "A masked model reads a text once for each of its tokens: that is about "
                f"{round(cost.tokens, -2) or cost.tokens:,.0f} tokens to run, "
                f"{cost.tokens / cost.words:.0f} for each word. --limit makes it fewer.",
                level="status",
            )
        if edits := {change for task in passes for change in task.edits}:
            tell(
                f"This makes {counted(len(edits), 'edit')} to the model's vectors. Each runs the "
                "layers above it again: in all, the work of up to "
                f"{round(cost.tokens, -2) or cost.tokens:,.0f} tokens. --limit and --layer make it "
                "less.",
                level="status",
            )
        with progress("Running the model", cost.words, "words") as advance:
            if ray is None:
                fill(passes, device, advance)
            else:
                from features.building.cluster import fill_on_ray

                fill_on_ray(passes, device, ray, advance)


def _after_copying(tasks: Sequence[BlockPass]) -> Sequence[BlockPass]:
    if not (copied := sum(gap.copied.size for task in tasks for gap in task.gaps)):
        return tasks
    tell(
        f"Copying {counted(copied, 'item')} from feature sets that have the same inputs.",
        level="status",
    )
    remaining = []
    with progress("Copying", len(tasks), "blocks") as advance:
        for task in tasks:
            remaining.append(BlockPass(list(map(copy_into, task.gaps))))
            advance(1)
    return remaining


def _devices_of(model: Model, device: str) -> str:
    from features.extraction.devices import unused_gpu

    if device == "auto" and (warning := unused_gpu()):
        tell(warning, level="status")
    return " and ".join(extractor_of(model, device).devices)


def show_input(needs: Sequence[Need], placements: Sequence[Placement], device: str) -> str:
    """The first need's first input as the model will see it, and what the needs read there."""
    from features.extraction.preview import preview

    placements = [placement.unedited for placement in placements]
    first = placements[0]
    row = first.locate(needs[0].rows).drop_nulls("item").head(1)
    items = first.places.items_at(row["item"].to_numpy())
    inputs, indices = first.inputs(items, first.feed)
    same_input = pl.col("input").is_in(list(indices))
    requests = [
        placement.request(placement.places.items.filter(same_input).collect(), indices, ())
        for placement in dict.fromkeys(placements)
        if placement.pass_key == first.pass_key
    ]
    extractor = extractor_of(first.need.model, device)
    return preview(extractor.prepare(inputs, requests, first.feed), extractor.tokenizer.backend)


def part_of(tasks: Sequence[BlockPass], shard: str) -> list[BlockPass]:
    """The part of the work that `--shard I/N` names. It goes by block, whatever is built."""
    match = re.fullmatch(r"(\d+)/(\d+)", shard.strip())
    if not match or not 0 <= int(match[1]) <= int(match[2]) or int(match[2]) == 0:
        raise UserError(f"--shard takes I/N with I from 1 to N, such as 3/8; got {shard!r}.")
    # 0 is another name for N, so that an array may count from 0 as well.
    return [task for task in tasks if (task.block + 1 - int(match[1])) % int(match[2]) == 0]


def _by_model(tasks: Sequence[BlockPass]) -> Iterator[tuple[Model, list[BlockPass]]]:
    for _, group in groupby(tasks, lambda task: task.placement.pass_key[0]):
        passes = list(group)
        yield passes[0].placement.need.model, passes


def _check_disk(store: Store, size: float) -> None:
    free = shutil.disk_usage(store.root).free
    if size > free:
        raise UserError(
            f"These features need about {readable_size(size)}, and the disk of {store.root} has "
            f"{readable_size(free)} free. Ask for less with --layer or --limit, halve it with "
            "--storage float16, or free some space with `probe features rm`."
        )
