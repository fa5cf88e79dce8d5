"""What a build would do. This takes the model's tokenizer, and runs nothing."""

from collections.abc import Sequence

from features.building.filling import groups
from features.building.passes import prepare
from features.building.planning import Block
from features.building.provide import by_model
from features.building.wanted import Wanted
from features.vectors.models import extractor_of


def count_tokens(blocks: Sequence[Block], device: str) -> int:
    """Those that the model would really run."""
    count = 0.0
    for model, own in by_model(blocks):
        extractor = extractor_of(model, device)
        for group in groups(own, extractor):
            parts = [part for block in group for part in block.parts]
            count += extractor.work(prepare(parts, extractor).job)
    return round(count)


def show_input(wanted: Sequence[Wanted], device: str) -> str:
    """The first input as the model will see it, and what is read there."""
    from features.extraction.preview import preview

    first = wanted[0]
    if not first.items:
        return "There is nothing to read."
    shown, extractor = next(iter(first.items.values())).input, extractor_of(first.model, device)
    parts = [
        each.only([key for key, item in each.items.items() if item.input == shown])
        for each in dict.fromkeys(wanted)
        if (each.model, each.recipe.feed) == (first.model, first.recipe.feed)
        and not each.recipe.edited
    ]
    tokens = preview(prepare(parts, extractor).job, extractor.tokenizer.backend)
    begin = first.recipe.feed.begin_token(first.model.info)
    return f"{tokens}\n\nThe beginning token is {begin}." if begin else tokens
