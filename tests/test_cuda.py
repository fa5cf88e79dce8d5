"""A GPU gives what the CPU gives."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from polars.testing import assert_frame_equal

from features import Workspace
from features.extraction.extractor import Extractor
from features.extraction.memory import free_memory
from features.extraction.requests import ModelSpec, Reading, Request
from probes.shared.classifiers.fitted import Data
from probes.shared.classifiers.linear import fit_linear
from probes.shared.classifiers.mlp import fit_mlp
from probes.structural.projection import Sentences, fit_projection
from probes.tpdn.network import fit_network
from probes.tpdn.roles import Bindings
from tests import tiny_models
from tests.features.extraction.plain import Plain, difference, every_request, extract, marked
from tests.planting import computed
from tests.probes.test_every_probe import every_probe, quick

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]
both_kinds = pytest.mark.parametrize("kind", ["bert", "gpt2"])


@pytest.fixture
def model(kind, tmp_path):
    return str(getattr(tiny_models, f"tiny_{kind}")(tmp_path / kind))


@contextmanager
def room_for(size):
    """So many bytes more than this process holds on the GPU."""
    free_memory()
    room = torch.cuda.memory_reserved() + size
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "llama", "t5"])
def test_every_site_and_unit_equals_a_plain_pass_on_the_cpu(model):
    extractor, plain = Extractor(ModelSpec(model), "cuda"), Plain(model)
    inputs, requests = every_request(extractor.info)

    for request, result in zip(requests, extract(extractor, inputs, *requests), strict=True):
        assert plain.largest_difference(inputs, request, result) < 1e-4, request


@every_probe
@both_kinds
def test_a_probe_reports_alike(workspace, model, tmp_path, brief_training, name):
    other = Workspace(shutil.copytree(workspace.path, tmp_path / "other"))
    on_cpu = computed(workspace, name, **quick(name, model), device="cpu")
    on_gpu = computed(other, name, **quick(name, model), device="cuda")

    assert_frame_equal(on_cpu.metrics, on_gpu.metrics, abs_tol=1e-3, rel_tol=1e-3)


@pytest.mark.parametrize(
    "fit",
    [fit_linear, lambda *data, device: fit_mlp(*data, seed=0, device=device)],
    ids=["linear", "mlp"],
)
def test_a_classifier_is_fitted_alike(fit):
    draw = np.random.default_rng(0)
    y = draw.integers(3, size=900)
    x = (draw.normal(size=(900, 20)) + draw.normal(size=(3, 20))[y] / 2).astype(np.float32)
    data = Data(x[:600], y[:600]), Data(x[600:], y[600:]), 3
    on_cpu, on_gpu = fit(*data, device="cpu"), fit(*data, device="cuda")

    assert on_cpu.settings == on_gpu.settings
    np.testing.assert_allclose(on_cpu.log_probabilities(x), on_gpu.log_probabilities(x), atol=1e-2)


@both_kinds
@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precision_differs_by_its_rounding(model, precision):
    extractor = Extractor(ModelSpec(model, precision=precision), "cuda")
    inputs, requests = every_request(extractor.info)
    requests = [request for request in requests if request.site in ("hidden", "ff")]
    plain, rounding = Plain(model), torch.finfo(getattr(torch, precision)).eps

    assert extractor.fast or extractor.shared
    for request, result in zip(requests, extract(extractor, inputs, *requests), strict=True):
        assert 0 < plain.largest_difference(inputs, request, result) < 10 * rounding


@both_kinds
def test_a_batch_too_large_for_the_memory_is_split(kind, tmp_path, caplog):
    folder = getattr(tiny_models, f"tiny_{kind}")(tmp_path, dim=512)
    words = np.random.default_rng(0).choice(["the", "dog", "is", "here"], (400, 40))
    inputs = [marked(" ".join(each)) for each in words]
    means = Request("hidden", "mean", (3,), [Reading(index) for index in range(len(inputs))])
    extractor = Extractor(ModelSpec(str(folder)), "cuda", batch_tokens=16384)
    (whole,) = extract(extractor, inputs, means)

    with room_for(100e6):
        (split,) = extract(extractor, inputs, means)

    assert "Out of memory" in caplog.text
    assert difference(split.vectors[3], whole.vectors[3]) < 1e-4


def _linear(x, y):
    return fit_linear(Data(x, y), Data(x[:500], y[:500]), 2, "cuda").log_probabilities(x[:500])


def _mlp(x, y):
    fitted = fit_mlp(Data(x, y), Data(x[:500], y[:500]), 2, seed=0, device="cuda")
    return fitted.log_probabilities(x[:500])


def _structural(x, y):
    data = Sentences(np.split(x, len(x) // 50), np.split(y, len(x) // 50))
    return fit_projection(data, data, rank=2, seed=0, device="cuda")


def _tpdn(x, y):
    each = np.arange(len(x))
    bindings = Bindings(sentences=each, fillers=y, roles=each % 2, embeddings=x[:2, :4])
    return fit_network(bindings, x, (each > 500, each < 500, each < 500), 0, "cuda").predictions


@pytest.mark.parametrize("fit", [_linear, _mlp, _structural, _tpdn])
def test_a_fit_too_large_for_the_memory_stays_on_the_gpu(brief_training, caplog, fit):
    x = np.random.default_rng(0).standard_normal((100_000, 256), np.float32)
    y = (x[:, 0] > x[:, 1] ** 2).astype(int)
    whole = fit(x, y)
    with room_for(x.nbytes / 2):
        streamed = fit(x, y)

    assert "a batch at a time" in caplog.text
    assert "CPU" not in caplog.text
    np.testing.assert_allclose(streamed, whole, atol=1e-2, rtol=1e-2)
