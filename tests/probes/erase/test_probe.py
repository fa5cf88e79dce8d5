import tracemalloc
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf
from concept_erasure import LeaceEraser

from features import UserError
from probes import Result
from probes.erase.checking import ErasureCheck
from probes.erase.controls import shuffled_labels
from probes.erase.effects import METRICS
from probes.erase.leace import fit_erasers
from probes.erase.report import incomplete_layers
from probes.shared.labels.dataset import Dataset
from probes.shared.statistics.controls import beyond_controls
from tests.planting import computed, metric, planned
from tests.tiny_models import tiny_gpt2
from tests.wired_model import NOUNS, wired_gpt2

PLACES = list(product(("near", "under", "by", "with"), ("us", "me", "it", "them", "her", "him")))
CLAUSES = [
    (noun, f"{link} {other}", *(("are", "is") if NOUNS[noun][0] > 0 else ("is", "are")))
    for noun, (link, other) in product(NOUNS, PLACES)
]
OF_WORDS = "select sentence_id, word_id, {} as label from words where corpus = 'texts'"
OF_THE_NOUN = OF_WORDS + " and word_id = 2"


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    return wired_gpt2(tmp_path_factory.mktemp("models") / "wired")


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("models") / "gpt2"))


@pytest.fixture
def verbs(tmp_path):
    """In Goldberg's format."""
    lines = (
        f"0\tso {noun} {place} {right}\tso {noun} {place} ***mask***\t{right}\t{wrong}\n"
        for noun, place, right, wrong in CLAUSES
    )
    (tmp_path / "verbs.tsv").write_text("".join(lines))
    return tmp_path / "verbs.tsv"


@pytest.fixture
def texts(tmp_path):
    lines = (f"so {noun} {place} {right}\n" for noun, place, right, _ in CLAUSES)
    (tmp_path / "texts.txt").write_text("".join(lines))
    return tmp_path / "texts.txt"


def value(run, name, **place):
    return metric(run, name, **place)["value"]


def test_an_eraser_leaves_no_linear_trace_even_of_a_rare_class():
    random = np.random.default_rng(0)
    y = np.r_[random.integers(2, size=5000), 2]
    x = random.normal(size=(len(y), 8)) + y[:, None]
    numbers = 1e-3 * (x[:, 0] + random.normal(size=len(y)))
    erased, without_numbers = (eraser(x) for eraser in fit_erasers(x, y, numbers))
    for label in range(3):
        assert erased[y == label].mean(axis=0) == pytest.approx(x.mean(axis=0), abs=1e-4)
    assert np.abs(np.corrcoef(without_numbers.T, numbers)[-1, :-1]).max() < 1e-4


@pytest.mark.parametrize(("rows", "classes"), [(3000, 3), (20, 3), (20, None)])
def test_erasers_equal_the_authors_with_more_or_fewer_rows_than_dimensions(rows, classes):
    random = np.random.default_rng(0)
    x, new = np.split(5 + random.normal(size=(rows + 9, 32)) / np.arange(1, 33), [rows])
    labellings = (
        random.integers(classes, size=(2, rows)) if classes else random.normal(size=(2, rows))
    )
    for y, ours in zip(labellings, fit_erasers(x, *labellings), strict=True):
        z = torch.tensor(np.eye(classes)[y] if classes else y)
        theirs = LeaceEraser.fit(torch.tensor(x), z, svd_tol=1e-8, constrain_cov_trace=False)
        assert ours(new) == pytest.approx(theirs(torch.tensor(new)).numpy(), abs=1e-4)


