import os
import shutil

import pytest

from features import UserError, Workspace
from features.building import passes, planning
from features.building.maintenance import remove_sets
from tests.planting import computed
from tests.stores import assert_same_store, shards, write_text
from tests.tiny_models import tiny_gpt2


@pytest.fixture
def built(workspace, bert, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "BLOCK_WORDS", 100)
    return workspace.vectors(model=bert, corpus=write_text(tmp_path / "lines.txt"), limit=30)


def cut_short(content):
    return content[: len(content) // 2]


def one_bit_flipped(content):
    return content[:400] + bytes([content[400] ^ 1]) + content[401:]


@pytest.mark.slow
@pytest.mark.parametrize("harm", [cut_short, one_bit_flipped])
def test_a_damaged_shard_is_named_never_served_and_rebuilt_on_request(
    probe, workspace, built, bert, tmp_path, harm
):
    assert probe("features", "verify").status == probe("sql", "from activations").status == 0
    victim = next(shard for shard in shards(workspace.path) if shard.parent.name == "layer-02")
    times = victim.stat()
    victim.write_bytes(harm(victim.read_bytes()))
    os.utime(victim, ns=(times.st_atime_ns, times.st_mtime_ns))

    with pytest.raises(UserError, match=victim.name):
        built.matrix(2)
    query, check = probe("sql", "from activations"), probe("features", "verify")
    assert query.status == 2 and victim.name in query.err and "--repair" in query.err
    assert check.status == 1 and victim.name in check.out
    assert "1 shard damaged" in probe("features", "list").out

    assert probe("features", "verify", "--repair").status == 0
    Workspace(tmp_path / "sound").vectors(model=bert, corpus=tmp_path / "lines.txt", limit=30)
    assert_same_store(workspace.path, tmp_path / "sound")


def test_a_deleted_shard_is_built_again(workspace, built, bert):
    before = built.matrix(0)
    shards(workspace.path)[0].unlink()

    with pytest.raises(UserError, match="deleted while"):
        built.matrix(0)
    assert (workspace.vectors(model=bert, corpus="lines", limit=30).matrix(0) == before).all()


def test_list_show_and_rm(probe, workspace, built, bert):
    other = workspace.vectors(model=bert, corpus="lines", unit="mean", layer="1,3")
    listing = probe("features", "list").out
    assert built.feature_set in listing and "0-3" in listing and "1,3" in listing
    assert "mean" in probe("features", "show", other.feature_set[:8]).out

    assert probe("features", "rm", built.feature_set[:8]).status == 0
    assert workspace.sql("select distinct feature_set from activations").item() == other.feature_set


@pytest.mark.parametrize("name", ["..", "../corpora", "/", "", "*"])
def test_rm_takes_only_the_ids_of_sets(probe, workspace, built, name):
    before = sorted(workspace.path.rglob("*"))

    assert probe("features", "rm", name).status == 2
    assert sorted(workspace.path.rglob("*")) == before


def test_rm_does_not_follow_a_link_out_of_the_store(probe, workspace, built, tmp_path):
    folder = workspace.path / "store" / "features" / built.feature_set
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))

    assert probe("features", "rm", "--all").status == 0
    assert not folder.exists() and (tmp_path / "elsewhere" / "manifest.json").exists()


def test_stores_copied_into_one_never_serve_a_vector_twice(probe, workspace, bert, tmp_path):
    text, other = write_text(tmp_path / "lines.txt", sentences=12), Workspace(tmp_path / "other")
    workspace.vectors(model=bert, corpus=text, limit=5, layer=1)
    other.vectors(model=bert, corpus=text, limit=7, layer=1)
    shutil.copytree(other.path / "store", workspace.path / "store", dirs_exist_ok=True)

    assert workspace.sql("select count(*) from activations").item() == 7
    assert probe("features", "verify").status == 0
    for each in (workspace, other):
        each.vectors(model=bert, corpus=text, layer=1)
    assert_same_store(workspace.path, other.path)


