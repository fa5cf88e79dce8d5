import pytest
import torch

from features.errors import UserError
from features.extraction.devices import resolve_device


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
