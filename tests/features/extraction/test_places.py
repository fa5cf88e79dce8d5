"""A place is one row of a table, which every pass follows and every model is checked against."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch
import transformers as hf

from features.extraction.extractor import Extractor
from features.extraction.places import PLACES, order_of, untouched_layer
from features.extraction.requests import ModelSpec
from tests.features.extraction.architectures import ARCHITECTURES
from tests.features.extraction.plain import difference


def test_places_sort_as_the_model_computes_them():
    computed = [("hidden", 0), *((place, 1) for place in ("attention", "head", "neuron", "ff"))]
    computed += [("hidden", 1), ("attention", 2)]
    assert all(order_of(*one) < order_of(*other) for one, other in pairwise(computed))
    assert [untouched_layer(*tap) for tap in computed] == [0, 0, 0, 0, 0, 1, 1]


@torch.no_grad()
def test_a_head_is_its_attention_over_the_values_that_its_group_shares(workspace, tmp_path):
    folder = ARCHITECTURES["llama"].save(tmp_path / "llama")
    (tmp_path / "text.txt").write_text("a cat sleeps\n")
    found = workspace.vectors(model=folder, corpus=tmp_path / "text.txt", site="head", unit="end")

    model = hf.AutoModel.from_pretrained(folder, attn_implementation="eager")
    ids = [0, *hf.AutoTokenizer.from_pretrained(folder)("a cat sleeps").input_ids]
    output = model(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    block = model.layers[1]
    values = block.self_attn.v_proj(block.input_layernorm(output.hidden_states[1][0])).split(16, 1)
    expected = [output.attentions[1][0, head, -1] @ values[head // 2] for head in range(4)]

    info = found.model.info
    assert (info.heads, info.head_dim, info.neurons) == (4, 16, 64)
    assert difference(found.matrix(2).reshape(4, 16), torch.stack(expected)) < 1e-4
    last_head = workspace.sql("select vector[49:64] from activations where layer = 2").item()
    assert difference(last_head.to_numpy(), expected[3]) < 1e-4


def test_a_projection_whose_input_does_not_give_its_output_is_refused(folder_of, monkeypatch):
    def differs_inside_the_block(self, rows):
        return rows @ self.weight + self.bias + (rows.dim() == 3) * torch.arange(self.nf)

    monkeypatch.setattr(hf.pytorch_utils.Conv1D, "forward", differs_inside_the_block)
    missing = Extractor(ModelSpec(folder_of("gpt2")), "cpu", fast=False).info.missing_sites
    assert "layer's output" in missing["head"] and "layer's output" in missing["neuron"]


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("mlp.absent", "is not known"),
        ("mlp.c_fc", "each token a vector"),
    ],
)
def test_a_row_that_does_not_fit_a_model_is_refused(monkeypatch, folder_of, module, reason):
    monkeypatch.setitem(PLACES, "ff", replace(PLACES["ff"], modules=(module,)))
    assert reason in Extractor(ModelSpec(folder_of("gpt2")), "cpu").info.missing_sites["ff"]
