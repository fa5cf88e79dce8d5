"""What is inside a shard: plain Parquet, laid out so that its vectors can be read in place.

The vectors are the last column, uncompressed and in one page, so their bytes end where the
footer starts. Any Parquet reader opens the file; ours needs no decoding.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from features.errors import UserError
from features.extraction.requests import Remarks
from features.store.files import atomically
from features.store.sets import Storage
from features.store.shards import Shard, checksum, damage

Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Rows:
    columns: dict[str, Integers]  # `item`, ascending, and what tells an item's rows apart
    left_out: dict[int, str]  # item: why it has no rows
    remarks: Remarks = field(default_factory=dict)


def write_shard(
    folder: Path,
    block: int,
    rows: Rows,
    vectors: NDArray[np.float32],
    widths: Integers | None,
    storage: Storage,
    twin: memoryview | None = None,
) -> memoryview:
    """`vectors` is (rows, dim), or with `widths`, rows of those widths end to end.

    Returns the file's content. Given back as the `twin` of another layer with the same rows, it
    gets that layer's numbers in place, which is far quicker than encoding them.
    """
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(vectors, dtype=storage)
    if not np.isfinite(values).all():
        advice = "Use --storage float32." if storage == "float16" else "Check the model's weights."
        raise UserError(f"Some activations are NaN or overflow {storage}; none were kept. {advice}")
    if (content := twin) is None:
        content = _encoded(rows, values, widths, storage)
    else:
        stored_values(content, values.size, storage)[:] = values.reshape(-1)

    items = np.unique(rows.columns["item"]).size + len(rows.left_out)
    shard = Shard(folder, block, items, len(rows.columns["item"]), checksum(content))
    with atomically(shard.path, draft_name=f"{block:06}") as draft:
        draft.write_bytes(content)
    return content


def _encoded(
    rows: Rows, vectors: NDArray[Any], widths: Integers | None, storage: Storage
) -> memoryview:
    values = vectors.reshape(-1)
    element = pa.field("element", pa.from_numpy_dtype(values.dtype), nullable=False)
    if widths is None:
        column = pa.FixedSizeListArray.from_arrays(values, type=pa.list_(element, vectors.shape[1]))
    else:
        offsets = np.concatenate([[0], np.cumsum(widths)]).astype(np.int32)
        column = pa.ListArray.from_arrays(offsets, values, type=pa.list_(element))
    metadata = {"left_out": json.dumps(rows.left_out), "remarks": json.dumps(rows.remarks)}
    table = pa.table({**rows.columns, "vector": column}, metadata=metadata)
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="none",
        use_dictionary=False,
        write_statistics=False,  # nothing but the vectors' own bytes may depend on them
        write_page_checksum=False,
        row_group_size=2**26,
        data_page_size=2**31 - 1,
        max_rows_per_page=2**26,
    )
    content = memoryview(sink.getvalue()).cast("B")
    if not np.array_equal(stored_values(content, values.size, storage), values):
        raise RuntimeError(f"pyarrow {pa.__version__} did not write the vectors in one piece.")
    return content


def stored_values(content: bytes | memoryview, count: int, storage: Storage) -> NDArray[Any]:
    """The `count` numbers of a shard's vectors, end to end, without a copy."""
    kind = np.dtype(storage).newbyteorder("<")
    end = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    return np.frombuffer(content, kind, count, offset=end - count * kind.itemsize)


def stored_rows(content: bytes) -> Rows:
    return _rows(pq.ParquetFile(pa.BufferReader(content)))


def listed_items(shard: Shard) -> list[int]:
    """Without reading the vectors, and so unchecked. A shard that cannot be opened has none."""
    try:
        with shard.path.open("rb") as file:
            rows = _rows(pq.ParquetFile(file))
        return [*rows.columns["item"].tolist(), *rows.left_out]
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return []


def _rows(file: pq.ParquetFile) -> Rows:
    names = [name for name in file.schema_arrow.names if name != "vector"]
    table = file.read(names, use_threads=False)
    left_out = json.loads(file.schema_arrow.metadata[b"left_out"])
    # Arrow's own `to_numpy` imports pandas.
    columns: dict[str, Any] = {name: np.from_dlpack(table[name].combine_chunks()) for name in names}
    return Rows(columns, {int(item): reason for item, reason in left_out.items()})


def stored_remarks(shard: Shard) -> Remarks:
    """From the footer alone, which is far quicker than reading the shard."""
    try:
        with shard.path.open("rb") as file:
            remarks = json.loads(pq.read_schema(file).metadata.get(b"remarks", "{}"))
    except (OSError, ValueError) as error:
        raise damage([shard]) from error
    return {
        kind: {int(item): token for item, token in each.items()} for kind, each in remarks.items()
    }
