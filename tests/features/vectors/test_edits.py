"""Edited passes, beside plain transformers with a hook."""

import pickle
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

from features import UserError
from features.building.filling import fill
from features.building.maintenance import verify
from features.building.provide import missing
from features.extraction.fast import FastPass
from features.settings import Settings
from features.store.pools import Pool
from features.study import Study
from probes import Edit, run
from tests.planting import computed
from tests.tiny_models import tiny_gpt2

TEXTS = ["the cat sleeps here", "the dogfish sleep there", "a big dog runs to the house", "we go"]
RNG = np.random.default_rng(0)
ADD, MATRIX = RNG.normal(size=32), RNG.normal(size=(32, 32)) / 4
FIRST_TWO = pl.DataFrame({"sentence_id": [1, 2], "word_id": [2, 2], "source_id": [2, 1]})


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("models") / "gpt2"))


@pytest.fixture(params=["bert", "gpt2"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def study_of(empty_workspace, tmp_path):
    (tmp_path / "texts.csv").write_text("\n".join(["text", *TEXTS]))
    corpus = str(tmp_path / "texts.csv")
    return lambda model, **more: Study(
        empty_workspace.store, Settings(model=model, corpus=corpus, **more)
    )


def ends(study, edit, **more):
    return study.need(study.corpus.sentences, "end", edit=edit, **more)


class Hooked:
    def __init__(self, folder):
        self.tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        self.model = hf.AutoModel.from_pretrained(folder).eval()
        self.causal = "gpt2" in folder

    def ids(self, text):
        return [0] * self.causal + self.tokenizer(text).input_ids

    def second_word(self, text):
        first, second = text.split()[:2]
        closing = not self.causal
        return range(len(self.ids(first)) - closing, len(self.ids(f"{first} {second}")) - closing)

    def end(self, text, site, layer, change):
        """The last token's last vector, when `change` alters a state in place."""
        block = (self.model.h if self.causal else self.model.encoder.layer)[layer - 1]
        ff = block.mlp.c_proj if self.causal else block.output.dense

        def hook(_, __, output):
            change((output if torch.is_tensor(output) else output[0])[0])

        with torch.no_grad(), (ff if site == "ff" else block).register_forward_hook(hook):
            return self.model(torch.tensor([self.ids(text)])).last_hidden_state[0, -1].numpy()


@pytest.mark.slow
@pytest.mark.parametrize("site", ["hidden", "ff"])
def test_each_change_equals_a_hook(study_of, model, site):
    study, hooked = study_of(model), Hooked(model)
    add, matrix = torch.tensor(ADD).float(), torch.tensor(MATRIX).float()
    edits = {
        "all": Edit(2, "all", site=site, add=ADD),
        "affine": Edit(1, FIRST_TWO, site=site, matrix=MATRIX, add=ADD),
        "swap": Edit(1, FIRST_TWO, site=site, source=FIRST_TWO),
        "along": Edit(2, FIRST_TWO, site=site, source=FIRST_TWO, along=ADD),
    }
    needs = {name: ends(study, edit) for name, edit in edits.items()}
    read = study.vectors(needs | {"plain": ends(study, None)})

    def expected(name, row):
        text, layer, kept = TEXTS[row], edits[name].layer, []
        if name == "all":
            return hooked.end(text, site, layer, lambda state: state.add_(add))
        hooked.end(other := TEXTS[1 - row], site, layer, lambda state: kept.append(state.clone()))
        own, theirs = list(hooked.second_word(text)), list(hooked.second_word(other))
        assert len(own) != len(theirs)
        source = kept[0][theirs[-len(own) :]]  # one of the two words is a single token

        def change(state):
            h, unit = state[own], add / add.norm()
            state[own] = {
                "affine": h @ matrix.T + add,
                "swap": source.expand_as(h),
                "along": h + torch.outer((source - h) @ unit, unit),
            }[name]

        return hooked.end(text, site, layer, change)

    plain = [hooked.end(text, site, 1, lambda state: None) for text in TEXTS]
    np.testing.assert_allclose(read["plain"].matrix(3), plain, atol=1e-4)
    for name in edits:
        rows = range(4 if name == "all" else 2)
        np.testing.assert_allclose(
            read[name].matrix(3), [expected(name, row) for row in rows], atol=1e-4
        )
        assert np.abs(read[name].matrix(3)[:2] - plain[:2]).max() > 1e-3
    assert read["swap"].left_out == {"the edit names no word or source there": 2}


@pytest.mark.slow
@pytest.mark.parametrize("to", ["zero", "mean"])
def test_heads_and_neurons_of_several_layers_are_ablated_as_by_hooks(study_of, model, to):
    study, hooked = study_of(model), Hooked(model)
    blocks = hooked.model.h if hooked.causal else hooked.model.encoder.layer
    cases = {
        "head": (["L0H1", (3, 4)], "attn.c_proj", "attention.output.dense"),
        "neuron": (["L0N7", "L0N8", (2, 1)], "mlp.c_proj", "output.dense"),
    }
    columns = {"head": {0: slice(8, 16), 2: slice(24, 32)}, "neuron": {0: [7, 8], 1: [0]}}
    for site, (names, in_gpt2, in_bert) in cases.items():
        usual = study.vectors(ends(study, None, site=site))
        how = {"zero": True} if to == "zero" else {"mean_of": usual}
        edit = Edit(**{f"{site}s": names}, at="all", **how)
        found = study.vectors(ends(study, edit))

        with ExitStack() as hooks:
            for block, at in columns[site].items():
                value = torch.tensor(usual.matrix(block + 1).mean(0)[at]) * (to == "mean")

                def ablate(_, inputs, at=at, value=value):
                    inputs[0][..., at] = value

                module = blocks[block].get_submodule(in_gpt2 if hooked.causal else in_bert)
                hooks.enter_context(module.register_forward_pre_hook(ablate))
            expected = [hooked.end(text, "hidden", 1, lambda _: None) for text in TEXTS]
        np.testing.assert_allclose(found.matrix(3), expected, atol=1e-4)
        assert np.abs(study.vectors(ends(study, None)).matrix(3) - expected).max() > 1e-3
        pool = Pool(study.store, found.need.recipe.id)
        stored = [item.change for b in pool.shards(3) for item in pool.items_of(b)]
        assert edit.change.components in [change.components for change in stored]


def test_scores_are_read_after_an_edit(study_of, model):
    study = study_of(model)
    edits = {"plain": None, "zero": Edit(1, "words", add=0 * ADD), "add": Edit(1, "words", add=ADD)}
    rows = study.corpus.sentences
    read = study.vectors(
        {k: study.need(rows, "subword", "scores", edit=e) for k, e in edits.items()}
    )
    plain, zero, added = (each.matrix(3)[:, 0] for each in read.values())
    np.testing.assert_allclose(zero, plain, atol=1e-4)
    assert np.abs(added - plain).mean() > 0.01


def test_one_text_with_two_sources_is_two_items(empty_workspace, tmp_path, bert):
    (tmp_path / "twice.csv").write_text("text\nthe cat\nthe cat\nthe dog\nthe bird")
    study = Study(empty_workspace.store, Settings(model=bert, corpus=str(tmp_path / "twice.csv")))
    edit = Edit(0, "all", source=pl.DataFrame({"sentence_id": [1, 2], "source_id": [3, 4]}))
    edited, plain = (study.vectors(ends(study, each)).matrix(3) for each in (edit, None))
    np.testing.assert_allclose(edited, plain[2:], atol=1e-4)


def test_the_layers_below_run_once_for_all_edits(study_of, bert, monkeypatch):
    study, passes, call = study_of(bert), [], FastPass.__call__
    needs = {str(n): ends(study, Edit(2, "all", add=n * ADD)) for n in range(5)}

    def counting(self, wanted):
        if len(wanted.batch) >= len(TEXTS):  # not a trial
            first = wanted.start.layer if wanted.start else 0
            passes.append((first, wanted.deepest, len(wanted.batch)))
        return call(self, wanted)

    monkeypatch.setattr(FastPass, "__call__", counting)
    study.vectors(needs)
    assert passes == [(0, 2, 4), (2, 3, 5 * 4)]


def test_an_edit_is_a_value_with_a_name_of_its_own(study_of, bert):
    study, add = study_of(bert), ADD.copy()
    first = Edit(1, "all", add=add)
    add[0] += 1
    study.vectors(study.need(study.corpus.sentences.head(2), "end", edit=first))
    (block,) = missing(study.store, [ends(study, Edit(1, "all", add=list(ADD)))])
    assert len(block.parts[0].items) == 2
    fill([pickle.loads(pickle.dumps(block))], "cpu")  # as on a worker
    assert study.is_stored(ends(study, first))

    others = [Edit(1, "all", add=add), Edit(2, "all", add=ADD), Edit(1, "words", add=ADD)]
    others += [Edit(1, "all", site="ff", add=ADD), Edit(1, FIRST_TWO, add=ADD)]
    others += [Edit(1, FIRST_TWO.with_columns(word_id=1), add=ADD), first]
    study.vectors({str(n): ends(study, edit) for n, edit in enumerate(others)})
    models = study.sql("select distinct model from activations")["model"]
    assert models.len() == len(others) and models.str.contains(r" \(edited: (hidden|ff) ").all()
    assert study.sql("select edit from feature_sets").item() == "7 edits"


def test_a_matrix_is_stored_in_low_rank(study_of, bert):
    study, left, right = study_of(bert), MATRIX[:, :2], MATRIX[:2]
    dense, factored = (
        study.vectors(ends(study, Edit(1, "all", matrix=matrix))).matrix(3)
        for matrix in (np.eye(32) + left @ right, (left, right))
    )

    np.testing.assert_allclose(dense, factored, atol=1e-4)
    stored = [np.load(path)["left"].shape for path in study.store.vectors.glob("*/edits/*")]
    assert stored == [(32, 2)] * 2


def test_a_damaged_edited_shard_stops_only_its_own_queries_and_is_repaired(study_of, bert):
    study = study_of(bert)
    edit = Edit(1, FIRST_TWO, matrix=MATRIX, add=ADD, source=FIRST_TWO)
    edited, _ = (study.vectors(ends(study, each)) for each in (edit, None))
    expected, pool = edited.matrix(3), study.store.vectors / edited.need.recipe.id
    next(pool.glob("layer-03/*.parquet")).write_bytes(b"damaged")

    assert study.sql(f"from activations where model = '{bert}' and layer = 3").height == 4
    assert study.sql("from activations where layer = 2").height == 4 + 2
    with pytest.raises(UserError, match="--repair"):
        study.sql("select count(*) from activations")
    assert verify(study.store, [], True, "cpu", False)[1]
    repaired = study.sql(
        "from activations where layer = 3 and model like '%edited%' order by sentence_id"
    )
    np.testing.assert_allclose(repaired["vector"].to_list(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "more", "message"),
    [
        (lambda: Edit(1, "all"), {}, "changes nothing"),
        (lambda: Edit(heads="L0H4", at="all", zero=True), {}, "no head L0H4: .* last is L2H3"),
        (lambda: Edit(neurons=[(4, 1)], at="all", zero=True), {}, "no neuron L3N0"),
        (lambda: Edit(heads=["L0N1"], at="all", zero=True), {}, "names such as L9H7"),
        (lambda: Edit(heads=(1, 2), at="all", zero=True), {}, "pairs of a layer"),
        (lambda: Edit(heads=[(1, 0)], at="all", zero=True), {}, "from 1"),
        (lambda: Edit(heads=[], at="all", zero=True), {}, "is empty"),
        (lambda: Edit(2, "all", heads="L0H1", zero=True), {}, "either a layer"),
        (lambda: Edit(1, "all", zero=True, source=FIRST_TWO), {}, "only one of"),
        (lambda: Edit(1, "all", mean_of=ADD), {}, "the site that it edits"),
        (lambda: Edit(1, "verb", add=ADD), {}, "target, words, all"),
        (lambda: Edit(4, "all", add=ADD), {}, "no layer 4 to edit"),
        (lambda: Edit(0, "all", site="ff", add=ADD), {}, "no layer 0 to edit"),
        (lambda: Edit(1, "all", add=ADD[:5]), {}, r"shape \(32,\)"),
        (lambda: Edit(1, "all", add=ADD * np.nan), {}, "NaN"),
        (lambda: Edit(1, "all", add=ADD, along=ADD), {}, "needs a source"),
        (lambda: Edit(1, "target", add=ADD), {}, "mask and before"),
        (lambda: Edit(1, FIRST_TWO.with_columns(word_id=0), add=ADD), {}, "ids from 1"),
        (lambda: Edit(1, FIRST_TWO.with_columns(word_id=None), add=ADD), {}, "ids from 1"),
        (lambda: Edit(1, "all", source=pl.concat([FIRST_TWO] * 2)), {}, "twice"),
        (lambda: Edit(2, "all", add=ADD), {"layers": [1]}, "nothing below it"),
        (lambda: Edit(2, "all", add=ADD), {"site": "ff", "layers": [2]}, "nothing below it"),
    ],
)
def test_what_cannot_be_meant_is_refused(study_of, bert, make, more, message):
    with pytest.raises(UserError, match=message):
        ends(study_of(bert), make(), **more)


@pytest.mark.slow
def test_the_manuals_ablation_runs(workspace, model, tmp_path):
    page = (Path(__file__).parents[3] / "docs/edits.md").read_text()
    (tmp_path / "ablate.py").write_text(re.search(r"# ablate.py\n(.*?)```", page, re.S)[1])
    cost = computed(workspace, tmp_path / "ablate.py", model=model, limit=20).result.score
    assert cost["low"] < cost["value"] < cost["high"]


@pytest.mark.slow
def test_the_manuals_steering_probe_equals_a_hook(workspace, bert, undrawn, tmp_path):
    page = (Path(__file__).parents[3] / "docs/edits.md").read_text()
    (tmp_path / "steer.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    run("agreement", model=bert, layer=2, limit=150, workspace=workspace)
    weights = torch.tensor(workspace.sql("from probe_weights where label = 'Plur'")["weights"][0])
    push = 4 * weights / weights.norm()
    steered = computed(workspace, tmp_path / "steer.py", model=bert, at_layer=2, limit=30).metrics

    tokenizer, model = (
        hf.AutoTokenizer.from_pretrained(bert),
        hf.BertForMaskedLM.from_pretrained(bert),
    )
    corpus, shares = workspace.corpus("sample"), []
    for row in corpus.select_examples("agreement", 30).rows(named=True):
        forms = [row["right_form"], row["wrong_form"]][:: 1 if row["label"] == "Plur" else -1]
        if None in forms or any(len(tokenizer.tokenize(form)) > 1 for form in forms):
            continue
        words = corpus.words.filter(sentence_id=row["sentence_id"])["form"].to_list()
        words[row["word_id"] - 1] = "[MASK]"
        ids = tokenizer(" ".join(words), return_tensors="pt").input_ids
        at = ids == tokenizer.mask_token_id
        block = model.bert.encoder.layer[1]
        with block.register_forward_hook(lambda _, __, out, at=at: out + at[..., None] * push):
            logits = model(ids).logits[at][0, tokenizer.convert_tokens_to_ids(forms)]
        shares.append(logits.softmax(0)[0].item())
    assert steered["value"].n_unique() == 5
    assert steered.filter(strength=4).row(0)[-4::3] == pytest.approx(
        (np.mean(shares), len(shares)), abs=1e-5
    )
