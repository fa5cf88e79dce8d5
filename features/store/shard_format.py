"""What is inside a shard: plain Parquet, laid out so that its vectors can be read in place.

The vectors are the last column, uncompressed and in one page, so their bytes end where the
footer starts. Any Parquet reader opens the file; ours needs no decoding.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from features.errors import UserError
from features.extraction.requests import Remarks
from features.store.recipe import Storage
from features.store.shards import REPAIR, Shard, deleted_meanwhile, describe_damage

Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Rows:
    columns: dict[str, Integers]  # `item`, ascending, and what tells an item's rows apart
    widths: Integers | None = None  # where the rows differ in width, and lie end to end
    remarks: Remarks = field(default_factory=dict)  # by `item`


def encode_shard(
    rows: Rows, vectors: NDArray[np.float32], storage: Storage, twin: memoryview | None = None
) -> memoryview:
    """A file's content.

    That of another layer with the same rows can be given as `twin`. It gets these vectors in
    place, which is far quicker than encoding them.
    """
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(vectors, dtype=storage)
    if not np.isfinite(values).all():
        advice = "Use --storage float32." if storage == "float16" else "Check the model's weights."
        raise UserError(f"Some activations are NaN or overflow {storage}; none were kept. {advice}")
    if twin is None:
        return _encoded(rows, values, storage)
    stored_values(twin, values.size, storage)[:] = values.reshape(-1)
    return twin


def _encoded(rows: Rows, vectors: NDArray[Any], storage: Storage) -> memoryview:
    values = vectors.reshape(-1)
    numbers = _in_arrow(values)
    element = pa.field("element", numbers.type, nullable=False)
    if rows.widths is None:
        kind = pa.list_(element, vectors.shape[1])
        column = pa.FixedSizeListArray.from_arrays(numbers, type=kind)
    else:
        offsets = np.concatenate([[0], np.cumsum(rows.widths)]).astype(np.int32)
        column = pa.ListArray.from_arrays(_in_arrow(offsets), numbers, type=pa.list_(element))
    metadata = {"remarks": json.dumps(rows.remarks)}
    columns = {name: _in_arrow(each) for name, each in rows.columns.items()}
    table = pa.table({**columns, "vector": column}, metadata=metadata)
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
    pa.default_memory_pool().release_unused()  # or Arrow keeps six times the shard to the end
    if not np.array_equal(stored_values(content, values.size, storage), values):
        raise RuntimeError(f"pyarrow {pa.__version__} did not write the vectors in one piece.")
    return content


def _in_arrow(values: NDArray[Any]) -> Any:
    """Arrow's own `array` imports pandas."""
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def stored_values(content: bytes | memoryview, count: int, storage: Storage) -> NDArray[Any]:
    """The `count` numbers of a shard's vectors, end to end, without a copy."""
    kind = np.dtype(storage).newbyteorder("<")
    end = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    return np.frombuffer(content, kind, count, offset=end - count * kind.itemsize)


def stored_columns(content: bytes) -> dict[str, Any]:
    """All but the vectors."""
    file = pq.ParquetFile(pa.BufferReader(content))
    names = [name for name in file.schema_arrow.names if name != "vector"]
    table = file.read(names, use_threads=False)
    # Arrow's own `to_numpy` imports pandas.
    return {name: np.from_dlpack(table[name].combine_chunks()) for name in names}


def stored_remarks(shard: Shard) -> Remarks:
    """From the footer alone, which is far quicker than reading the shard."""
    try:
        with open(shard.path, "rb") as file:  # noqa: PTH123
            remarks = json.loads(pq.read_schema(file).metadata.get(b"remarks", "{}"))
    except FileNotFoundError as error:
        raise deleted_meanwhile() from error
    except (OSError, ValueError) as error:
        raise UserError(f"{describe_damage(shard)} {REPAIR}") from error
    return {
        kind: {int(item): token for item, token in each.items()} for kind, each in remarks.items()
    }
