"""Too little memory, and the half precision that mends it."""

import gc
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf

from features.errors import UserError
from features.extraction import devices, memory
from features.extraction.changes import Change
from features.extraction.extractor import Extractor
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import TARGETS, TEXTS, extract


@pytest.fixture(autouse=True)
def with_bfloat16(monkeypatch):
    """A processor without it still computes it, slowly."""
    for module in (devices, memory):
        monkeypatch.setattr(module, "half_precisions", lambda device: ["bfloat16"])
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow, with all that the tests have imported


@pytest.fixture
def limit_job(tmp_path, monkeypatch):
    """As SLURM does: the limit is the job's, and the process is in one of its steps."""
    (step := tmp_path / "job" / "step").mkdir(parents=True)
    (step / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    return lambda size: (step.parent / "memory.max").write_text(f"{size}\n")


def test_weights_that_cannot_fit_are_refused_unread(tmp_path, limit_job):
    sizes = {"vocab_size": 128_256, "intermediate_size": 14_336, "num_key_value_heads": 8}
    hf.LlamaConfig(**sizes).save_pretrained(tmp_path)  # Llama 3's 8.03 billion, without the files

    def refusal(**options):
        with pytest.raises(UserError) as raised:
            Extractor(ModelSpec(str(tmp_path), **options), "cpu")
        return str(raised.value)

    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(memory, "_room", lambda device: 24e9)
        assert re.search(r"32\.1 GB.*--precision bfloat16.*16\.1 GB", refusal())
        assert "--untrained" in refusal(precision="bfloat16", untrained_seed=0)
    limit_job(10**9)
    assert re.search(r"1\.0 GB.*No --precision", refusal())


def test_the_room_of_several_gpus_adds_up_once_torchs_cache_is_free(monkeypatch):
    free = [10]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (free[-1], 4000))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.append(1000))

    memory.check_fits("model", 400, "float32", torch.device("cuda"))
    with pytest.raises(UserError, match="--precision bfloat16"):
        memory.check_fits("model", 400, "float32", torch.device("cuda:1"))


def test_random_weights_are_spread_within_the_same_budget(folder_of, monkeypatch):
    spec = ModelSpec(folder_of("llama"), untrained_seed=0)
    monkeypatch.setattr(devices, "placement", lambda device: {"max_memory": {"cpu": 10**9}})
    assert Extractor(spec, "cpu").devices == ["cpu"]

    monkeypatch.setattr(devices, "placement", lambda device: {"max_memory": {"cpu": 1000}})
    with pytest.raises(UserError, match="does not fit"):
        Extractor(spec, "cpu")


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_logits_in_half_precision_are_not_rounded(folder_of, kind):
    head = Extractor(ModelSpec(folder_of(kind), precision="bfloat16"), "cpu").head
    model = hf.AutoModelForMaskedLM if kind == "bert" else hf.AutoModelForCausalLM
    model = model.from_pretrained(folder_of(kind), dtype=torch.bfloat16).requires_grad_(False)
    hidden = torch.randn(5, 32, generator=torch.Generator().manual_seed(0)).bfloat16()
    last = model.cls.predictions.transform(hidden) if kind == "bert" else hidden
    exact, forms = model.get_output_embeddings().float()(last.float()), torch.arange(10).view(5, 2)

    torch.testing.assert_close(head.logits(hidden), exact)
    torch.testing.assert_close(head.form_logits(hidden, forms), exact.gather(1, forms))


def test_a_head_that_would_round_is_refused(folder_of, monkeypatch):
    monkeypatch.setattr(hf.BertForMaskedLM, "get_output_embeddings", lambda _: None)
    extractor = Extractor(ModelSpec(folder_of("bert"), precision="bfloat16"), "cpu")
    request = Request("logits", "mask", (None,), [Reading(0, candidates=("is", "are"))])

    with pytest.raises(UserError, match="Leave out --precision"):
        extract(extractor, TARGETS, request)


@pytest.mark.parametrize(("kind", "way"), [("bert", "forward"), ("gpt2", "shared")])
def test_the_many_edits_of_one_input_are_split(folder_of, monkeypatch, caplog, kind, way):
    extractor, add = Extractor(ModelSpec(folder_of(kind)), "cpu"), np.linspace(-1, 1, 32, dtype="f")
    means = Request("hidden", "mean", (3,), [Reading(0)])
    changes = (Change(str(n), "hidden", 1, "all", {"add": n * add}) for n in range(12))
    requests = [replace(means, change=change) for change in changes]
    whole = extract(extractor, TEXTS, *requests)
    kind_of_pass = type(getattr(extractor, way))
    run = kind_of_pass.__call__

    def limited(forward, wanted):
        if len(wanted.batch) > 3:
            raise torch.OutOfMemoryError
        return run(forward, wanted)

    monkeypatch.setattr(kind_of_pass, "__call__", limited)
    for split, expected in zip(extract(extractor, TEXTS, *requests), whole, strict=True):
        np.testing.assert_allclose(split.vectors[3], expected.vectors[3], atol=1e-5)
    assert "Out of memory" in caplog.text
