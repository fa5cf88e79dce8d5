import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from features.corpora import fetch
from probes.reproduction import planning
from probes.running import plans
from probes.running.tracking.database import open_client
from tests.browsing import browse, console_errors
from tests.conftest import SHARED_DATA
from tests.stores import write_pairs
from tests.tiny_models import tiny_bert

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_training")]


@pytest.fixture
def data(tmp_path):
    """A folder with a substitute for the agreement corpus, and things that are no corpus."""
    (folder := tmp_path / "data" / "mine").mkdir(parents=True)
    write_pairs(folder / "pairs.tsv")
    (folder / "picture.png").write_bytes(b"\x89PNG\0\0")
    return folder.parent


def report_of(run):
    return next(Path(path) for path in run["artifacts"] if path.endswith("report.html"))


def children_of(workspace, run):
    client = open_client(workspace.store)
    copies = client.search_runs([client.get_experiment_by_name("reproduce").experiment_id])
    (parent,) = (copy for copy in copies if copy.data.tags["layerprobe.run_id"] == run["run_id"])
    return [
        copy for copy in copies if copy.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]


@pytest.mark.tracked
def test_jawahars_tables_are_decided_and_marked_as_not_comparable(probe, workspace, tmp_path):
    small = ("--data", "sample", "--quick", "--limit", 120)
    model = tiny_bert(tmp_path / "shallow", layers=2)
    outcome = probe("reproduce", "jawahar", *small, "--model", model, "--json")
    run = outcome.json()
    of_tables, of_the_figure = run["claims"][:8], run["claims"][8:]

    assert outcome.err.index("The plan") < outcome.err.index("Building")
    assert all("synthetic data" in claim["basis"] for claim in of_tables)
    assert "synthetic data" in run["finding"] and "another model" in run["finding"]
    assert not any(claim["comparable"] or "did not run" in claim["evidence"] for claim in of_tables)
    assert [claim["verdict"] for claim in of_the_figure] == ["does not apply"] * 2  # too small
    children = children_of(workspace, run)
    assert len(children) == 5 and {child.info.status for child in children} == {"FINISHED"}
    assert workspace.sql("select count(paper) from claims").item() == 10
    page = report_of(run).read_text()
    assert "not comparable" in page and "(the paper's 12)" in page
    assert set(re.findall(r'href="#(\w+)"', page)) == set(re.findall(r'<h\d id="(\w+)"', page))
    values = pl.read_csv(report_of(run).with_name("values.csv")).filter(column="NMI")
    assert values["row", "paper_layer", "paper"].rows() == [
        (0, None, None),
        (1, 6, 0.2),
        (2, 12, 0.19),
    ]


def test_jawahars_figure_needs_no_corpus_and_the_papers_values_are_shown(probe, tmp_path):
    model = tiny_bert(tmp_path / "deep", layers=12, dim=24, heads=12)
    (empty := tmp_path / "empty").mkdir()
    run = probe("reproduce", "jawahar", "--data", empty, "--model", model, "--json").json()

    assert [claim["basis"] for claim in run["claims"]] == ["not run"] * 8 + ["another model"] * 2
    assert all("of the 4 arcs" in claim["evidence"] for claim in run["claims"][8:])
    assert re.search(r">n/a</span>\S*\s*<span class=.paper.>93.9<", report_of(run).read_text())


@pytest.mark.browser
def test_nikolaevs_report_opens_without_a_network(probe, bert):
    run = probe(
        "reproduce", "nikolaev", "--data", "sample", "--model", bert, "--limit", 40, "--json"
    ).json()

    with browse(report_of(run)) as page:
        assert (
            page.execute_script("return [...document.images].map(i => i.naturalWidth > 0)")
            == [True] * 5
        )
        text = page.find_element("tag name", "main").text
        assert all(claim["claim"] in text for claim in run["claims"]) and " 0.76" in text
        assert console_errors(page) == []


@pytest.mark.tracked
def test_a_missing_corpus_is_named_and_an_interrupted_plan_resumes(
    probe, workspace, bert, data, monkeypatch
):
    command, execute = (
        ("reproduce", "jawahar", "--data", data, "--model", bert, "--json"),
        plans.execute,
    )

    def interrupted(name, home, options, *rest):
        if options.get("as_published"):
            raise KeyboardInterrupt
        return execute(name, home, options, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(plans, "execute", interrupted)
        assert probe(*command).status == 130
    outcome = probe(*command)
    run = outcome.json()

    assert "does not hold the CoNLL-2000" in outcome.err and "probe data fetch snli" in outcome.err
    assert workspace.sql("select count(*) from runs where probe = 'agreement'").item() == 2
    assert len(children_of(workspace, run)) == 2
    again = shlex.split(probe("runs", "show", run["run_id"]).out.splitlines()[-1])
    assert probe(*again[1:], "--dry-run").status == 0
    verdicts = {claim["claim"]: claim for claim in run["claims"]}
    assert verdicts["A tree scheme fits best"]["basis"] == "not run"
    assert (
        "substitute data" in verdicts["Middle layers are best for agreement (at the mask)"]["basis"]
    )


def test_only_what_would_take_too_long_is_scaled_down_and_a_dry_run_runs_nothing(
    probe, workspace, bert, monkeypatch
):
    command = ("reproduce", "nikolaev", "--data", "sample", "--model", bert, "--dry-run")
    assert "scaled down" not in probe(*command).out
    monkeypatch.setattr(planning, "LONGEST", 0)

    assert probe(*command).out.count("scaled down: --limit 250") == 2
    assert "scaled down" not in probe(*command, "--full").out
    assert workspace.sql("from runs").is_empty() and workspace.sql("from feature_sets").is_empty()


def test_without_a_folder_a_stored_corpus_is_used_and_a_failed_download_is_named(
    probe, workspace, bert, data, monkeypatch
):
    monkeypatch.setattr(fetch, "_retrieve", lambda file, path: ["offline"])
    workspace.add_corpus("gulordava", data / "mine" / "pairs.tsv")
    outcome = probe("reproduce", "jawahar", "--model", bert, "--dry-run")

    assert "gulordava (substitute)" in outcome.out and "probe data add conll2000" in outcome.err
    assert probe("reproduce", "nikolaev", "--model", bert).status == 2


@pytest.mark.parametrize(
    "arguments", [["devlin"], ["jawahar", "--data", "nowhere"], ["jawahar", "--quick", "--full"]]
)
def test_bad_input_is_refused(probe, arguments):
    outcome = probe("reproduce", *arguments)
    assert outcome.status == 2 and arguments[-1] in outcome.err


@pytest.mark.real_data
def test_the_papers_own_corpus_is_recognised_among_others(probe, bert):
    outcome = probe("reproduce", "nikolaev", "--data", SHARED_DATA, "--model", bert, "--dry-run")
    assert " gum " in outcome.out and "substitute" not in outcome.out
