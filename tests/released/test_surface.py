"""Nothing that a release offered is ever lost, and nothing that it stored is renamed."""

import shutil
from pathlib import Path

from features import Workspace
from probes.running.finding import built_in_probes
from tests.released import surface


def assert_kept(beginning, present):
    released = surface.released_facts(beginning)
    assert released and sorted(released - set(present)) == []


def test_commands_and_flags_are_kept():
    assert_kept("command ", surface.command_facts())


def test_python_names_and_signatures_are_kept(workspace, bert):
    assert_kept("python ", surface.python_facts(workspace, bert))


def test_views_keep_their_columns_and_types(workspace):
    assert_kept("view ", surface.view_facts(workspace))


def test_the_json_of_every_released_probe_is_checked():
    """In tests/probes/test_every_probe.py, which runs each probe anyway."""
    released = {fact.split(":")[0] for fact in surface.released_facts("json ")}
    assert released and released <= {f"json {name}" for name in built_in_probes()}


def test_a_corpus_keeps_its_hash_and_a_feature_set_its_id(workspace, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "format-1.zip", tmp_path / "old")
    new, old = workspace, Workspace(tmp_path / "old")
    words = old.vectors(model=old.path / "model", corpus="lines", unit="word", limit=4)

    assert new.corpus(old.path / "pairs.tsv").hash == "b440ae96f0ebd095"
    assert new.corpus(old.path / "lines.txt").hash == "a7a6470d7ec61aa9"
    assert new.corpus("sample").hash == "be266743c34f0a4c"
    assert words.feature_set == "f06850aca8259bd9"


def test_a_probe_keeps_an_option_and_a_view_whose_names_were_taken_later(
    probe, workspace, bert, tmp_path
):
    (tmp_path / "mine.py").write_text("""
from dataclasses import dataclass
import polars as pl
from probes import Probe, Result, option

@dataclass(frozen=True, kw_only=True)
class Mine(Probe):
    "Mine."
    template: str = option("", "Not a prompt.")

    def needs(self, study):
        return {"some": study.need(study.corpus.select_sentences(2), "cls")}

    def run(self, study, features):
        result = Result()
        result.add_rows("cells", pl.DataFrame({"shape": [self.template]}))
        return result
""")
    assert probe("run", tmp_path / "mine.py", "--model", bert, "--template", "round").status == 0
    assert workspace.sql("select shape from cells").item() == "round"
