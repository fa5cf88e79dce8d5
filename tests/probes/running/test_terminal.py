import subprocess
import sys

import pytest

from probes.running.tracking.database import open_client

pytestmark = pytest.mark.usefixtures("undrawn")

TALKER = '''
from dataclasses import dataclass
from features.messages import tell
from probes import Probe, Result

@dataclass(frozen=True, kw_only=True)
class Talker(Probe):
    """Says one thing of each kind."""

    def needs(self, study):
        study.tell("Mind the gap.")
        study.tell("A small thing.", detail=True)
        return {"x": study.need(study.corpus.select_sentences(3), "cls")}

    def run(self, study, features):
        tell("A fit went wrong.")
        print("The end of the work.", file=__import__("sys").stderr)
        result = Result()
        result.add_metric("size", 7, layer=1)
        result.set_finding("It is seven.", "size", layer=1)
        return result
'''


@pytest.fixture
def talk(probe, bert, tmp_path):
    def run(*flags):
        (tmp_path / "talker.py").write_text(TALKER)
        return probe("run", tmp_path / "talker.py", "--model", bert, *flags)

    return run


def test_the_answer_comes_first_warnings_after_it_and_details_on_request(talk):
    quiet, kept = talk(), talk("--json").json()

    assert quiet.out.splitlines()[1] == "It is seven." == kept["finding"]
    assert "Warning: Mind the gap." in quiet.err.partition("The end of the work.")[2]
    assert "A small thing." not in quiet.err and "--verbose shows 1 detail" in quiet.out
    assert "A small thing." in talk("--verbose").err
    assert {"Mind the gap.", "A fit went wrong."} <= set(kept["warnings"])
    assert set(kept["notices"]) - set(kept["warnings"]) == {"A small thing."}


def test_warnings_are_shown_before_an_error_too(talk):
    outcome = talk("--layer", 99)
    assert outcome.status == 2 and outcome.err.index("Mind the gap.") < outcome.err.index("Error")


@pytest.mark.slow
@pytest.mark.tracked
def test_the_findings_row_is_the_runs_score_in_mlflow(talk, workspace):
    talk()
    client = open_client(workspace.store)
    (copy,) = client.search_runs([client.get_experiment_by_name("talker").experiment_id])
    assert copy.info.run_name == "tiny-bert on sample"
    assert (copy.data.metrics["score_size"], copy.data.metrics["score_layer"]) == (7, 1)


def test_a_repeated_flag_that_counts_once_gets_a_notice(talk):
    outcome = talk("--name", "a", "--name", "b", "--tag", "a=1", "--tag", "b=2")
    assert "--name" in outcome.err and "last counts: b" in outcome.err
    assert "--tag" not in outcome.err


def test_facts_about_a_corpus_are_told_when_it_is_read_and_a_great_loss_always(talk, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(f'{{"text": "the dog {n}"}}\n' for n in range(30)) + "{oops\n")
    first, second = talk("--corpus", path), talk("--corpus", path)

    assert "rows.jsonl:31" in first.err and "rows.jsonl:31" not in second.err
    assert "Warning: 1 malformed row left out of rows" in second.err


@pytest.mark.slow
def test_the_shell_completes_a_probes_flags(monkeypatch):
    shell = {
        "_PROBE_COMPLETE": "complete_bash",
        "COMP_WORDS": "probe run pca --colo",
        "COMP_CWORD": "3",
    }
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    done = subprocess.run([sys.executable, "-m", "cli"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["--color"]
