"""`probe data`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from features.corpora.options import ReadOptions
from features.workspace import Workspace
from probes.commands.flags import CommandGroup, with_flags

data = CommandGroup("Add, fetch and look at corpora.")


@data.command("list")
def list_corpora() -> None:
    """List the stored corpora."""
    from probes.running.listings import corpora_table
    from probes.running.terminal import show_table

    show_table(corpora_table(Workspace().store))


@data.command("add")
@with_flags({"Reading the corpus": ReadOptions})
def add_corpus(
    name: Annotated[str, Argument(help="What to call the corpus.")],
    paths: Annotated[list[Path], Argument(help="Files or folders; the format is detected.")],
    **options: Any,
) -> None:
    """Read files as a named corpus.

    Example: probe data add ewt en_ewt-ud-train.conllu en_ewt-ud-dev.conllu
    """
    from probes.running.listings import corpus_tables
    from probes.running.terminal import show_table

    show_table(*corpus_tables(Workspace().add_corpus(name, *paths, **options)))


@data.command("fetch")
def fetch_corpus(
    name: Annotated[
        str, Argument(help="blimp, conll2000, gulordava, gum, linzen, senteval or snli.")
    ],
) -> None:
    """Download one of the papers' corpora from its publisher, and add it.

    Example: probe data fetch gulordava
    """
    from features.corpora.fetch import fetch

    add_corpus(name=name, paths=fetch(name, Workspace().store.downloads / name))


@data.command("show")
def show_corpus(name: Annotated[str, Argument(help="A corpus's name or path.")]) -> None:
    """Show a corpus's size, annotation and tasks, and the rows that were left out.

    Example: probe data show sample
    """
    from probes.running.listings import corpus_tables
    from probes.running.terminal import show_table

    show_table(*corpus_tables(Workspace().corpus(name)))
