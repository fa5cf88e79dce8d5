"""A place is one row of a table, which every pass follows and every model is checked against."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from features.extraction.aligned import Tokens
from features.extraction.extractor import Extractor
from features.extraction.forward import Pass
from features.extraction.places import PLACES, Place, order_of, untouched_layer
from features.extraction.requests import ModelSpec
from tests.features.extraction.plain import difference

IDS = (5, 70, 71, 72, 73)


def test_places_sort_as_the_model_computes_them():
    computed = [("hidden", 0), ("attention", 1), ("ff", 1), ("hidden", 1), ("attention", 2)]
    assert all(order_of(*one) < order_of(*other) for one, other in pairwise(computed))
    assert [untouched_layer(*tap) for tap in computed] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("kind", "fast", "module"),
    [
        ("bert", True, "encoder.layer.1.attention.output.dense"),
        ("bert", False, "encoder.layer.1.attention.output.dense"),
        ("gpt2", False, "h.1.attn.c_proj"),
    ],
)
@torch.no_grad()
def test_a_new_row_is_read_and_edited_as_by_a_plain_hook(
    monkeypatch, folder_of, plain_of, kind, fast, module
):
    row = Place("projection", 1, True, ("attention.output.dense", "attn.c_proj"), side="input")
    monkeypatch.setitem(PLACES, "new", row)
    extractor, plain, seen = (
        Extractor(ModelSpec(folder_of(kind)), "cpu", fast=fast),
        plain_of(kind),
        [],
    )

    def hook(_module, inputs):
        seen.append(inputs[0] + 1)
        return seen[-1]

    with plain.model.get_submodule(module).register_forward_pre_hook(hook):
        expected = plain.states(list(IDS), 3)
    taps, edits = [("new", 2), ("hidden", 3)], {("new", 2): lambda state: state + 1}
    found = extractor.forward(Pass([Tokens(IDS, (0,) * 5)], taps, edits=edits)).vectors

    assert extractor.fast == fast and "new" not in extractor.info.missing_sites
    assert difference(found["new", 2], seen[0][0]) < 1e-4
    assert difference(found["hidden", 3], expected) < 1e-4


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("mlp.absent", "the feed-forward projection of its architecture is not known"),
        ("mlp.c_fc", "its feed-forward projection does not give each token a vector"),
    ],
)
def test_a_row_that_does_not_fit_a_model_is_refused(monkeypatch, folder_of, module, reason):
    monkeypatch.setitem(PLACES, "ff", replace(PLACES["ff"], modules=(module,)))
    assert reason in Extractor(ModelSpec(folder_of("gpt2")), "cpu").info.missing_sites["ff"]
