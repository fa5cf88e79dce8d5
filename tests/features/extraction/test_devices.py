import sys

import pytest
import torch

from features.errors import UserError
from features.extraction.devices import placement, resolve_device, unused_gpu


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_takes_the_fastest_device_present(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert resolve_device("auto") == torch.device(chosen)


@pytest.mark.parametrize("name", ["gpu", "cuda:99", ""])
def test_an_unknown_or_absent_device_is_refused(name):
    with pytest.raises(UserError, match=f"--device {name} is not available.*cpu"):
        resolve_device(name)


def test_weights_go_straight_to_the_gpu_and_on_to_the_next(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (1000 * (gpu + 1), 4000))
    spread = {"device_map": "sequential", "max_memory": {0: 850, 1: 1700}}

    assert placement(torch.device("cuda")) == spread
    assert placement(torch.device("cuda:1")) == {"device_map": {"": torch.device("cuda:1")}}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_a_gpu_that_torch_cannot_use_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert unused_gpu() is None

    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-1)'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "(GPU 0: Tesla T4), but torch" in unused_gpu()
