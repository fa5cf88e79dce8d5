"""`probe features`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from features.messages import counted
from features.settings import BuildOptions, Settings
from features.workspace import Workspace
from probes.commands.flags import CommandGroup, with_flags
from probes.running.grid import combinations

SetIds = Annotated[list[str] | None, Argument(help="Feature set ids, or their first characters.")]

features = CommandGroup("Build, list, verify and delete stored vectors.")


@features.command("build")
@with_flags({"What to build": BuildOptions, "Shared options": Settings}, grid=[Settings])
def build_features(
    probes: Annotated[
        list[str] | None,
        Option("--for", metavar="PROBE", help="Build what a probe needs. May be repeated."),
    ] = None,
    **options: Any,
) -> None:
    """Run the model over a corpus and store the vectors. What is stored is not built again.

    Example: probe features build --corpus ewt --unit word --layer 4-8
    """
    from probes.running.prebuilding import prebuild

    for each in combinations(options, Settings):
        print(prebuild(Workspace().store, probes or [], each))


@features.command("list")
def list_features() -> None:
    """List the feature sets."""
    from probes.running.listings import feature_sets_table
    from probes.running.terminal import show_table

    show_table(feature_sets_table(Workspace().store))


@features.command("show")
def show_features(sets: SetIds = None) -> None:
    """Show the model, text and settings that a feature set's vectors come from.

    Example: probe features show 3fa2
    """
    from features.building.maintenance import find_sets
    from probes.running.listings import feature_set_table
    from probes.running.terminal import show_table

    show_table(*map(feature_set_table, find_sets(Workspace().store, sets or [])))


@features.command("verify")
def verify_features(
    sets: SetIds = None,
    repair: Annotated[bool, Option("--repair", help="Rebuild the damaged shards.")] = False,
    device: Annotated[str, Option(help="Where to rebuild.")] = "auto",
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Let the model run its own code.")
    ] = False,
) -> None:
    """Check every shard against its checksum. Exits with 1 if one is damaged.

    Example: probe features verify --repair
    """
    from features.building.maintenance import verify

    report, sound = verify(Workspace().store, sets or [], repair, device, trust_remote_code)
    print(report)
    raise typer.Exit(0 if sound else 1)


@features.command("rm")
def remove_features(
    sets: SetIds = None,
    everything: Annotated[bool, Option("--all", help="Delete every feature set.")] = False,
    edited: Annotated[bool, Option("--edited", help="Only the sets of edited vectors.")] = False,
    model: Annotated[str | None, Option(help="Only the sets of this model.")] = None,
    corpus: Annotated[
        str | None, Option(help="Only the sets of this corpus, or of its version NAME@HASH.")
    ] = None,
) -> None:
    """Delete feature sets, and the vectors that no other set uses. Corpora and results stay.

    Example: probe features rm --edited --model openai-community/gpt2
    """
    from features.building.maintenance import remove_sets

    store = Workspace().store
    removed = remove_sets(store, sets or [], everything, edited=edited, model=model, corpus=corpus)
    print(f"Deleted {counted(len(removed), 'feature set')}.")
