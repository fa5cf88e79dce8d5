"""The `probe` command: it parses arguments, calls the library and prints.

Each command imports what it needs, so that `--help` and `sql` start quickly.
"""

import atexit
import gc
import inspect
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from features.corpora.options import ReadOptions
from features.errors import UserError
from features.messages import answer_first, counted, printable, send_notices_to_stderr, tell
from features.settings import BuildOptions, Settings
from features.workspace import Workspace
from probes.reproduction.options import ReproduceOptions
from probes.running.applying.options import ApplyOptions
from probes.running.filing import Filing, split_options
from probes.running.flags import (
    CommandGroup,
    expand_models,
    for_each_model,
    with_default_values,
    with_flags,
)
from probes.running.registry import built_in_probes, find_probe
from probes.running.tracking import background

AsJson = Annotated[bool, Option("--json", help="Print the result as one line of JSON.")]
Verbose = Annotated[
    bool, Option("--verbose", help="Also show the details of the run, and every table.")
]
SetIds = Annotated[list[str] | None, Argument(help="Ids of feature sets, or their beginnings.")]


class ProbeCommands(TyperGroup):
    """Lists the probes by their summaries, and imports only the one that is run."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0].startswith("-"):
            return super().resolve_command(ctx, args)
        return args[0], probe_command(args[0]), args[1:]


app = CommandGroup(
    "Find out what a language model's layers know. Start with `probe run agreement`.\n\n"
    "The workspace is the current folder, or PROBE_HOME.",
    add_completion=True,
)
data = CommandGroup("Add, fetch and look at corpora.")
features = CommandGroup("Run a model once, and look after the stored vectors.")
run = CommandGroup("Run a probe, or your own: `probe run my_probe.py`.", cls=ProbeCommands)
app.add_typer(data, name="data")
app.add_typer(features, name="features")
app.add_typer(run, name="run")
for probe_name, summary in built_in_probes().items():
    run.command(probe_name, help=summary)(lambda: None)


@app.callback(invoke_without_command=True)
def show_version(
    wanted: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"layerprobe {version('layerprobe')}")
        raise typer.Exit


def probe_command(name: str) -> Any:
    probe = find_probe(name)
    panels = {"This probe": probe, "Shared options": Settings, "Filing the run": Filing}

    @with_flags(panels, hidden=probe.unused_options())
    def command(json: AsJson = False, verbose: Verbose = False, **options: Any) -> None:
        from probes.running.computing import warn_of_unused
        from probes.running.execute import execute
        from probes.running.terminal import show_run

        warn_of_unused(probe, options)
        for each in for_each_model(options):
            show_run(partial(execute, probe, Workspace(), each), json, verbose)

    single = CommandGroup()
    single.command(name, help=inspect.getdoc(probe))(command)
    return typer.main.get_command(single)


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

    add_corpus(name, fetch(name, Workspace().store.downloads / name))


@data.command("show")
def show_corpus(name: Annotated[str, Argument(help="A corpus's name or path.")]) -> None:
    """Show a corpus's size, annotation and tasks, and the rows that were left out.

    Example: probe data show sample
    """
    from probes.running.listings import corpus_tables
    from probes.running.terminal import show_table

    show_table(*corpus_tables(Workspace().corpus(name)))


@features.command("build")
@with_flags({"What to build": BuildOptions, "Shared options": Settings})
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

    for model in expand_models(options.pop("model")):
        print(prebuild(Workspace().store, probes or [], {**options, "model": model}))


@features.command("list")
def list_features() -> None:
    """List the feature sets."""
    from probes.running.listings import feature_sets_table
    from probes.running.terminal import show_table

    show_table(feature_sets_table(Workspace().store))


@features.command("show")
def show_features(sets: SetIds = None) -> None:
    """Show all that decides a feature set's vectors.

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
        bool, Option("--trust-remote-code", help="If the model needed it to build.")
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


