"""A corpus's words, held as the Parquet file that they will be stored as.

As a frame they would take over ten times the room, and more than all the other tables together.
"""

import io
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import polars as pl

# Small, so that some sentences' rows can be read without most others.
ROW_GROUP = 16_384
_PART = 8 * ROW_GROUP


@dataclass(frozen=True)
class Packed:
    parquet: bytes
    height: int
    empty: frozenset[str]  # the columns that hold nothing, which are most in most corpora

    def scan(self) -> pl.LazyFrame:
        rows = pl.scan_parquet(self.parquet)
        kinds = rows.collect_schema()
        return rows.with_columns(pl.lit(None, kinds[name]).alias(name) for name in self.empty)

    def changed(self, *changes: Callable[[pl.DataFrame], pl.DataFrame]) -> "Packed":
        """What the first change makes of the rows, then below it what the next does."""
        packer = Packer(self.scan().collect_schema())
        for change in changes:
            for part in in_parts(self.scan()):
                packer.add(change(part))
        return packer.finish()


def in_parts(rows: pl.LazyFrame, size: int = _PART) -> Iterator[pl.DataFrame]:
    """At least one. Polars' own streaming reads far ahead."""
    for start in count(0, size):
        yield (part := rows.slice(start, size).collect())
        if part.height < size:
            return


class Packer:
    def __init__(self, schema: pl.Schema) -> None:
        from pyarrow.parquet import ParquetWriter

        self._file, self._height = io.BytesIO(), 0
        self._schema, self._empty = schema.to_frame().to_arrow().schema, frozenset(schema)
        numbers = [name for name, kind in schema.items() if kind.is_integer()]
        self._writer = ParquetWriter(
            self._file,
            self._schema,
            compression="zstd",
            use_dictionary=[name for name in schema if name not in numbers],
            column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
            write_statistics=["sentence_id"],
        )
        # One part is compressed while the next is read.
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] = self._thread.submit(lambda: None)

    def add(self, rows: pl.DataFrame) -> None:
        import pyarrow as pa

        if rows.is_empty():
            return
        arrays = [
            column.to_arrow() if column.count() else pa.nulls(rows.height, kind)
            for column, kind in zip(rows, self._schema.types, strict=True)
        ]
        table = pa.Table.from_arrays(arrays, schema=self._schema)
        self._writing.result()
        self._writing = self._thread.submit(self._writer.write_table, table, ROW_GROUP)
        self._height += rows.height
        self._empty -= {column.name for column in rows if column.count()}

    def finish(self) -> Packed:
        self._writing.result()
        self._thread.shutdown()
        self._writer.close()
        return Packed(self._file.getvalue(), self._height, self._empty)
