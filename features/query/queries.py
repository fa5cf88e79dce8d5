"""Running a user's query, read-only."""

import re
from pathlib import Path

import duckdb
import polars as pl

from features.errors import UserError
from features.query.catalogue import SQL, connect, view_statements
from features.store.layout import Store

_READING = {"select", "with", "from", "values", "table", "describe", "show", "summarize"}
_RESHAPING = {"pivot", "unpivot", "explain"}
# A verb where a statement can begin, also nested as in `WITH x AS (COPY …) SELECT 1`.
_WRITING = {"copy", "export", "insert", "update", "delete", "merge", "create", "drop", "alter"}


def run_query(store: Store, query: str, parameters: dict[str, str] | None = None) -> pl.DataFrame:
    """`parameters` are read in the query with `getvariable('name')`."""
    _refuse_writing(query)
    try:
        with connect(store, query) as connection:
            for name, value in (parameters or {}).items():
                connection.execute(f'set variable "{name}" = ?', [value])
            # Run to the end first, so that no error can pass for the end of the rows. Unlike
            # .pl(), this imports neither pyarrow nor NumPy, which would slow a small query down.
            return pl.DataFrame(_fit_for_polars(connection.sql(query)).materialize())
    except duckdb.Error as error:
        views = ", ".join(sorted(path.stem for path in SQL.glob("views/*.sql")))
        hint = f"\nThe views: {views}." if isinstance(error, duckdb.CatalogException) else ""
        raise UserError(f"{str(error).strip()}{hint}") from error


def _fit_for_polars(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """What Polars cannot hold, such as the interval between two runs, becomes text."""
    if len(set(rows.columns)) < len(rows.columns):
        rows = rows.project("*")  # numbers the repeated names
    odd = [bool(re.search(r"\b(INTERVAL|UNION|BIT)\b", str(kind))) for kind in rows.types]
    if not any(odd):
        return rows
    names = (name.replace('"', '""') for name in rows.columns)
    columns = (
        f'#{number}{"::varchar" if as_text else ""} as "{name}"'
        for number, (name, as_text) in enumerate(zip(names, odd, strict=True), 1)
    )
    return rows.project(", ".join(columns))


def choose_query(query: str | None, file: str | None) -> str:
    """The text given, or that of a ready-made query or a file."""
    ready = ready_made_queries()
    if (query is None) == (file is None):
        raise UserError(f"Give either a query or --file. Ready-made queries: {', '.join(ready)}.")
    if file is None:
        return query or ""
    path = Path(file) if Path(file).is_file() else ready.get(file.removesuffix(".sql"))
    if path is None:
        raise UserError(f"There is no query file {file}. Ready-made queries: {', '.join(ready)}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it as UTF-8.") from error


def ready_made_queries() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SQL.glob("queries/*.sql"))}


def parse_parameters(settings: list[str], query: str) -> dict[str, str]:
    known = sorted(set(re.findall(r"getvariable\('(\w+)'\)", query)))
    parameters = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals or name not in known:
            names = ", ".join(known) or "none"
            raise UserError(
                f"--set takes NAME=VALUE; got {setting!r}. This query's names: {names}."
            )
        parameters[name] = value
    return parameters


def export_script(store: Store) -> str:
    heading = "-- The views of a layerprobe workspace. Export again after a build or a run."
    return "\n\n".join([heading, *view_statements(store)]) + "\n"


def _refuse_writing(query: str) -> None:
    """Guards against accidents; it is no sandbox."""
    encoded = query.encode()
    starts = (start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment)
    heads = (re.match(rb"\w+|.", encoded[start : start + 20], re.S) for start in starts)
    tokens = [head[0].decode(errors="replace").lower() for head in heads if head]
    while tokens and tokens[-1] == ";":
        tokens.pop()
    if not tokens:
        raise UserError('The query is empty. Try: probe sql "select * from feature_sets"')
    first = next((token for token in tokens if token != "("), "(")
    nested = [
        token
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token in _WRITING
        and before in ("(", ")", "explain", "analyze")
        and after not in ",)"
        and after != "from"
    ]
    if ";" in tokens:
        raise UserError("probe sql is read-only and runs one query at a time. Remove the others.")
    if first not in _READING | _RESHAPING or nested:
        raise UserError(
            f"probe sql is read-only, and {(nested or [first])[0].upper()} does not start a query. "
            "Use SELECT; to save its result, add --output FILE."
        )