@app.command()
def sql(
    query: Annotated[str | None, Argument(help="A DuckDB query over the views.")] = None,
    file: Annotated[str | None, Option(help="A .sql file, or a ready-made query's name.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A value for the query's getvariable('NAME')."),
    ] = None,
    form: Annotated[
        Literal["table", "csv", "json", "parquet"] | None,
        Option("--format", help="Default: as the ending of --output says, or table."),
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


@app.command()
@with_flags(
    {"Options": ApplyOptions, "Reading the corpus": ReadOptions, "Filing the run": Filing},
    hidden=("split_column", "good_column", "bad_column"),
)
def apply(
    run: Annotated[
        str, Argument(help="A run's id (or its end), or a probe's name for its latest.")
    ],
    output: Annotated[
        Path | None, Option(help="Write every prediction to a .csv, .json or .parquet file.")
    ] = None,
    json: AsJson = False,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Score new text, labelled or not, with a run's probe. It is read just as in training.

    Example: probe apply classify --corpus new.csv --output scores.csv
    """
    from probes.running.applying.apply import apply_command
    from probes.running.terminal import show_run

    model, *others = options.pop("model") or [None]
    if others:
        raise UserError(
            "A probe applies only to the weights that it was fitted on: give one --model."
        )
    execute = partial(apply_command, Workspace(), run, {**options, "model": model}, output)
    show_run(execute, json, verbose)


@app.command()
def compare(
    runs: Annotated[
        list[str] | None,
        Argument(help="Run ids (or their ends) or names, or a probe's name for its latest runs."),
    ] = None,
    metric: Annotated[
        list[str] | None, Option(help="What to draw; may be repeated. Default: the main metric.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="SLICE=VALUE", help="Such as attractors=2.")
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
    """Set runs side by side: parameters, layer curves, and a paired test against the first.

    Example: probe compare agreement --where attractors=2 --format latex
    """
    from probes.comparison.choosing import choose_runs
    from probes.comparison.report import report_comparison
    from probes.running.terminal import show_files, show_result

    with answer_first(verbose=False):
        comparison = choose_runs(Workspace().store, runs or [], label or [])
        result, folder = report_comparison(
            comparison, metric or [], where or [], output, title, relative_depth
        )
        show_result(result, form, everything=form != "table")
    if form == "table":
        show_files(result, folder)


@app.command()
@with_flags({"Options": ReproduceOptions, "Filing the run": Filing})
def reproduce(
    paper: Annotated[str, Argument(help="jawahar or nikolaev.")],
    json: AsJson = False,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Run every table and figure of a paper, and write a report with a verdict on each claim.

    Example: probe reproduce jawahar --data corpora/ --quick
    """
    from probes.reproduction.running import reproduce
    from probes.running.terminal import show_run

    for each in for_each_model(options):
        filing, own = split_options(Filing, each)
        execute = partial(reproduce, Workspace(), paper, ReproduceOptions(**own), filing)
        show_run(execute, json, verbose)


@app.command()
def ui(
    experiment: Annotated[
        str | None, Argument(help="A probe's name, or your own experiment's. Default: all.")
    ] = None,
    port: Annotated[int | None, Option(help="Default: the first free from 5000.")] = None,
) -> None:
    """Serve MLflow's pages for this workspace, on this machine only.

    Example: probe ui agreement --port 8080
    """
    from probes.running.tracking.ui import serving

    with serving(Workspace().store, port, experiment) as (addresses, server):
        for name, address in addresses.items():
            print(f"Open {address}\n     for {printable(name)}", flush=True)
        tell(
            "The chart button above the table shows the layer curves. If a page is empty, press "
            "“Model training” at its top left.\nStop the server with Ctrl-C.",
            level="status",
        )
        if server.wait():
            tell("MLflow's server has stopped.", level="status")
            raise typer.Exit(1)


def main(arguments: list[str] | None = None) -> None:
    send_notices_to_stderr()
    # As an exit, a termination unwinds: locks are released and the MLflow run is marked.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    given = sys.argv[1:] if arguments is None else arguments
    if arguments is None:  # the process is ours
        # At its usual pace the collector takes a fifth of the imports' time, and more at the exit.
        gc.set_threshold(100_000, 50, 100)
        atexit.register(gc.freeze)
        if given[:1] == ["run"] and "--help" not in given:
            background.start()
    try:
        app(with_default_values(given, ray="default"), prog_name="probe")
    except UserError as error:
        tell(f"Error: {error}", level="status")
        sys.exit(2)


if __name__ == "__main__":
    main()
