"""How a vector is found: name its item, build the items that are missing, and read them all."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from features.building.cluster import Cluster
from features.building.costs import announce, check_disk, cost_of
from features.building.filling import fill
from features.building.planning import Block, plan
from features.building.wanted import wanted_by
from features.messages import progress, tell
from features.store.layout import Store
from features.store.sets import LINKS
from features.vectors.models import Model, extractor_of, keeping_loaded
from features.vectors.needs import Need
from features.vectors.reading import Vectors, open_vectors
from features.vectors.tokens import store_vocabulary


def provide(
    store: Store, needs: Sequence[Need], device: str, every_layer: bool = False
) -> list[Vectors]:
    """The vectors for each need: every item, or an error."""
    wanted = wanted_by(store, needs)
    build(store, plan(wanted, every_layer), device)
    found = {each: each.link_all() for each in dict.fromkeys(wanted)}
    return [
        open_vectors(need, each.feature_set.id, found[each])
        for need, each in zip(needs, wanted, strict=True)
    ]


def missing(store: Store, needs: Sequence[Need], every_layer: bool = False) -> list[Block]:
    """What the needs still take. Nothing is written."""
    return plan(wanted_by(store, needs), every_layer)


@keeping_loaded()
def build(store: Store, blocks: Sequence[Block], device: str, ray: Cluster | None = None) -> None:
    """Run the blocks here, or on a Ray cluster."""
    if blocks:
        check_disk(store, cost_of(blocks).size)
    for model, own in by_model(blocks):
        # Loaded before the bar starts, so that its rate is true.
        announce(own, "Ray's workers" if ray else _devices_of(model, device))
        for feature_set in {part.feature_set for block in own for part in block.parts}:
            feature_set.link(LINKS.to_frame())  # so that `features rm` finds what a kill leaves
            if feature_set.recipe.kind.of_tokens:
                store_vocabulary(store, model)
        with progress("Running the model", cost_of(own).words, "words") as advance:
            if ray is None:
                fill(own, device, advance)
            else:
                ray.fill(own, advance)


def by_model(blocks: Sequence[Block]) -> Iterator[tuple[Model, list[Block]]]:
    for _, group in groupby(blocks, lambda block: block.model.identity):
        own = list(group)
        yield own[0].model, own


def _devices_of(model: Model, device: str) -> str:
    from features.extraction.devices import unused_gpu

    if device == "auto" and (warning := unused_gpu()):
        tell(warning, level="status")
    return " and ".join(extractor_of(model, device).devices)
