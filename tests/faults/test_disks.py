import json
import os
import shutil
from collections import namedtuple
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

from features import Workspace
from tests.stores import assert_same_store, finish, start, write_text


def test_a_disk_too_small_is_refused_beforehand(probe, workspace, bert, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    outcome = probe("features", "build", "--model", bert)

    assert outcome.status == 2 and "1.0 kB free" in outcome.err and "--limit" in outcome.err
    assert workspace.sql("from feature_sets").is_empty()


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_disk_that_fills_up_is_named_and_the_build_resumes(probe, workspace, bert, tmp_path):
    corpus = write_text(tmp_path / "lines.txt", sentences=1500)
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


def test_a_read_only_store_serves_what_it_has_and_names_the_cause_otherwise(workspace, bert):
    workspace.vectors(model=bert, limit=5)
    for path in [workspace.path, *workspace.path.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    # Root ignores permissions until it gives up that capability.
    obey_permissions = """
import ctypes, os
if os.geteuid() == 0:
    header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
"""

    def read_only(*arguments, status=0):
        return finish(start(workspace.path, *arguments, prelude=obey_permissions), status)

    build = ("features", "build", "--model", bert, "--unit", "cls", "--limit")
    try:
        out, _ = read_only("sql", "select count(*) as n from activations", "--format", "json")
        assert json.loads(out) == [{"n": 20}]
        assert "Nothing to build" in read_only(*build, 5)[0]
        _, err = read_only(*build, 6, status=2)
        assert "read-only" in err and "PROBE_HOME" in err and "Traceback" not in err
    finally:
        for path in [workspace.path, *workspace.path.rglob("*")]:
            path.chmod(path.stat().st_mode | 0o200)


@pytest.mark.parametrize(
    "command", [["sql", "select 1"], ["features", "list"], ["run", "agreement"]]
)
def test_a_store_of_a_newer_format_is_refused_by_name(probe, workspace, command):
    (workspace.path / "store" / "manifest.json").write_text('{"format_version": 99}')
    outcome = probe(*command)

    assert outcome.status == 2 and "version 99" in outcome.err and "Upgrade" in outcome.err
