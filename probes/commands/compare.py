"""`probe compare`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Argument, Option

from features.messages import answer_first
from features.workspace import Workspace
from probes.commands.flags import with_flags
from probes.comparison.options import CompareOptions


@with_flags({"Options": CompareOptions})
def compare(
    runs: Annotated[
        list[str] | None,
        Argument(help="Run ids or names, or a probe's name for its latest runs."),
    ] = None,
    form: Annotated[
        Literal["table", "csv", "markdown", "latex"], Option("--format", help="How to print.")
    ] = "table",
    **options: Any,
) -> None:
    """Compare runs: their options, layer curves, and a paired test against the first.

    Example: probe compare agreement --where attractors=2 --format latex

    Example: probe compare --experiment paper --rows model --columns label,pooling
    """
    show_comparison(Workspace(), runs or [], CompareOptions(**options), form)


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
