"""`probe compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from features.messages import answer_first
from features.workspace import Workspace
from probes.commands.runs import Experiment
from probes.comparison.options import CompareOptions


def compare(
    runs: Annotated[
        list[str] | None,
        Argument(help="Run ids or names, or a probe's name for its latest runs."),
    ] = None,
    experiment: Experiment = None,
    rows: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Make a table with a row for each value of these options."),
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="A,B", help="The options or slices for its columns.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option(help="What to draw; may be repeated. Default: the main metric.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Choose a slice (attractors=2) or runs (label=upos)."),
    ] = None,
    form: Annotated[
        Literal["table", "csv", "markdown", "latex"], Option("--format", help="How to print.")
    ] = "table",
    output: Annotated[Path | None, Option(help="The folder for figures and tables.")] = None,
    label: Annotated[
        list[str] | None, Option(help="What to call a run's curve. Give it once for each run.")
    ] = None,
    title: Annotated[str | None, Option(help="The figure's title.")] = None,
    relative_depth: Annotated[
        bool, Option("--relative-depth", help="Draw layers from 0 to 1, as a share of all layers.")
    ] = False,
) -> None:
    """Compare runs: their options, layer curves, and a paired test against the first.

    Example: probe compare agreement --where attractors=2 --format latex

    Example: probe compare --experiment paper --rows model --columns label,pooling
    """
    lists = {"rows": rows, "columns": columns, "metric": metric, "where": where, "label": label}
    given: dict[str, Any] = {name: values for name, values in lists.items() if values}
    given |= {"experiment": experiment, "title": title, "output": output}
    options = CompareOptions(**given, relative_depth=relative_depth)
    show_comparison(Workspace(), runs or [], options, form)


def show_comparison(
    workspace: Workspace, runs: Sequence[str], options: CompareOptions, form: str = "table"
) -> None:
    from probes.comparison.report import report_comparison
    from probes.running.terminal import show_files, show_result

    with answer_first(verbose=False):
        result, folder = report_comparison(workspace.store, runs, options)
        show_result(result, form, everything=form != "table")
    if form == "table":
        show_files(result, folder)
