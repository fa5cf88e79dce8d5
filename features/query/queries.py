"""Running a user's query, read-only."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl

from features.errors import UserError
from features.query.catalogue import SQL, connect, view_names, view_statements
from features.store.layout import Store

BATCH_ROWS = 2048
_READING = {"select", "with", "from", "values", "table", "describe", "show", "summarize"}
_RESHAPING = {"pivot", "unpivot", "explain"}
# A verb where a statement can begin, also nested as in `WITH x AS (COPY …) SELECT 1`.
_WRITING = {"copy", "export", "insert", "update", "delete", "merge", "create", "drop", "alter"}


@dataclass
class Answer:
    """A query's rows, for as long as `answering` lasts."""

    relation: duckdb.DuckDBPyRelation
    rows_read: int = 0

    def batches(self) -> Generator[pl.DataFrame, None, None]:
        """At least one, so that the columns are known."""
        with self.relation.to_arrow_reader(BATCH_ROWS) as reader:
            try:
                for batch in reader:
                    self.rows_read += batch.num_rows
                    yield pl.DataFrame(batch)
            except OSError as error:  # how Arrow passes on an error in mid-stream
                raise UserError(str(error)) from error
            if not self.rows_read:
                yield pl.DataFrame(self.relation.limit(0).materialize())

    def count(self) -> int:
        """By a query of its own, which reads no vector. Close `batches` first."""
        return len(self.relation)


@contextmanager
def answering(store: Store, query: str, parameters: Mapping[str, str]) -> Iterator[Answer]:
    """`parameters` are read in the query with `getvariable('name')`."""
    _refuse_writing(query)
    try:
        with connect(store, query) as connection:
            for name, value in parameters.items():
                connection.execute(f'set variable "{name}" = ?', [value])
            yield Answer(_fit_for_polars(connection.sql(query)))
    except duckdb.Error as error:
        views = ", ".join(view_names(store))
        hint = f"\nThe views: {views}." if isinstance(error, duckdb.CatalogException) else ""
        raise UserError(f"{str(error).strip()}{hint}") from error


def run_query(store: Store, query: str) -> pl.DataFrame:
    with answering(store, query, {}) as answer:
        # Run to the end first, so that no error can pass for the end of the rows.
        return pl.DataFrame(answer.relation.materialize())


def what_is_missing(store: Store, query: str, parameters: Mapping[str, str]) -> str:
    """Why a query has no rows: a value without which it has some, or else its line `Needs:`."""

    def has_rows(names: Iterable[str]) -> bool:
        try:
            with answering(store, query, {name: parameters[name] for name in names}) as answer:
                return answer.count() > 0
        except UserError:  # the user's own query may need every value
            return False

    given = [f"{name}={value}" for name, value in parameters.items()]
    at_fault = [
        setting
        for name, setting in zip(parameters, given, strict=True)
        if has_rows(parameters.keys() - {name})
    ]
    if at_fault or (len(given) > 1 and has_rows(())):
        return (
            f"No rows: nothing that is stored matches {' together with '.join(at_fault or given)}. "
            "`probe features list` shows the corpora, units and layers that have vectors."
        )
    needs = re.search(r"^-- Needs: +(.*)", query, re.M)
    return f"No rows. This query needs {needs[1]}." if needs else "No rows."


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
    heading = (
        "-- The views and macros of a layerprobe workspace. Export again after a build or a run."
    )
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
