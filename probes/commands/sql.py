"""`probe sql`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from features.errors import UserError
from features.messages import tell
from features.workspace import Workspace


def sql(
    query: Annotated[str | None, Argument(help="A DuckDB query over the views.")] = None,
    file: Annotated[str | None, Option(help="A .sql file, or a ready-made query's name.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A value for the query's getvariable('NAME')."),
    ] = None,
    form: Annotated[
        Literal["table", "csv", "json", "parquet"] | None,
        Option("--format", help="Default: the extension of --output, or table."),
    ] = None,
    output: Annotated[Path | None, Option(help="Write to this file.")] = None,
    export: Annotated[
        bool, Option("--export", help="Write a script that gives other DuckDB clients the views.")
    ] = False,
) -> None:
    """Query corpora, vectors and results, read-only.

    Example: probe sql "select layer, count(1) from activations group by 1 order by 1"

    Ready-made: best_layer, component_extremes, difference_of_means, mean_by_label,
    nearest_neighbours, norm_by_layer, projection, top_sentences.
    """
    from features.query import queries
    from probes.running.rows import format_for, show_rows, write_output

    store = Workspace().store
    if export:
        if query or file or settings or form:
            raise UserError("--export goes only with --output FILE. Leave out the rest.")
        write_output(output, [queries.export_script(store)])
        return
    text, form = queries.choose_query(query, file), format_for(form, output)
    parameters = queries.parse_parameters(settings or [], text)
    with queries.answering(store, text, parameters) as answer:
        show_rows(answer, form, output)
    if file and not answer.rows_read:
        tell(queries.what_is_missing(store, text, parameters), level="status")
