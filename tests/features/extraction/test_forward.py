"""Every forward pass can read at a layer, edit at a layer, start from one, and apply the head."""

import pytest
import torch

from features.extraction.aligned import Tokens
from features.extraction.forward import Pass, Start, agree
from tests.features.extraction.plain import difference

BATCH = [Tokens((5, 70, 71, 72, 73), (0,) * 5), Tokens((5, 80, 81), (0,) * 3)]
PATHS = [("bert", True), ("bert", False), ("gpt2", False), ("t5", False)]
LAST = ("hidden", 3)
FINAL_NORMS = {"bert": None, "gpt2": "ln_f", "llama": "norm"}


def last_states(plain):
    return torch.cat([torch.from_numpy(plain.states(list(each.ids), 3)) for each in BATCH])


@pytest.mark.parametrize(("kind", "packed"), PATHS)
@pytest.mark.parametrize("layer", range(4))
def test_a_pass_goes_on_from_the_state_that_it_is_given(
    extractor_of, plain_of, kind, packed, layer
):
    forward = extractor_of(kind, fast=packed).forward
    hidden = forward(Pass(BATCH, [("hidden", layer)])).vectors["hidden", layer]
    others = [Tokens(tokens.ids[::-1], tokens.types) for tokens in BATCH]
    found = forward(Pass(others, [LAST], start=Start(layer, hidden)))

    assert difference(found.vectors[LAST], last_states(plain_of(kind))) < 1e-4


def test_only_the_layers_between_the_start_and_the_deepest_read_run(extractor_of):
    forward, ran = extractor_of("gpt2").forward, []
    wanted = Pass(BATCH, [("hidden", 2)], start=Start(1, torch.ones(8, 32)))
    forward(wanted)  # the first such pass tries out whether layers can be skipped
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, output: ran.append(type(module).__name__)
    ):
        forward(wanted)
    assert ran.count("GPT2MLP") == 1


def test_the_general_pass_still_works_beside_the_fast_one(extractor_of):
    extractor, wanted = extractor_of("bert"), Pass(BATCH, [LAST])
    assert extractor.fast
    assert agree(extractor.forward(wanted).vectors[LAST], extractor.general(wanted).vectors[LAST])


@pytest.mark.parametrize("kind", FINAL_NORMS)
@torch.no_grad()
def test_the_head_applies_the_final_norm_below_the_last_layer(extractor_of, plain_of, kind):
    extractor, model = extractor_of(kind), plain_of(kind).language_model
    output = model(input_ids=torch.tensor([BATCH[0].ids]), output_hidden_states=True)
    lower, last = output.hidden_states[1][0], output.hidden_states[3][0]
    norm = FINAL_NORMS[kind] and model.base_model.get_submodule(FINAL_NORMS[kind])
    expected = model.lm_head(norm(lower)) if norm else model.cls(lower)

    assert difference(extractor.head.logits(lower, 1), expected) < 1e-4
    assert difference(extractor.head.logits(last, 3), output.logits[0]) < 1e-4


def test_a_check_in_half_precision_still_finds_an_error_of_five_per_cent():
    exact = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))
    assert agree(exact, exact.bfloat16()) and not agree(1.05 * exact, exact.bfloat16())
