import socket

import pytest


@pytest.fixture
def empty_workspace(loads, tmp_path, monkeypatch):
    """Without the sample and MLflow's database, which take seconds to make."""
    from features import Workspace

    monkeypatch.setenv("PROBE_HOME", str(tmp_path / "home"))
    return Workspace()


@pytest.fixture
def use_hub(tmp_path, monkeypatch):
    """Points the hub's client at a loopback port, with an empty cache."""
    from huggingface_hub import constants

    def use(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")

    return use


@pytest.fixture
def closed_hub(use_hub):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        use_hub(deaf.getsockname()[1])
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"
