"""Pieces of SQL, written from Python's values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

_NOTHING = "select null as corpus where false"


def literal(value: Any) -> str:
    if value is None or isinstance(value, int | float):
        return "null" if value is None else repr(value)
    return "'" + str(value).replace("'", "''") + "'"


def parquet(paths: Iterable[Path | str], *options: str) -> str:
    """Exactly these files, whatever `[`, `*` or `layer=9` their path holds."""
    escaped = (str(p).replace("[", "[[]").replace("*", "[*]").replace("?", "[?]") for p in paths)
    # DuckDB is slow to parse a list of 10,000 strings. No escaped path holds two stars in a row.
    files = f"string_split({literal('**'.join(escaped))}, '**')"
    return f"read_parquet({files}, {', '.join(['hive_partitioning = false', *options])})"


def constants(**columns: Any) -> str:
    return ", ".join(f'{literal(value)} as "{name}"' for name, value in columns.items())


def union(selects: Iterable[str]) -> str:
    """In a balanced tree, since a long chain exceeds DuckDB's depth limit."""
    parts = list(selects) or [_NOTHING]
    while len(parts) > 1:
        pairs = (parts[start : start + 2] for start in range(0, len(parts), 2))
        parts = ["\nunion all by name\n".join(f"({part})" for part in pair) for pair in pairs]
    return parts[0]
