"""`probe generate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from features.messages import answer_first
from features.settings import Settings
from features.workspace import Workspace
from probes.commands.flags import with_flags
from probes.generation.options import UNUSED, GenerateOptions


@with_flags({"Options": GenerateOptions, "Shared options": Settings}, hidden=UNUSED)
def generate(
    output: Annotated[
        Path | None, Option(help="Also write the replies to a .csv, .json or .parquet file.")
    ] = None,
    **options: Any,
) -> None:
    """Let a model reply to each text, and keep the replies as a corpus.

    Example: probe generate --corpus questions.csv --model Qwen/Qwen3-0.6B --chat --name own
    """
    from probes.generation.generating import generate_corpus
    from probes.generation.report import report
    from probes.running.rows import check_output, save_rows
    from probes.running.terminal import show_result

    workspace = Workspace()
    check_output(workspace.store, output)
    with answer_first(verbose=False):
        if not (generated := generate_corpus(workspace, options)):
            print("This part is done. Once all are, run the command without --shard.")
            return
        show_result(report(generated))
    if output:
        save_rows(workspace.store, generated.rows, output)