def test_a_fit_needs_less_memory_than_its_matrix_and_an_eraser_grows_with_the_width():
    random = np.random.default_rng(0)
    x, y = random.standard_normal((50_000, 64), np.float32), random.integers(3, size=50_000)
    tracemalloc.start()
    (eraser,) = fit_erasers(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes and eraser.left.shape == eraser.right.T.shape == (64, 2)


def test_the_check_tells_a_complete_erasure_from_a_partial_one():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    splits = np.repeat(["train", "dev", "test"], [2400, 300, 300])
    rows = pl.DataFrame({"label": y.astype(str), "split": splits, "sort_key": range(3000)})
    check = ErasureCheck(Dataset("it", None, rows), splits == "test", "cpu")
    x = (random.normal(size=(3000, 8)) + np.eye(8)[0] * 3 * y[:, None]).astype(np.float32)
    (eraser,), result = fit_erasers(x[:2400], y[:2400]), Result(METRICS)
    check.report_majorities(result)
    check.report_layer(result, 1, x, eraser)
    assert result.row("accuracy", 1)["low"] > 0.85
    x[2400:, 1] += 3 * y[2400:]  # a direction that the eraser's own rows did not have
    check.report_layer(result, 2, x, eraser)
    assert result.row("erased_accuracy", 2)["low"] > 0.85 and incomplete_layers(result) == [2]


def test_erasing_number_costs_the_wired_model_its_agreement(workspace, wired, verbs):
    run = computed(workspace, "erase", corpus=verbs, model=wired, layer=1)
    assert value(run, "lm_accuracy") == value(run, "lens_accuracy", layer=1) == 1
    assert value(run, "accuracy", layer=1) == 1
    assert value(run, "control_lm_accuracy", layer=1) > 0.9
    assert metric(run, "drop", layer=1)["low"] > 0.15
    # Eight nouns are eight points: with equal class means, a line can still get most of them right.
    assert metric(run, "erased_accuracy", layer=1)["high"] < metric(run, "accuracy", layer=1)["low"]
    assert run.result.score["metric"] == "drop"


def test_of_two_readable_directions_only_the_used_one_matters(workspace, wired, texts):
    number, person = (
        computed(
            workspace, "erase", corpus=texts, model=wired, layer=0, query=OF_THE_NOUN.format(x)
        )
        for x in ("form like '%s'", "form similar to '(boy|girl)s?'")
    )
    assert value(number, "accuracy", layer=0) == value(person, "accuracy", layer=0) == 1
    assert metric(number, "rise", layer=0)["low"] > 0.2
    assert abs(value(person, "erased_loss", layer=0) - value(person, "loss")) < 0.02


def test_labels_of_noise_are_not_read_and_cost_nothing(workspace, wired, texts):
    # Of all words: among the eight nouns alone, any direction is a large part of what there is.
    query = OF_WORDS.format("hash(sentence_id, word_id) % 100 / 7")
    run = computed(workspace, "erase", corpus=texts, model=wired, layer=0, query=query)
    assert value(run, "r2", layer=0) < 0.1
    assert abs(value(run, "rise", layer=0)) < 0.1
    assert "does not clearly cost more" in run.result.finding


@pytest.mark.slow
@pytest.mark.parametrize("at", ["verb", "subject"])
def test_a_masked_model_equals_plain_hooks(workspace, bert, at):
    run = computed(
        workspace, "erase", model=bert, layer=2, limit=250, at=at, test_limit=8, shuffles=2
    )
    corpus = workspace.corpus("sample")
    verbs = corpus.examples.filter(task="agreement")
    tokenizer, model = (
        each.from_pretrained(bert) for each in (hf.AutoTokenizer, hf.BertForMaskedLM)
    )

    def run_on(verb, change):
        words = corpus.words.filter(sentence_id=verb["sentence_id"])
        forms, word = words["form"].to_list(), verb["word_id"] - 1
        forms[word] = "[MASK]"
        tokens = tokenizer(forms, is_split_into_words=True, return_tensors="pt")
        if at == "subject":  # in a question, it follows the verb
            heads = [word + 1, words["head"][word]]
            subjects = words.filter(
                pl.col("deprel").str.contains("nsubj"), pl.col("head").is_in(heads)
            )
            (word,) = (i - 1 for i in subjects["word_id"] if abs(i - 1 - word) == verb["distance"])
        place = [index for index, own in enumerate(tokens.word_ids()) if own == word]

        def hook(_, __, out):
            out[0, place] = change(out[0, place])

        with torch.no_grad(), model.bert.encoder.layer[1].register_forward_hook(hook):
            return model(**tokens).logits[0, tokens.word_ids().index(verb["word_id"] - 1)]

    def margin(verb, change):
        logits = run_on(verb, change)
        right, wrong = tokenizer.convert_tokens_to_ids([verb["right_form"], verb["wrong_form"]])
        return (logits[right] - logits[wrong]).item()

    # The same items as the probe `agreement` trains on.
    trained = planned(workspace, "agreement", model=bert, limit=250)[0]["Number"].rows
    trained, seen = trained.filter(split="train"), []
    for verb in trained.iter_rows(named=True):
        run_on(verb, lambda vectors: (seen.append(vectors.mean(0)), vectors)[1])
    is_plural = torch.tensor((trained["label"] == "Plur").to_numpy())
    eraser = LeaceEraser.fit(torch.stack(seen).double(), is_plural.double(), svd_tol=1e-8)

    found = run.views["erasures"].join(verbs, on="example_id")
    assert found.height > 3
    for verb in found.iter_rows(named=True):
        assert verb["untouched"] == pytest.approx(margin(verb, lambda h: h), abs=1e-4)
        erased = margin(verb, lambda h: eraser(h.double()).float())
        assert verb["erased"] - verb["untouched"] == pytest.approx(
            erased - verb["untouched"], rel=0.02, abs=2e-6
        )
    assert value(run, "erased_lm_accuracy", layer=2) == (found["erased"] > 0).mean()
    assert run.result.score["metric"] == "lm_accuracy"  # an untrained model fails the task


@pytest.mark.slow
def test_a_decoders_loss_equals_plain_hooks(workspace, gpt2, tmp_path):
    rows = [(f"a {noun} {place}", right) for noun, place, right, _ in CLAUSES[::2]]
    pl.DataFrame(rows, ["text", "label"], orient="row").write_csv(tmp_path / "labelled.csv")
    run = computed(workspace, "erase", corpus=tmp_path / "labelled.csv", model=gpt2, layer=1)
    sentences = workspace.corpus("labelled").sentences
    tokenizer, model = (
        each.from_pretrained(gpt2) for each in (hf.AutoTokenizer, hf.GPT2LMHeadModel)
    )

    def loss(text, change):
        tokens = tokenizer(text)
        ids = torch.tensor([[tokenizer.bos_token_id, *tokens.input_ids]])

        def hook(_, __, out):
            out[0, 1:] = change(out[0, 1:], torch.tensor(tokens.word_ids()))

        with torch.no_grad(), model.transformer.h[0].register_forward_hook(hook):
            later_words = torch.tensor([[0, *tokens.word_ids()]]) > 0
            labels = ids.where(later_words, -100)
            return model(ids, labels=labels).loss.item() * later_words.sum().item()

    x, z = [], []
    for text in sentences.filter(split="train")["text"]:
        loss(text, lambda h, words: (x.extend(h[words == w].mean(0) for w in range(4)), h)[1])
        z += [dict(rows)[text] == "are"] * 4
    eraser = LeaceEraser.fit(torch.stack(x).double(), torch.tensor(z).double(), svd_tol=1e-8)
    tested = sentences.filter(split="test")["text"]
    before, after = (
        sum(loss(text, change) for text in tested) / (3 * len(tested))
        for change in (lambda h, _: h, lambda h, _: eraser(h.double()).float())
    )
    assert value(run, "loss") == pytest.approx(before, abs=1e-4)
    assert value(run, "erased_loss", layer=1) - before == pytest.approx(after - before, rel=0.02)


def test_the_control_shuffles_among_the_largest_units_that_have_one_label():
    words = np.arange(120)
    units, labels = (words // 12, words // 4, words), words // 4 % 2
    first, second = (y.reshape(-1, 4) for y in shuffled_labels(labels, units, 2, seed=0))
    assert (first == first[:, :1]).all() and first.sum() == labels.sum()
    assert (first != second).any() and (first.ravel() != labels).any()


def test_a_cost_within_the_spread_of_the_controls_is_no_effect():
    random, items = np.random.default_rng(0), np.arange(1000)
    costs = 0.1 + random.normal(scale=0.1, size=(8, 1000))
    assert beyond_controls(costs, items, of_hits=False).low > 0.05
    unequal = costs + np.linspace(-0.1, 0.1, 8)[:, None]
    assert beyond_controls(unequal, items, of_hits=False).low < 0


def test_without_a_limit_only_enough_words_are_stored(workspace, gpt2, texts, monkeypatch):
    monkeypatch.setattr("probes.erase.designs.ENOUGH_WORDS", 100)
    monkeypatch.setattr("probes.erase.designs.WORDS_A_DIMENSION", 1)
    options = {"model": gpt2, "layer": 1, "test_limit": 2, "shuffles": 2}
    run = computed(
        workspace, "erase", corpus=texts, query=OF_WORDS.format("word_id % 2"), **options
    )
    assert workspace.sql("select count(*) from activations where layer = 1").item() == 140
    assert any(f"140 of the {5 * len(CLAUSES)} labelled" in notice for notice in run.notices)


@pytest.mark.slow
def test_only_words_that_are_predicted_from_an_erased_one_are_scored(workspace, gpt2, bert, texts):
    options = {"corpus": texts, "layer": 1, "test_limit": 2, "shuffles": 2}
    for model, affected in ((gpt2, {3, 4, 5}), (bert, {1, 3, 4, 5})):
        query = OF_THE_NOUN.format("form like '%s'")
        run = computed(workspace, "erase", model=model, query=query, **options)
        assert set(run.views["erasures"]["word_id"]) == affected
    with pytest.raises(UserError, match="Label earlier words"):
        last = OF_WORDS.format("form") + " and word_id = 5"
        computed(workspace, "erase", model=gpt2, query=last, **options)


def test_few_examples_and_an_unknown_subject_are_named(workspace, wired, verbs):
    run = computed(workspace, "erase", corpus=verbs, model=wired, layer=1, limit=40, test_limit=3)
    assert any("too few for 32 dim" in notice for notice in run.notices)
    assert any("Scoring 3 of the" in notice for notice in run.notices)
    with pytest.raises(UserError, match="does not say where the subjects are"):
        computed(workspace, "erase", corpus=verbs, model=wired, at="subject")
