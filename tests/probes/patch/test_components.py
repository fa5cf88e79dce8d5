"""`patch --site head` and `--site neuron`, beside plain hooks and autograd."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf
from polars.testing import assert_frame_equal

from features import UserError, Workspace
from features.extraction.extractor import Extractor
from probes.running.execute import execute
from tests.planting import computed, metric, planned
from tests.probes.patch.conftest import COLUMNS, NUMBER

FEW = [(f"a {text[3:]}", f"a {contrast[3:]}", *rest) for text, contrast, *rest in NUMBER[::7]]


class ByHand:
    """For texts whose words are one token each, so that word n is at position n."""

    def __init__(self, folder, site):
        self.causal, self.tokenizer = "gpt2" in folder, hf.AutoTokenizer.from_pretrained(folder)
        self.model = (hf.GPT2LMHeadModel if self.causal else hf.BertForMaskedLM).from_pretrained(
            folder
        )
        blocks = self.model.transformer.h if self.causal else self.model.bert.encoder.layer
        name = {
            "head": ("attention.output.dense", "attn.c_proj"),
            "neuron": ("output.dense", "mlp.c_proj"),
        }[site][self.causal]
        self.modules = [block.get_submodule(name) for block in blocks]
        self.width = 8 if site == "head" else 1

    def lead(self, text, answers, change=lambda layer, z: None):
        """Of the contrast's answer; and each layer's state."""
        states = []

        def hook(_, inputs):
            states.append(inputs[0])
            change(len(states), inputs[0])

        ids = self.tokenizer.encode(f"<|endoftext|>{text}" if self.causal else f"{text} [MASK]")
        with ExitStack() as hooks:
            for module in self.modules:
                hooks.enter_context(module.register_forward_pre_hook(hook))
            logits = self.model(torch.tensor([ids])).logits[0, -1 if self.causal else -2]
        first, second = (self.tokenizer.encode(f" {a}", add_special_tokens=False) for a in answers)
        return logits[second[0]] - logits[first[0]], states

    def measure(self, rows, components, at):
        """Recovery and attribution."""
        totals = np.zeros(3)
        for text, contrast, *answers in rows:
            (own, states), (other, sources) = (self.lead(t, answers) for t in (text, contrast))
            gradients = torch.autograd.grad(own, states)
            cells = [
                (layer, (0, at, slice((number - 1) * self.width, number * self.width)))
                for layer, number in components
            ]

            def put(layer, z, cells=cells, sources=sources):
                for cell in (cell for own_layer, cell in cells if own_layer == layer):
                    z[cell] = sources[layer - 1][cell]

            with torch.no_grad():
                patched = self.lead(text, answers, put)[0]
                estimate = sum(
                    ((sources[n - 1] - states[n - 1]) * gradients[n - 1])[cell].sum()
                    for n, cell in cells
                )
                totals += [patched - own, estimate, other - own]
        return totals[:2] / totals[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "site", "at", "positions"),
    [
        ("gpt2", "head", None, [4]),
        ("gpt2", "neuron", "changed", [2]),
        ("bert", "head", "all", [1, 2, 3, 4, 5]),
        ("bert", "neuron", "between", [3, 4]),
    ],
)
def test_patches_and_attributions_equal_hooks(request, patch, model, site, at, positions):
    folder, rows = request.getfixturevalue(model), FEW
    splits = ["train"] * 4 + ["test"] * 3
    table = [(*row, split) for row, split in zip(rows, splits, strict=True)]
    run = patch(table, folder, [*COLUMNS, "split"], site=site, at=at, top=3)
    by_hand, exact = ByHand(folder, site), run.metrics.filter(metric="recovery")

    estimates = run.views["attributions"].sort(pl.col("attribution").abs(), descending=True)
    assert set(exact["layer", site].rows()) == set(estimates["layer", site][:3].rows())
    for layer, number, name, estimate in estimates["layer", site, "name", "attribution"][:3].rows():
        place = {"layer": layer, site: number}
        found = [metric(run, each, **place)["value"] for each in ("recovery", "attribution")]
        assert found == pytest.approx(by_hand.measure(rows, [(layer, number)], positions), rel=0.01)
        assert estimate == pytest.approx(found[1], rel=1e-3)
        assert name == f"L{layer - 1}{site[0].upper()}{number - 1}"

    # The training items alone choose what is patched together, and the others alone test it.
    on_training = patch(rows[:4], folder, site=site, at=at, top=1).views["attributions"]
    chosen = on_training.top_k(2, by=pl.col("attribution").abs())["layer", site].rows()
    joint = metric(run, "joint_recovery", top=2)
    expected = by_hand.measure(rows[4:], chosen, positions)[0]
    assert (joint["value"], joint["n"]) == (pytest.approx(expected, rel=0.01), 3)


def test_all_heads_together_recover_all_and_noise_gives_no_finding(patch, gpt2):
    run = patch(FEW, gpt2, site="head", top="all")
    assert run.metrics.filter(metric="recovery").height == 12
    for name in ("joint_recovery", "random_recovery"):
        assert metric(run, name, top=12)["value"] == pytest.approx(1, abs=1e-3)
    assert run.result.score["metric"] == "lm_accuracy"


@pytest.mark.slow
def test_many_patches_are_made_some_items_at_a_time(patch, gpt2, tmp_path, monkeypatch):
    whole = patch(FEW, gpt2, site="head", top=2)
    monkeypatch.setattr("probes.patch.components.PATCHES_AT_ONCE", 4 * 14)
    monkeypatch.setattr("features.building.planning.EDITS_A_WORD", 14 / 4096)
    edits, run = [], Extractor.run

    def counting(extractor, job, *others):
        edits.append(sum(len(plan.places) for plan in job.plans if plan.request.change))
        return run(extractor, job, *others)

    monkeypatch.setattr(Extractor, "run", counting)
    options = {"corpus": tmp_path / "items.csv", "model": gpt2, "site": "head", "top": 2}
    stored, result = execute("patch", Workspace(tmp_path / "in parts"), options)

    assert max(edits) < 2 * 14
    assert_frame_equal(result.metrics(), whole.metrics, abs_tol=1e-3)
    assert all(each.endswith(f" {len(FEW)} rows") for each in stored.record.features.values())


def test_the_one_head_that_carries_the_answer_is_found(patch, wired):
    run = patch(NUMBER, wired, site="head", top=2)
    assert "L0H0" in run.result.finding
    assert (run.result.score["head"], run.result.score["value"]) == (1, pytest.approx(1, abs=1e-3))
    others = run.metrics.filter(pl.col("head") > 1)
    assert others["value"].abs().max() < 1e-6
    assert metric(run, "random_recovery", top=1)["value"] < 0.7
    assert metric(run, "joint_recovery", top=1)["low"] > 0.7
    for draw, _ in run.result.figures.values():
        draw()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 3}, "Add --site head"),
        ({"site": "head", "direction": "mean"}, "Leave it out"),
        ({"site": "head", "top": 0}, "number from 1"),
        ({"site": "neuron", "top": "all"}, "too many"),
        ({"site": "head", "layer": 0}, "no layer 0"),
    ],
)
def test_what_cannot_be_meant_is_refused(workspace, gpt2, options, message):
    with pytest.raises(UserError, match=message):
        planned(workspace, "patch", model=gpt2, limit=5, **options)


@pytest.mark.slow
def test_gpt2_has_the_heads_of_the_indirect_object_circuit(workspace):
    """The values come from plain hooks and autograd."""
    corpus = Path(__file__).parents[2] / "cases/ioi.csv"
    options = {"model": "openai-community/gpt2", "site": "head", "top": 3, "layer": "9-11"}
    run = computed(workspace, "patch", corpus=corpus, **options)
    expected = {(11, 8): (-0.4925, -0.4442), (10, 10): (0.2039, 0.3527), (9, 7): (0.2642, 0.3093)}
    for (layer, head), values in expected.items():
        found = (metric(run, name, layer=layer, head=head) for name in ("recovery", "attribution"))
        assert [row["value"] for row in found] == pytest.approx(values, abs=0.005)
