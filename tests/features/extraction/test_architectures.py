"""Every architecture against plain transformers: one text at a time, with hooks."""

from contextlib import ExitStack
from dataclasses import replace

import polars as pl
import pytest
import torch
import transformers as hf

from features.errors import UserError
from features.extraction import prefixes
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec, Reading, Request
from features.extraction.sites import kind_of
from features.vectors.edits import Edit
from tests.features.extraction.architectures import ARCHITECTURES, CAUSAL, LOCAL, TWO_STACKS, WINDOW
from tests.features.extraction.plain import difference, extract, marked

QUICK = ("bert", "deberta-v2", "t5", "gpt2", "llama", "phi3", "gemma4-small")
SITES = ("hidden", "ff", "neuron", "head")
WORDS = ["a", "cat", "and", "the", "dog", "see", "some", "birds"] * 8
# One token a word, and one or two around them. The short ones begin alike.
SHORT = [" ".join(WORDS[:length]) for length in (2, LOCAL - 2)] + ["a dog and the cat"]
LONG = [" ".join(WORDS[:length]) for length in (LOCAL - 1, LOCAL, WINDOW - 2)]


class Case:
    def __init__(self, architecture, folder):
        self.architecture, self.extractor = architecture, Extractor(ModelSpec(folder), "cpu")
        self.tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        model = architecture.loader.from_pretrained(folder, attn_implementation="eager")
        self.model = model.get_encoder() if architecture.loader is TWO_STACKS else model
        self.is_causal = architecture.loader is CAUSAL

    def ids(self, text):
        return [0] * self.is_causal + self.tokenizer(text).input_ids

    def module(self, site, layer):
        """Whose input or output is the site. None if the site is to be refused."""
        ff, attention = self.architecture.ff, self.architecture.attention
        part = {"hidden": "", "ff": ff, "neuron": ff, "head": attention}[site]
        if part is None or self.architecture.blocks is None:
            return None
        return self.model.get_submodule(self.architecture.blocks)[layer - 1].get_submodule(part)

    def hook(self, site, layer, change):
        def after(_module, _inputs, output):
            return (change(output[0]), *output[1:]) if type(output) is tuple else change(output)

        module = self.module(site, layer)
        if site in ("neuron", "head"):
            return module.register_forward_pre_hook(lambda _, inputs: change(inputs[0]))
        return module.register_forward_hook(after)

    @torch.no_grad()
    def output(self, ids):
        return self.model(torch.tensor([ids]), output_hidden_states=True)

    def states(self, ids, site):
        """By layer."""
        if site == "hidden":
            return dict(enumerate(state[0] for state in self.output(ids).hidden_states))
        seen = []

        def note(state):
            seen.append(state.reshape(len(ids), -1).clone())
            return state

        with ExitStack() as hooks:
            for layer in (1, 2, 3):
                hooks.enter_context(self.hook(site, layer, note))
            self.output(ids)
        return dict(enumerate(seen, 1))

    def read(self, texts, request, feed=None):
        if not request.readings:
            request = replace(request, readings=[Reading(n) for n in range(len(texts))])
        return extract(self.extractor, list(map(marked, texts)), request, feed=feed)[0].vectors


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
        for name in ARCHITECTURES
    ],
)
def case(request, tmp_path_factory):
    architecture = ARCHITECTURES[request.param]
    return Case(architecture, architecture.save(tmp_path_factory.mktemp(request.param)))


def test_each_site_is_right_whatever_the_batch_or_is_refused(case):
    for site in SITES:
        if site != "hidden" and case.module(site, 1) is None:
            with pytest.raises(UserError, match=f"has no site {site}: "):
                case.read(SHORT, Request(site, "subword", (1,), []))
            continue
        plain = [case.states(case.ids(text), site) for text in SHORT + LONG]
        for texts in (SHORT, SHORT + LONG):
            found = case.read(texts, Request(site, "subword", tuple(plain[0]), []))
            for layer, vectors in found.items():
                expected = torch.cat([each[layer] for each in plain[: len(texts)]])
                assert difference(vectors, expected) < 1e-4, (site, layer, len(texts))


def test_the_model_is_described_and_its_shortcut_taken(case):
    info, shared = case.extractor.info, case.extractor.shared
    assert (info.depth, info.dim, info.window, info.causal) == (3, 32, WINDOW, case.is_causal)
    assert (shared is not None) == (info.architecture in prefixes.ARCHITECTURES)
    assert not info.warnings
    for site, width in {"head": info.heads * info.head_dim, "neuron": info.neurons}.items():
        assert width == (case.states([9], site)[1].shape[1] if case.module(site, 1) else 0)
    assert info.heads == 4 or "head" in info.missing_sites


