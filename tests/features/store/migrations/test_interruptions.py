"""A migration that is stopped anywhere loses nothing, and goes on."""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from features import UserError, Workspace
from tests.stores import finish, start

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).parents[3] / "formats" / "format-1.zip"
# Unlike an exception, a kill leaves drafts behind and runs no `finally`. Each attempt is a fork,
# so that the tokenizer's modules are imported only once.
DIES_AT_LATER_AND_LATER_RENAMES = """
import itertools, os, signal, sys
import features.extraction.loading

for fatal in range(3, 600, 6):
    if not os.fork():
        break
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL:
        sys.exit(status)
    print("killed", flush=True)
else:
    sys.exit("It never ends.")
renames = itertools.count(1)

def die(event, _):
    if event == "os.rename" and next(renames) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_is_whole(workspace):
    for view in ("activations", "feature_sets", "sentences", "results"):
        expected = pl.read_parquet(f"expected/{view}.parquet")
        found = workspace.sql(f"from {view}")[expected.columns]
        assert_frame_equal(found, expected, check_row_order=False, check_exact=True)


def test_it_is_stopped_again_and_again(home, monkeypatch):
    def stopping(rename, renames, fatal):
        def renamed(*paths):
            if next(renames) >= fatal:
                raise KeyboardInterrupt
            return rename(*paths)

        return renamed

    for attempt in count():
        with monkeypatch.context() as patches, suppress(KeyboardInterrupt):
            renames = count()
            for name in ("rename", "replace"):
                patches.setattr(os, name, stopping(getattr(os, name), renames, 1 + attempt % 9))
            Workspace(home)
            break

    assert attempt > 10
    assert_is_whole(Workspace(home))


def test_it_is_killed_again_and_again(home):
    settings = {"prelude": DIES_AT_LATER_AND_LATER_RENAMES, "PYTHONPATH": str(ARCHIVE.parents[2])}
    out, _ = finish(start(home, "features", "list", **settings))

    assert out.count("killed") > 2
    assert_is_whole(Workspace(home))


def test_a_read_only_workspace_is_told_to_copy_itself(home, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # permissions do not bind root
    before = sorted(home.rglob("*"))

    with pytest.raises(UserError, match="Copy it to a folder"):
        Workspace(home)
    assert sorted(home.rglob("*")) == before


def test_a_damaged_shard_is_set_aside_and_its_vectors_are_built_again(home, caplog):
    for victim in home.glob("store/features/*/layer-01/*.parquet"):
        victim.write_bytes(b"lost")
    vectors = Workspace(home).vectors(model="model", corpus="lines", unit="word", limit=4)

    assert "damaged" in caplog.text and list(home.glob("store/features/*/damaged-*"))
    assert vectors.matrix(1).any()


def test_a_shard_that_is_damaged_later_is_repaired(home, probe, monkeypatch):
    monkeypatch.setenv("PROBE_HOME", str(home))
    wanted = {"model": "model", "corpus": "lines", "unit": "word", "limit": 4}
    vectors = Workspace(home).vectors(**wanted)
    expected = vectors.matrix(1)
    (victim,) = home.glob(f"store/vectors/{vectors.need.recipe.id}/layer-01/*.parquet")
    victim.write_bytes(b"lost")

    assert probe("features", "verify", "--repair").status == 0
    assert Workspace(home).vectors(**wanted).matrix(1) == pytest.approx(expected, abs=1e-5)
