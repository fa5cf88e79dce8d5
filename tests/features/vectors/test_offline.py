"""The hub is needed for a name's first build at most. Here it is a closed loopback port."""

import json
import shutil

import numpy as np
import pytest

from tests.stores import finish, start
from tests.tiny_models import tiny_bert

NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
sys.modules["transformers"] = sys.modules["huggingface_hub"] = None
"""


def publish(tmp_path, commit, seed):
    """Put weights in the hub's local cache, as the latest of lab/model."""
    cached = tmp_path / "cache" / "models--lab--model"
    folder = tiny_bert(cached / "snapshots" / commit, seed=seed)
    (cached / "refs").mkdir(exist_ok=True)
    (cached / "refs" / "main").write_text(commit)
    return folder


def test_an_unreachable_hub_is_named_and_leaves_nothing(probe, workspace, closed_hub):
    outcome = probe("run", "agreement", "--model", "lab/model")

    assert outcome.status == 2 and "hub cannot be reached" in outcome.err
    assert workspace.sql("select 1 from runs union all select 1 from feature_sets").is_empty()


@pytest.mark.slow
@pytest.mark.tracked
def test_built_features_need_no_network_cache_or_transformers(
    probe, workspace, closed_hub, tmp_path, undrawn
):
    publish(tmp_path, "a" * 40, seed=1)
    run = ("run", "agreement", "--model", "lab/model", "--limit", 200, "--json")
    before = probe(*run, "--layer", 1).json()
    shutil.rmtree(tmp_path / "cache")

    offline = {"prelude": NO_NETWORK, "HF_ENDPOINT": closed_hub, "HF_HOME": str(tmp_path / "none")}
    out, err = finish(start(workspace.path, *run, "--layer", 1, **offline))
    assert json.loads(out)["metrics"] == before["metrics"] and "Cannot log" not in err
    more = probe(*run, "--limit", 300)
    assert more.status == 2 and "hub cannot be reached" in more.err


@pytest.mark.slow
def test_a_hub_name_stays_at_its_first_commit(workspace, closed_hub, tmp_path):
    first = publish(tmp_path, "a" * 40, seed=1)
    workspace.vectors(model="lab/model", limit=3)
    second = publish(tmp_path, "b" * 40, seed=2)

    for name, folder in {"lab/model": first, "lab/model@main": second}.items():
        named, plain = (workspace.vectors(model=each, limit=6) for each in (name, folder))
        assert named.model.revision == folder.name
        np.testing.assert_allclose(named.matrix(3), plain.matrix(3), atol=1e-5)
