import errno
import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from features import UserError, Workspace
from features.store.shards import list_shards, save_shard
from tests.tiny_models import tiny_bert


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused_at_once(tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    (tmp_path / "lines.txt").write_text("a dog\n")
    with pytest.raises(UserError, match=r"does not support locks.*PROBE_HOME"):
        Workspace(tmp_path).corpus(tmp_path / "lines.txt")


def test_a_block_that_is_built_again_has_only_its_last_shard(tmp_path):
    for rows in (2, 1):  # as a sampled reply may come out on another device
        save_shard(tmp_path, "a" * 16, rows, b"x" * rows)
    assert list_shards(tmp_path)["a" * 16].read() == b"x"


def test_a_corpus_is_not_replaced_where_letter_case_is_ignored(empty_workspace):
    first = empty_workspace.add_corpus("ewt", ["a dog"])
    with suppress(FileExistsError):
        (empty_workspace.store.corpora / "EWT").symlink_to("ewt")
    with pytest.raises(UserError, match="same name"):
        empty_workspace.add_corpus("EWT", ["a cat"])
    assert empty_workspace.corpus("ewt").hash == first.hash


def test_weights_overwritten_in_place_are_noticed_where_ctime_is_creation(
    workspace, tmp_path, monkeypatch
):
    folder, stat = tiny_bert(tmp_path / "model", seed=1), Path.stat

    def as_on_windows(path, **options):
        real = stat(path, **options)
        facts = {name: getattr(real, name) for name in dir(real) if name.startswith("st_")}
        return SimpleNamespace(**facts | {"st_ctime_ns": 0}) if path.parent == folder else real

    monkeypatch.setattr(Path, "stat", as_on_windows)
    before = workspace.vectors(model=folder, limit=2, layer=1)
    after = workspace.vectors(model=tiny_bert(folder, seed=2), limit=2, layer=1)
    assert before.model.revision != after.model.revision
