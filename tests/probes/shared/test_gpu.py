"""A fit on a GPU that is too full. The GPU is a stand-in: the arithmetic is the CPU's."""

import gc

import numpy as np
import pytest
import torch

from features.vectors import models
from probes.shared.classifiers import logistic
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear


@pytest.mark.parametrize(
    ("room", "ends_as"), [(2, ("cuda", False)), (1, ("cuda", True)), (0, ("cpu", True))]
)
def test_a_fit_takes_less_room_until_it_fits(monkeypatch, caplog, room, ends_as):
    x = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    data, ran_as = Data(x, (x[:, 0] > 0).astype(int)), []
    expected = fit_linear(data, data, 2).log_probabilities(x)

    def on_a_small_gpu(x, device, streamed):
        if device == "cuda" and len(models._loaded) + (1 if streamed else 2) > room:
            raise torch.OutOfMemoryError
        ran_as.append((device, streamed))
        return logistic._products_on(torch.device("cpu"), x, streamed)

    monkeypatch.setattr(logistic, "_products", on_a_small_gpu)
    monkeypatch.setattr(logistic, "PART_ROWS", 25)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow, with all that the tests have imported
    monkeypatch.setattr(models, "_loaded", {"a model": None})

    fitted = fit_linear(data.for_one_fit(np.ones(60, bool)), data, 2, "cuda")  # it is overwritten
    np.testing.assert_allclose(fitted.log_probabilities(x), expected, atol=1e-4)
    assert ran_as == [ends_as]
    assert ("CPU" in caplog.text) == (room == 0)
