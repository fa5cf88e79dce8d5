import ctypes
import os
import shutil
from collections import namedtuple
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

from features import Workspace
from tests.stores import assert_same_store, write_text

pytestmark = pytest.mark.slow


def test_a_disk_too_small_is_refused_beforehand(probe, workspace, bert, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    outcome = probe("features", "build", "--model", bert)

    assert outcome.status == 2 and "1.0 kB free" in outcome.err and "--limit" in outcome.err
    assert workspace.sql("from feature_sets").is_empty()


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_disk_that_fills_up_is_named_and_the_build_resumes(
    probe, workspace, bert, tmp_path, monkeypatch
):
    monkeypatch.setattr("features.building.planning.BLOCK_WORDS", 100)
    corpus = write_text(tmp_path / "lines.txt")
    workspace.vectors(model=bert, corpus=corpus, limit=3)
    write, calls = Path.write_bytes, count()

    def fill_up(path, data):
        """From the third shard on, the bytes go to the device that is always full."""
        if next(calls) >= 2:
            path.symlink_to("/dev/full")
        return write(path, data)

    with patch.object(Path, "write_bytes", fill_up):
        outcome = probe("features", "build", "--model", bert, "--corpus", corpus)
    assert outcome.status == 2 and "disk is full" in outcome.err
    assert not list(workspace.path.rglob("*.draft"))

    for home in (workspace.path, tmp_path / "roomy"):
        Workspace(home).vectors(model=bert, corpus=corpus)
    assert_same_store(workspace.path, tmp_path / "roomy")


@contextmanager
def obeying_permissions():
    """Root ignores them, until its thread puts its capabilities aside."""
    if os.geteuid() != 0:
        yield
        return
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0)
    held = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable; in two halves
    assert libc.capget(header, held) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(0, *held[1:3], 0, *held[4:])) == 0
    try:
        yield
    finally:
        libc.capset(header, held)


@pytest.mark.parametrize("large", [10**6, 0], ids=["small", "large"])
def test_a_read_only_store_serves_what_it_has_and_names_the_cause_otherwise(
    probe, workspace, bert, monkeypatch, large
):
    workspace.vectors(model=bert, limit=5)
    monkeypatch.setattr("features.store.corpus.LARGE", large)
    paths = [workspace.path, *workspace.path.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    build = ("features", "build", "--model", bert, "--unit", "cls", "--limit")
    with obeying_permissions():
        counted = probe("sql", "select count(*) as n from activations", "--format", "json")
        stored, more = probe(*build, 5), probe(*build, 6)
    for path in paths:
        path.chmod(path.stat().st_mode | 0o200)

    assert counted.json() == [{"n": 20}] and "Nothing to build" in stored.out
    assert more.status == 2 and "read-only" in more.err and "PROBE_HOME" in more.err


@pytest.mark.parametrize(
    "command", [["sql", "select 1"], ["features", "list"], ["run", "agreement"]]
)
def test_a_store_of_a_newer_format_is_refused_by_name(probe, workspace, command):
    (workspace.path / "store" / "manifest.json").write_text('{"format_version": 99}')
    outcome = probe(*command)

    assert outcome.status == 2 and "version 99" in outcome.err and "Upgrade" in outcome.err
