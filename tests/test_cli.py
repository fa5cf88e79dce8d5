"""What every command promises."""

import re
from pathlib import Path

import pytest

import features
import probes
from features.options import flag, names_of
from features.settings import Settings
from tests.stores import finish, start


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "agreement", "--layer", "9"], "layers 0 to 3"),
        (["run", "agreement", "--layer", "3-1"], "--layer"),
        (["run", "agreement", "--layer", "top"], "--layer"),
        (["run", "agreement", "--limit", "0"], "--limit"),
        (["run", "agreement", "--limit", "3"], "--limit"),
        (["run", "agreement", "--corpus", "nowhere"], "nowhere"),
        (["run", "agreement", "--classifier", "forest"], "--classifier takes 'linear', 'mlp'"),
        (["run", "agreement", "--feature", "Gender"], "agreement_gender"),
        (["run", "agreement", "--device", "tpu"], "--device"),
        (["run", "agreement", "--corpus", "gulordava"], "probe data fetch gulordava"),
        (["run", "agreemnt"], "agreement"),
        (["agreement"], "probe run agreement"),
        (["run", "missing.py"], "missing.py"),
        (["features", "build", "--site", "nowhere"], "attention"),
        (["features", "build", "--site", "pooler", "--unit", "word"], "cls"),
        (["features", "build", "--shard", "3/2"], "--shard"),
        (["features", "build", "--for", "nothing"], "agreement"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(probe, workspace, bert, arguments, named):
    outcome = probe(*arguments, "--model", bert)

    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err.split("Error: ")[1]
    assert workspace.sql("from runs").is_empty()


def flags_in_help(probe, *command):
    return set(re.findall(r"^\W+(--[a-z-]+)", probe(*command, "--help").out, re.M))


@pytest.mark.parametrize(
    ("command", "shown", "left_out"),
    [
        ("run structural", {"--rank", "--seed", "--encoding"}, {"--text-column", "--header"}),
        ("run pairs", {"--good-column", "--template"}, {"--seed", "--storage", "--label-column"}),
        ("run classify", {"--span-columns", "--drop-outliers"}, {"--good-column"}),
        ("apply", {"--text-column", "--name"}, {"--good-column", "--seed"}),
    ],
)
def test_help_shows_only_the_flags_that_play_a_part(probe, command, shown, left_out):
    assert flags_in_help(probe, *command.split()) & (shown | left_out) == shown


def test_an_option_that_plays_no_part_is_named(workspace, bert, undrawn, caplog):
    probes.run("surprisal", model=bert, limit=2, seed=0, storage="float16", drop_outliers=False)

    assert "--keep-outliers plays no part" in caplog.text
    assert "--storage plays no part in surprisal" in caplog.text and "--seed" not in caplog.text


def test_a_file_is_described_alike_whichever_probe_runs_on_it(probe, bert, tmp_path, undrawn):
    (file := tmp_path / "lines.tsv").write_text("".join(f"1\tthe {n} keys\n" for n in range(9)))
    columns = ("--no-header", "--text-column", 2, "--label-column", 1)
    outcome = probe("run", "similarity", "--model", bert, "--corpus", file, *columns, "--json")

    assert outcome.json()["metrics"][0]["n"] == 9 * 3


def own_probe(folder, option):
    (file := folder / "mine.py").write_text(f"""
from dataclasses import dataclass
from probes import Probe, option

@dataclass(frozen=True, kw_only=True)
class Mine(Probe):
    {option}: str = option("", "Mine.")
    needs = run = None
""")
    return file


def test_a_users_probe_has_every_shared_flag(probe, tmp_path):
    shown = flags_in_help(probe, "run", own_probe(tmp_path, "shape"))
    assert {"--shape", *map(flag, names_of(Settings))} <= shown


@pytest.mark.parametrize("name", ["template", "text_column", "name", "verbose", "json"])
def test_a_users_option_cannot_take_a_shared_ones_name(probe, tmp_path, name):
    file = own_probe(tmp_path, name)
    message = f"--{name.replace('_', '-')} is a shared option already"

    assert message in probe("run", file).err
    with pytest.raises(features.UserError, match=message):
        probes.run(file)


def test_a_switch_that_is_not_off_by_default_can_be_turned_off(probe):
    shown = probe("run", "agreement", "--help").out
    assert "--no-lens" in shown and "--no-bos" in shown and "--no-control" not in shown


def test_export_refuses_what_it_would_ignore(probe, tmp_path):
    outcome = probe("sql", "--export", tmp_path / "views.sql")
    assert (outcome.status, outcome.out) == (2, "") and "--output FILE" in outcome.err


def test_a_folder_that_is_no_model_is_named(probe, tmp_path):
    outcome = probe("run", "agreement", "--model", tmp_path)
    assert outcome.status == 2 and str(tmp_path) in outcome.err


def test_what_is_built_for_a_probe_is_all_that_it_needs(probe, bert, undrawn):
    shared = ("--model", bert, "--limit", 200)
    assert "Built" in probe("features", "build", *shared).out
    outcome = probe("run", "agreement", *shared, "--layer", 2)

    assert outcome.status == 0 and "Building" not in outcome.err


@pytest.mark.parametrize("package", [features, probes])
def test_the_manuals_table_lists_exactly_the_public_names(package):
    manual = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    (row,) = re.findall(rf"^\| `{package.__name__}` \|(.*)", manual, re.M)

    assert sorted(re.findall(r"`(\w+)`", row)) == sorted(package.__all__)
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def imports_of(workspace, *arguments):
    """The packages that a command has imported when it ends."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    return set(finish(start(workspace.path, *arguments, prelude=report))[0].split("\n")[-2].split())


@pytest.mark.slow
def test_help_and_sql_import_nothing_heavy(workspace):
    heavy = {"torch", "transformers", "mlflow", "sklearn", "scipy", "matplotlib", "pandas"}
    assert {"cli", "polars", "pydantic", *heavy} & imports_of(workspace, "--help") == {"cli"}
    assert {"cli", *heavy} & imports_of(workspace, "run", "--help") == {"cli"}
    assert {"cli", *heavy} & imports_of(workspace, "sql", "from results, activations") == {"cli"}


@pytest.mark.slow
def test_a_linear_probe_of_stored_vectors_does_not_import_torch(probe, workspace, bert):
    shared = ("--model", bert, "--limit", 200)
    probe("features", "build", *shared)
    imported = imports_of(workspace, "run", "agreement", *shared, "--layer", 1)

    assert "probes.shared.classifiers.logistic" in imported and "torch" not in imported


def test_the_version_is_printed(probe):
    assert re.fullmatch(r"layerprobe \d+\.\d+\.\d+\n", probe("--version").out)
