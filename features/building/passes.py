"""From items to a job for the model, and from its results to a stored block."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from features.building.wanted import Wanted
from features.extraction.changes import Change
from features.extraction.inputs import Item
from features.extraction.requests import Extracted, Layer, Reading, Remarks
from features.store.files import digest
from features.store.shard_format import Rows, encode_shard
from features.store.shards import save_shard

if TYPE_CHECKING:
    from features.extraction.extractor import Extractor, Job


@dataclass(frozen=True)
class Work:
    """Tokenised, and ready for the model."""

    job: "Job"
    parts: list[tuple[Wanted, list[list[Item]]]]  # each with the items of each of its requests

    def store(self, results: list[Extracted]) -> None:
        """The results are used up on the way, so that their memory is given back."""
        for wanted, batches in self.parts:
            items = [item for batch in batches for item in batch]
            own = [(len(batch), results.pop(0)) for batch in batches]
            store_block(wanted, items, _joined(own))


def prepare(parts: Sequence[Wanted], extractor: "Extractor") -> Work:
    """For parts of one model and feed. Those of one set and layers become one block."""
    parts = _merged(parts)
    every = (item for part in parts for item in part.items.values())
    inputs = {each.key: each for item in every for each in (item.input, item.source) if each}
    index = {key: number for number, key in enumerate(inputs)}

    def reading(item: Item) -> Reading:
        source = index[item.source.key] if item.source else None
        where = index[item.input.key], item.word, item.end_word
        return Reading(*where, item.forms, item.edited, source, item.sample)

    requests, batches = [], []
    for part in parts:
        by_change: dict[Change | None, list[Item]] = defaultdict(list)
        for item in part.items.values():
            by_change[item.change].append(item)
        batches.append((part, list(by_change.values())))
        for change, items in by_change.items():
            requests.append(part.recipe.request(part.layers, list(map(reading, items)), change))
    return Work(extractor.prepare(list(inputs.values()), requests, parts[0].recipe.feed), batches)


def store_block(wanted: Wanted, items: Sequence[Item], result: Extracted) -> None:
    """`result` has a reading for each of `items`. Until its keys are written, no one sees it."""
    pool, keys = wanted.feature_set.pool, [item.key for item in items]
    block, counts = digest(keys), np.bincount(result.readings, minlength=len(items))
    table = pl.DataFrame({"key": keys, "start": counts.cumsum() - counts, "rows": counts})
    reasons = [result.skipped.get(number) for number in range(len(items))]
    table = table.with_columns(
        block=pl.lit(block), item=pl.row_index(), left_out=pl.Series(reasons, dtype=pl.String)
    )
    columns = {"item": result.readings, **result.columns}
    twins: dict[str, memoryview] = {}  # most layers have the same rows
    with pool.lock(block):
        for layer in list(result.vectors):
            remarks = {kind: each for kind, each in result.remarks.get(layer, {}).items() if each}
            rows, alike = Rows(columns, result.widths, remarks), digest(remarks)
            vectors, storage = result.vectors.pop(layer), wanted.recipe.storage
            twins[alike] = encode_shard(rows, vectors, storage, twins.get(alike))
            save_shard(pool.layer_folder(layer), block, len(result.readings), twins[alike])
        pool.save_keys(block, table, items)
    wanted.feature_set.link(wanted.rows.join(table, on="key", maintain_order="left"))


def _merged(parts: Sequence[Wanted]) -> list[Wanted]:
    alike = defaultdict(list)
    for part in parts:
        alike[part.feature_set, part.layers].append(part)
    return [
        Wanted(
            feature_set,
            own[0].model,
            layers,
            {key: item for part in own for key, item in part.items.items()},
            pl.concat(part.rows for part in own),
        )
        for (feature_set, layers), own in alike.items()
    ]


def _joined(results: list[tuple[int, Extracted]]) -> Extracted:
    """As if their requests, each with so many readings, had been one."""
    sizes, every = [size for size, _ in results], [result for _, result in results]
    if len(every) == 1:
        return every[0]
    starts, first = np.cumsum([0, *sizes[:-1]]).tolist(), every[0]
    skipped: dict[int, str] = {}
    remarks: dict[Layer, Remarks] = defaultdict(lambda: defaultdict(dict))
    for start, result in zip(starts, every, strict=True):
        skipped |= {start + at: reason for at, reason in result.skipped.items()}
        for layer, kinds in result.remarks.items():
            for kind, tokens in kinds.items():
                remarks[layer][kind] |= {start + at: token for at, token in tokens.items()}

    def end_to_end(arrays: Any) -> Any:
        return np.concatenate(list(arrays))

    return Extracted(
        end_to_end(each.readings + start for start, each in zip(starts, every, strict=True)),
        {layer: end_to_end(each.vectors[layer] for each in every) for layer in first.vectors},
        {name: end_to_end(each.columns[name] for each in every) for name in first.columns},
        None if first.widths is None else end_to_end(each.widths for each in every),
        skipped,
        remarks,
    )
