"""A fit on a GPU that is too full. The GPU is a stand-in: the arithmetic is the CPU's."""

import gc

import numpy as np
import pytest
import torch

from features.vectors import models
from probes.shared.classifiers import logistic
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear


@pytest.mark.parametrize(("fits_alone", "ends_on"), [(True, "cuda"), (False, "cpu")])
def test_the_model_makes_room_or_the_cpu_takes_over(monkeypatch, caplog, fits_alone, ends_on):
    x = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    data, products, ran_on = Data(x, (x[:, 0] > 0).astype(int)), logistic._products, []
    expected = fit_linear(data, data, 2).log_probabilities(x)

    def on_a_small_gpu(x, device):
        if device == "cuda" and (models._loaded or not fits_alone):
            raise torch.OutOfMemoryError
        ran_on.append(device)
        return products(x, "cpu")

    monkeypatch.setattr(logistic, "_products", on_a_small_gpu)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow, with all that the tests have imported
    monkeypatch.setattr(models, "_loaded", {"a model": None})

    fitted = fit_linear(data.for_one_fit(np.ones(60, bool)), data, 2, "cuda")  # it is overwritten
    np.testing.assert_allclose(fitted.log_probabilities(x), expected, atol=1e-4)
    assert ran_on == [ends_on]
    assert ("CPU" in caplog.text) == (ends_on == "cpu")
