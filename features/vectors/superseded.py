"""Feature sets of layerprobe 0.1, which tokenised each word alone, after a space.

One whose tokens are those of today's feed is taken over, under its old id. The others stay in
SQL, marked as superseded, and no probe is given them.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import ModelUnavailable, UserError
from features.extraction.feed import Feed
from features.messages import tell
from features.store.sets import WORD_PIECE_FAMILY, FeatureSet
from features.vectors.placement import Placement

if TYPE_CHECKING:
    from features.extraction.jobs import Job


def take_over_earlier_set(placement: Placement) -> FeatureSet | None:
    """The set of 0.1 for the same words and positions, if there is one and it is still right."""
    earlier, manifest, model = placement.earlier_set(), placement.manifest, placement.need.model
    if earlier is None:
        return None
    taken = FeatureSet(earlier.folder, replace(manifest, model=earlier.manifest.model))
    if not earlier.manifest.is_word_by_word:  # taken over before, by this feed or another
        return taken if earlier == taken else None
    usual = model.info.architecture in WORD_PIECE_FAMILY
    # An untrained model in half precision also had its rotary frequencies rounded.
    rounded = manifest.untrained_seed is not None and manifest.precision != "float32" and not usual
    try:
        if rounded or not _same_tokens(placement, earlier):
            tell(
                f"The feature set {earlier.id} was built by layerprobe 0.1, which gave "
                f"{model.name} other tokens than these. Its vectors are not used; it stays in "
                f"SQL until you run `probe features rm {earlier.id}`.",
                level="status",
            )
            return None
    except ModelUnavailable:
        if not usual:
            raise
        tell(
            f"The feature set {earlier.id} was built by layerprobe 0.1, word by word, and without "
            f"{model.name}'s tokenizer it cannot be checked against the text. It is used as it is."
        )
        return earlier
    with suppress(UserError), placement.store.lock(f"{earlier.id}/set"):  # read-only: check again
        taken.save()
    return taken


def _same_tokens(placement: Placement, earlier: FeatureSet) -> bool:
    """In every block that the set has begun, which takes the tokenizer but not the model."""
    from features.extraction.alignment import Aligner
    from features.extraction.jobs import plan_job
    from features.extraction.loading import load_tokenizer
    from features.extraction.tokenizing import Tokenizer
    from features.extraction.word_by_word import WordByWord

    info, backend = placement.need.model.info, load_tokenizer(placement.need.model.spec)
    now = Aligner(Tokenizer(backend), info, placement.feed)
    then = Aligner(WordByWord(backend), info, Feed("words"))

    def read_by(aligner: Aligner, block: int) -> list[Any]:
        items = placement.places.items_at(np.array(placement.blocks[block]))
        inputs, numbers = placement.inputs(items, aligner.feed)
        request = placement.request(items, numbers, placement.need.layers[:1])
        return _what_is_read(plan_job(inputs, [request], aligner))

    blocks = {shard.block for layer in earlier.layers() for shard in earlier.shards(layer)}
    return all(read_by(now, block) == read_by(then, block) for block in sorted(blocks))


def _what_is_read(job: "Job") -> list[Any]:
    (plan,) = job.plans
    places = [
        (place.reading, place.text.tokens, list(map(list, place.positions)), place.form_ids)
        for place in plan.places
    ]
    return [places, {name: column.tolist() for name, column in plan.columns.items()}]