def test_repair_keeps_a_damaged_shard_that_it_cannot_rebuild(probe, workspace, bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    workspace.vectors(model=folder, limit=3, layer=1)
    (victim,) = shards(workspace.path)[:1]
    victim.write_bytes(damaged := cut_short(victim.read_bytes()))
    shutil.rmtree(folder)

    assert probe("features", "verify", "--repair").status == 2
    assert victim.read_bytes() == damaged


def test_a_deleted_manifest_is_written_again(workspace, built, bert):
    (workspace.path / "store" / "features" / built.feature_set / "manifest.json").unlink()
    workspace.vectors(model=bert, corpus="lines", limit=30)
    assert workspace.sql('select "rows" from feature_sets').item() == 30


def test_a_later_releases_field_is_not_passed_over(probe, workspace, built):
    path = workspace.path / "store" / "features" / built.feature_set / "manifest.json"
    path.write_text(path.read_text().replace('"site":', '"novelty": 1, "site":'))
    assert "Upgrade layerprobe" in probe("features", "list").err


def test_rm_deletes_a_set_whose_manifest_is_damaged(probe, workspace, built, bert):
    workspace.vectors(model=bert, corpus="lines", unit="mean", layer=1)
    (workspace.path / "store" / "features" / built.feature_set / "manifest.json").write_text("{")

    assert "2 feature sets" in probe("features", "rm", "--all").out
    assert not shards(workspace.path)


def test_rm_during_a_build_is_an_error_and_leaves_nothing_unseen(
    probe, workspace, bert, tmp_path, monkeypatch
):
    monkeypatch.setattr(planning, "BLOCK_WORDS", 60)
    text, store, calls = write_text(tmp_path / "lines.txt"), passes.store_block, []

    def store_after_rm(*given):
        calls.append(None)
        if len(calls) == 3:
            remove_sets(workspace.store, [], everything=True)
        store(*given)

    monkeypatch.setattr(passes, "store_block", store_after_rm)
    outcome = probe("run", "surprisal", "--model", tiny_gpt2(tmp_path / "gpt2"), "--corpus", text)

    assert outcome.status == 2 and "deleted while" in outcome.err
    assert workspace.sql("from runs").is_empty()
    assert workspace.sql("select shards from feature_sets").item() == len(shards(workspace.path))


def test_rm_leaves_the_vectors_that_another_corpus_points_at(probe, workspace, bert, tmp_path):
    (path := tmp_path / "mine.txt").write_text("the cat\nthe dog\n")
    first = workspace.vectors(model=bert, corpus=path, layer=1)
    path.write_text("the cat\nthe key\n")
    second = workspace.vectors(model=bert, corpus=path, layer=1)
    expected = second.matrix(1)

    assert probe("features", "rm", first.feature_set).status == 0
    assert (second.matrix(1) == expected).all()
    assert workspace.sql("select corpus from activations")["corpus"].to_list() == ["mine"] * 2
    probe("features", "rm", second.feature_set)
    assert not list(workspace.store.vectors.iterdir())


def test_rm_by_edit_model_and_corpus(probe, workspace, built, bert, tmp_path):
    computed(workspace, "patch", model=bert, layer=1, limit=4)
    workspace.vectors(model=(gpt2 := tiny_gpt2(tmp_path / "gpt2")), corpus="lines", limit=2)

    def left_after(*flags):
        assert probe("features", "rm", *flags).status == 0
        return sorted(workspace.sql("select model, corpus from feature_sets").rows())

    assert probe("features", "rm", "--model", "misspelt").status == 2
    assert left_after("--edited") == sorted(
        [(bert, "lines"), (bert, "sample"), (str(gpt2), "lines")]
    )
    assert left_after("--model", gpt2) == [(bert, "lines"), (bert, "sample")]
    assert left_after("--corpus", "sample") == [(bert, "lines")]
    assert len(list(workspace.store.vectors.iterdir())) == 1