def test_a_text_beyond_the_window_is_cut_to_it(case):
    text, request = " ".join(WORDS), Request("hidden", "subword", (3,), [])
    ids = case.ids(text)
    ends = ids[-1:] if ids[-1] in case.tokenizer.all_special_ids else []
    expected = case.states(ids[: WINDOW - len(ends)] + ends, "hidden")[3]
    assert difference(case.read([text], request, Feed(long="truncate"))[3], expected) < 1e-4


def test_the_output_head_is_the_models_own(case):
    if case.architecture.loader is TWO_STACKS:
        assert "logits" in case.extractor.info.missing_sites
    elif case.is_causal:
        found = case.read(SHORT + LONG, Request("scores", "pair", (3,), []))[3][:, 0]
        for ids, score in zip(map(case.ids, SHORT + LONG), found, strict=True):
            each = case.output(ids).logits[0].log_softmax(1)[range(len(ids) - 1), ids[1:]]
            assert score == pytest.approx(each.sum().item(), 1e-5)
    else:
        output = case.output(case.ids(SHORT[0]))
        with torch.no_grad():
            found = case.extractor.head.logits(output.hidden_states[3][0])
        assert difference(found, output.logits[0]) < 1e-4


def test_an_edit_equals_a_plain_hook(case):
    for site in (site for site in SITES if case.module(site, 2)):
        ids = list(map(case.ids, SHORT))
        shift = torch.linspace(-2, 2, case.states(ids[0], site)[2].shape[1])
        untouched = torch.cat([case.states(each, "hidden")[3] for each in ids])
        with case.hook(site, 2, shift.add):
            expected = torch.cat([case.states(each, "hidden")[3] for each in ids])
        change = Edit(2, "all", site=site, add=shift.numpy()).change
        found = case.read(SHORT, Request("hidden", "subword", (3,), [], change=change))[3]
        assert difference(found, expected) < 1e-4 < 0.01 < difference(untouched, expected), site


@pytest.mark.parametrize("site", ["head", "neuron"])
def test_attribution_equals_autograd(case, site):
    if not case.module(site, 1) or case.architecture.loader is TWO_STACKS:
        return
    texts, forms = ["a cat by me is", "a dog by me is", "a bird is"], ("are", "is")
    inputs = [marked(text, target=text.count(" ")) for text in texts]
    words = pl.DataFrame({"example_id": [1], "word_id": [1]})
    change = Edit(1, words, site=site, source=words).change
    readings = [Reading(0, None, None, forms, (1, 3), 1), Reading(2, None, None, forms, (1,), 0)]
    unit = "before" if case.is_causal else "mask"
    request = Request(f"{site}_attribution", unit, (1, 2, 3), readings, change=change)
    found = extract(case.extractor, inputs, request)[0].vectors

    ending = "" if case.is_causal else " [MASK]"
    ids = [case.ids(text.rpartition(" ")[0] + ending) for text in texts]
    first, second = (case.tokenizer.encode(f" {f}", add_special_tokens=False)[0] for f in forms)
    for row, (own, source, at) in enumerate([(0, 1, [2, 4]), (2, 0, [2])]):
        for layer, theirs in case.states(ids[source], site).items():
            shift = torch.zeros(len(ids[own]), theirs.shape[1], requires_grad=True)
            with case.hook(site, layer, shift.add):
                logits = case.model(torch.tensor([ids[own]])).logits[
                    0, -1 if case.is_causal else -2
                ]
            (gradient,) = torch.autograd.grad(logits[first] - logits[second], shift)
            effects = (theirs[at] - case.states(ids[own], site)[layer][at]) * gradient[at]
            expected = effects.view(len(at), 4 if site == "head" else len(effects.T), -1).sum(
                (0, 2)
            )
            assert found[layer][row] == pytest.approx(expected.numpy(), rel=1e-3, abs=1e-5)


def test_patching_the_changed_word_at_layer_0_recovers_all_or_is_refused(case):
    texts, info = ["a cat sleeps here", "a dog sleeps here"], case.extractor.info
    words = pl.DataFrame({"sentence_id": [1], "word_id": [2]})
    edit = Edit(0, words, source=pl.DataFrame({"sentence_id": [1], "source_id": [2]}))
    readings = [Reading(0, edited=(1,), source=1)]

    def patched():
        edit.check(info, kind_of("hidden", "subword"))
        return case.read(texts, Request("hidden", "subword", (3,), readings, change=edit.change))

    if case.architecture.side_path or case.architecture.blocks is None:
        with pytest.raises(UserError, match=r"later layers directly|none can be edited"):
            patched()
    else:
        assert difference(patched()[3], case.states(case.ids(texts[1]), "hidden")[3]) < 1e-4


def test_every_architecture_that_shares_prefixes_is_in_the_suite():
    assert set(prefixes.ARCHITECTURES) <= {each.kind for each in ARCHITECTURES.values()}
