import shutil
import tomllib

import polars as pl
import pytest
import tomlkit

import probes
from features import Workspace
from probes.studies.exporting import study_text
from probes.studies.reading import read_study
from tests import guesser
from tests.stores import write_text

pytestmark = pytest.mark.usefixtures("undrawn")

STUDY = """
probe = "guesser.py"
model = "bert"
corpus = "mine"

[corpora.mine]
paths = "lines.txt"

[[runs]]
right = [10, 40]
label = ["easy", "hard"]

[[comparisons]]
rows = "right"
columns = "label"
output = "tables"
"""


@pytest.fixture
def folder(tmp_path, bert):
    """What a co-author is sent. The commands are given from elsewhere."""
    shutil.copytree(bert, (folder := tmp_path / "sent") / "bert")
    shutil.copy(guesser.__file__, folder)
    write_text(folder / "lines.txt")
    (folder / "paper.toml").write_text(STUDY)
    return folder


@pytest.mark.slow
def test_a_study_runs_from_its_file_and_repeats_only_what_changed(probe, folder):
    def made_by_running():
        before = probes.runs().height
        outcome = probe("study", folder / "paper.toml")
        assert outcome.status == 0, outcome.err
        return probes.runs().height - before

    assert [made_by_running(), made_by_running()] == [4, 0]
    (folder / "paper.toml").write_text(STUDY.replace("[10, 40]", "[10, 30]"))
    assert made_by_running() == 2
    table = pl.read_csv(folder / "tables" / "table.csv")
    assert sorted(table["value"]) == [0.25, 0.25, 0.75, 0.75]
    write_text(folder / "lines.txt", seed=1)
    assert made_by_running() == 4
    (folder / "guesser.py").write_text((folder / "guesser.py").read_text() + "# changed\n")
    assert made_by_running() == 4


@pytest.mark.slow
def test_other_labels_from_the_same_query_file_are_another_run(probe, bert, tmp_path):
    (file := tmp_path / "labels.toml").write_text(
        f"probe = 'classify'\nmodel = '{bert}'\nquery = 'q.sql'\nlimit = 200\nlayer = 1"
    )
    for least in (8, 8, 10):
        query = f"select sentence_id, length > {least} as label from sentences"
        (tmp_path / "q.sql").write_text(query)
        assert probe("study", file).status == 0
    assert probes.runs().height == 2


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("right =", "rihgt =", "run 1: There is no option rihgt"),
        ("[10, 40]", '[10, "40"]', "whole number"),
        ("[[runs]]", "[runs]", "[[runs]]"),
        ("lines.txt", "gone.txt", "gone.txt"),
        ("columns", "colums", "comparison 1: There is no option colums"),
        ('model = "bert"', "model = bert", "line 3"),
        ('probe = "guesser.py"', "", "Name one probe"),
        ("[[runs]]", "[[runs]]\nexpected = { accuracy = 0.5 }", "grid"),
    ],
)
def test_a_mistake_is_named_before_any_work(probe, workspace, folder, old, new, named):
    (folder / "paper.toml").write_text(STUDY.replace(old, new))
    outcome = probe("study", folder / "paper.toml")

    assert outcome.status == 2 and named in outcome.err
    assert not workspace.store.models.exists() and not (workspace.store.corpora / "mine").exists()


def test_exported_runs_come_out_again_elsewhere_and_any_change_is_found(
    probe, folder, tmp_path, monkeypatch
):
    options = {"model": folder / "bert", "corpus": folder / "lines.txt", "experiment": "paper"}
    probes.run(folder / "guesser.py", right=[10, 30], bos=False, **options)
    export = ("runs", "export", "--experiment", "paper", "--output", folder / "again.toml")
    assert probe(*export).status == 0 and probe(*export).status == 2
    file = folder.rename(tmp_path / "received") / "again.toml"
    text = file.read_text()
    assert [run["expected"]["best_accuracy"] for run in tomllib.loads(text)["runs"]] == [0.25, 0.75]

    monkeypatch.setenv("PROBE_HOME", str(tmp_path / "empty"))
    assert probe("study", file, "--check").status == 0
    assert Workspace().sql("select count(*) from runs").item() == 2
    file.write_text(text.replace("0.75", "0.76"))
    outcome = probe("study", file, "--check")
    assert outcome.status == 1 and outcome.out.count("DIFFERS") == 1
    assert "Not computed again" in outcome.out
    (file.parent / "bert" / "extra.json").write_text("{}")
    assert "revision" in probe("study", file).err.split("Error")[1]
    write_text(file.parent / "lines.txt", seed=1)
    assert "hash" in probe("study", file).err.split("Error")[1]


def test_a_corpus_that_sets_the_threshold_travels_with_the_study(probe, workspace, bert, tmp_path):
    (folder := tmp_path / "sent").mkdir()
    write_text(folder / "plain.txt")
    options = {"probe": "classify", "model": str(bert), "fpr": 0.2, "calibrate_on": "plain.txt"}
    (file := folder / "monitor.toml").write_text(tomlkit.dumps(options))
    (run,) = read_study(workspace.store, file, None, needs_scores=False).runs
    assert run.options["calibrate_on"] == str(folder / "plain.txt")

    workspace.add_corpus("plain", folder / "plain.txt")
    record = probes.run(guesser.__file__, model=bert).record
    record.options["calibrate_on"] = "plain"
    exported = tomllib.loads(study_text(workspace.store, [record], folder))
    assert exported["corpora"]["plain"]["paths"] == ["plain.txt"]


def test_a_check_with_nothing_to_check_does_not_pass(probe, folder):
    assert probe("study", folder / "paper.toml", "--check").status == 2
