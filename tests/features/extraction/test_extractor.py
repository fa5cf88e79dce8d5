"""Every site and unit against a plain pass, and the work that the extractor saves."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf

from features.errors import UserError
from features.extraction import fast, products
from features.extraction.extractor import Extractor
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import (
    TARGETS,
    TEXTS,
    Plain,
    difference,
    every_request,
    extract,
    marked,
)
from tests.tiny_models import tiny_bert, tiny_llama

BERT_FAMILY = ["bert", "roberta", "distilbert"]
OTHERS = ["gpt2", "t5", "llama"]  # one for each kind of tokenizer
PATHS = [(kind, True) for kind in BERT_FAMILY] + [(kind, False) for kind in ["bert", *OTHERS]]
ALL_TEXTS = [Reading(index) for index in range(len(TEXTS))]
MEANS = Request("hidden", "mean", (3,), ALL_TEXTS)


def check_against(plain, extractor, inputs, requests):
    job = extractor.prepare(inputs, requests)
    results = extractor.run(job)
    for request, result in zip(requests, results, strict=True):
        assert plain.largest_difference(inputs, request, result) < 1e-4, request


@pytest.mark.parametrize(
    ("kind", "packed", "batch_tokens"),
    [
        *((*path, None) for path in PATHS),
        ("bert", True, 1),
        ("bert", True, 40),
        ("gpt2", False, 40),
    ],
)
def test_every_site_and_unit_equals_a_plain_pass(
    extractor_of, plain_of, kind, packed, batch_tokens
):
    extractor = extractor_of(kind, fast=packed, batch_tokens=batch_tokens)
    assert extractor.fast == packed
    assert ("logits" in extractor.info.missing_sites) == (kind == "t5")
    check_against(plain_of(kind), extractor, *every_request(extractor.info))


@pytest.mark.parametrize(("kind", "packed"), [("bert", True), ("llama", False), ("t5", False)])
def test_a_request_alone_and_stopped_early_equals_a_plain_pass(
    extractor_of, plain_of, kind, packed
):
    extractor = extractor_of(kind, fast=packed, batch_tokens=None)
    inputs, requests = every_request(extractor.info)
    for request in requests:
        for layer in request.layers[:2]:
            check_against(plain_of(kind), extractor, inputs, [replace(request, layers=(layer,))])


def test_fused_attention_runs_unless_maps_are_wanted_and_no_cache_is_built(extractor_of):
    extractor, seen = extractor_of("llama"), set()
    encoder = extractor.general.encoder

    def note(_module, _args, given):
        seen.add((encoder.config._attn_implementation, given.get("past_key_values")))

    with encoder.layers[0].register_forward_pre_hook(note, with_kwargs=True):
        extract(extractor, TEXTS, MEANS)
        assert seen == {("sdpa", None)}
        extract(extractor, TEXTS, Request("attention", "word", (1,), ALL_TEXTS))
    assert ("eager", None) in seen


def test_a_huge_vector_that_decides_a_mean_is_named_or_left_out(tmp_path):
    model = hf.AutoModelForCausalLM.from_pretrained(folder := tiny_llama(tmp_path))
    plain = Plain(folder)
    stop = plain.tokenizer.convert_tokens_to_ids(".")
    model.model.embed_tokens.weight.data[stop] *= 100
    model.save_pretrained(folder)
    inputs = [marked("the dog is here|."), marked("the dog is here")]
    means = Request("hidden", "mean", (0,), [Reading(0), Reading(1)])
    extractor = Extractor(ModelSpec(str(folder)), "cpu")
    kept, dropped = extract(extractor, inputs, means, replace(means, drop_outliers=True))

    assert kept.remarks[0]["huge"] == dropped.remarks[0]["huge"] == {0: "."}
    assert difference(*kept.vectors[0]) > 1
    assert difference(dropped.vectors[0], kept.vectors[0][[1, 1]]) < 1e-5


def test_a_long_texts_outliers_do_not_depend_on_the_batch(tmp_path):
    model = hf.AutoModelForCausalLM.from_pretrained(folder := tiny_llama(tmp_path))
    model.config.max_position_embeddings = 16
    huge = Plain(folder).tokenizer("dog", add_special_tokens=False).input_ids
    model.model.embed_tokens.weight.data[huge] *= 100
    model.save_pretrained(folder)
    inputs = [marked("the cat is here " * 20 + "dog " * 19 + "dog")]
    mean = Request("hidden", "mean", (0,), [Reading(0)], drop_outliers=True)
    (together,), (apart,) = (
        extract(Extractor(ModelSpec(str(folder)), "cpu", batch_tokens=size), inputs, mean)
        for size in (10_000, 1)
    )

    assert difference(together.vectors[0], apart.vectors[0]) < 1e-5


@pytest.mark.parametrize("backend", [products.default_linear, products.onednn_linear])
def test_either_back_end_equals_a_plain_pass(folder_of, plain_of, monkeypatch, backend):
    if backend is products.onednn_linear and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch lacks oneDNN")
    monkeypatch.setattr(fast, "quickest_linear", backend)
    extractor = Extractor(ModelSpec(folder_of("bert")), "cpu")
    assert extractor.fast
    check_against(plain_of("bert"), extractor, *every_request(extractor.info))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch lacks oneDNN")
@pytest.mark.parametrize("kind", OTHERS)
def test_onednn_in_transformers_pass_equals_a_plain_pass(folder_of, plain_of, monkeypatch, kind):
    monkeypatch.setattr(products, "_is_quicker", lambda *_: True)
    extractor = Extractor(ModelSpec(folder_of(kind)), "cpu")
    with torch.profiler.profile() as profile:
        extract(extractor, TEXTS, MEANS)

    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    check_against(plain_of(kind), extractor, *every_request(extractor.info))


def test_a_fast_pass_that_differs_is_not_used(folder_of, plain_of, monkeypatch, caplog):
    def without_gelu(weight, bias, gelu):
        return products.default_linear(weight, bias, False)

    monkeypatch.setattr(fast, "quickest_linear", without_gelu)
    extractor = Extractor(ModelSpec(folder_of("bert")), "cpu")
    assert not extractor.fast
    assert "differs" in caplog.text
    check_against(plain_of("bert"), extractor, TEXTS, [MEANS])


def test_an_unusual_bert_takes_the_general_path(tmp_path):
    folder = str(tiny_bert(tmp_path, hidden_act="relu"))
    extractor = Extractor(ModelSpec(folder), "cpu")
    assert not extractor.fast
    check_against(Plain(folder), extractor, TEXTS, [MEANS])


@pytest.mark.parametrize(("kind", "packed"), [("bert", True), ("roberta", True), ("bert", False)])
def test_as_published_roots_attend_to_padding(extractor_of, plain_of, kind, packed):
    extractor, plain = extractor_of(kind, fast=packed), plain_of(kind)
    standard = Request("ff", "root", (2,), [Reading(0, word=5)])
    published = replace(standard, variant="as-published")
    ours, usual = extract(extractor, TEXTS, published, standard)

    padded = plain.tokenizer(TEXTS[0].text, padding="max_length", max_length=512)
    _, words = plain.encode(TEXTS[0])
    _, ff = plain.forward({"input_ids": torch.tensor([padded.input_ids])})
    assert difference(ours.vectors[2][0], ff[2][words[5][0]].numpy()) < 1e-4
    assert plain.largest_difference(TEXTS, standard, usual) < 1e-4
    assert difference(ours.vectors[2], usual.vectors[2]) > 1e-2


def test_as_published_masks_read_the_word_index_in_the_same_pass(extractor_of, plain_of):
    extractor, plain = extractor_of("bert"), plain_of("bert")
    standard = Request("hidden", "mask", (3,), [Reading(0, TARGETS[0].target)])
    job = extractor.prepare(TARGETS, [replace(standard, variant="as-published"), standard])
    encoded, _ = plain.encode(TARGETS[0])
    assert job.tokens == encoded["input_ids"].numel()
    expected = plain.forward(encoded)[0].hidden_states[3][0, TARGETS[0].target]
    assert difference(extractor.run(job)[0].vectors[3][0], expected.numpy()) < 1e-4


def test_only_distinct_inputs_that_are_read_are_run(extractor_of):
    extractor = extractor_of("bert", batch_tokens=4)
    inputs = list(map(marked, ["the dog", "The DOG", "unread", "a"]))
    means = Request("hidden", "mean", (1,), [Reading(0), Reading(1), Reading(3)])
    job = extractor.prepare(inputs, [means, Request("input", "subword", (None,), [Reading(2)])])
    steps = []
    extractor.run(job, steps.append)
    assert (job.tokens, steps) == (7, [4, 3])


def test_the_pass_stops_at_the_deepest_layer_wanted(extractor_of):
    extractor, ran = extractor_of("gpt2"), []
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, output: ran.append(type(module).__name__)
    ):
        extract(extractor, TEXTS, replace(MEANS, layers=(1, 2)))
    assert ran.count("GPT2MLP") == 2


def test_rows_of_subwords_and_attention_say_what_they_are(extractor_of, plain_of):
    inputs = [marked("the ox")]
    subwords, attention = extract(
        extractor_of("bert"),
        inputs,
        Request("hidden", "subword", (1,), [Reading(0)]),
        Request("attention", "word", (1,), [Reading(0)]),
    )
    assert subwords.columns["word_id"].tolist() == [0, 1, 2, 2, 0]
    assert subwords.columns["token_id"].tolist() == plain_of("bert").tokenizer("the ox").input_ids
    assert attention.columns["head"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    assert attention.columns["word_id"].tolist() == [1, 2] * 4
    assert attention.widths.tolist() == [2] * 8


def test_requests_without_readings_give_empty_arrays(extractor_of):
    extractor = extractor_of("bert")
    requests = [replace(each, readings=[]) for each in every_request(extractor.info)[1]]
    results = extract(extractor, [], *requests)
    assert results[0].vectors[0].shape == (0, 32)
    assert all(len(vectors) == 0 for result in results for vectors in result.vectors.values())


def test_jobs_can_be_prepared_while_another_runs(extractor_of):
    extractor = extractor_of("roberta")
    inputs, requests = every_request(extractor.info)
    expected = extract(extractor, inputs, *requests)[0].vectors[3]
    with ThreadPoolExecutor(2) as pool:
        for job in pool.map(lambda _: extractor.prepare(inputs, requests), range(6)):
            assert np.array_equal(extractor.run(job)[0].vectors[3], expected)


def with_memory_for(tokens, folder):
    extractor = Extractor(ModelSpec(folder), "cpu")
    forward = extractor.forward

    def limited(wanted):
        if sum(map(len, wanted.batch)) > tokens:
            raise torch.OutOfMemoryError
        return forward(wanted)

    extractor.forward = limited
    return extractor


def test_running_out_of_memory_halves_the_batch(folder_of, plain_of, caplog):
    check_against(plain_of("bert"), with_memory_for(40, folder_of("bert")), TEXTS, [MEANS])
    assert "Out of memory" in caplog.text
    with pytest.raises(UserError, match="out of memory on one input"):
        extract(with_memory_for(5, folder_of("bert")), TEXTS, MEANS)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("bert", {"layers": (4,)}, "no layer 4.*0 to 3"),
        ("bert", {"site": "ff", "layers": (0,)}, "no layer 0.*1 to 3"),
        ("bert", {"site": "pooler", "layers": (None,)}, "takes the unit cls, not mean"),
        ("bert", {"unit": "before"}, "--unit mask"),
        ("bert", {"unit": "root", "variant": "as-published"}, "--as-published applies"),
        ("gpt2", {"unit": "cls"}, r"no \[CLS\]"),
        ("gpt2", {"unit": "mask"}, "--unit before"),
        ("roberta", {"site": "pooler", "unit": "cls"}, "no trained pooler"),
        ("t5", {"site": "logits", "unit": "before"}, "no trained output head"),
    ],
)
def test_what_cannot_work_is_refused_by_name(extractor_of, kind, change, message):
    with pytest.raises(UserError, match=message):
        extractor_of(kind).prepare(TEXTS, [replace(MEANS, **change)])


@pytest.mark.slow
@pytest.mark.real_model
def test_the_real_bert_equals_a_plain_pass_and_knows_agreement():
    name = "google-bert/bert-base-uncased"
    extractor = Extractor(ModelSpec(name), "cpu")
    assert extractor.fast
    assert len(extractor.info.revision) == 40
    inputs, requests = every_request(extractor.info)
    check_against(Plain(name), extractor, inputs, requests)
    plural, singular = extract(extractor, inputs, requests[-1])[0].vectors[None]
    assert plural[1] > plural[0]
    assert singular[0] > singular[1]


@pytest.mark.slow
@pytest.mark.real_model
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "distilbert/distilgpt2"])
def test_real_byte_level_models_equal_a_plain_pass(name):
    extractor = Extractor(ModelSpec(name), "cpu")
    inputs, requests = every_request(extractor.info)
    check_against(Plain(name), extractor, inputs, requests)
