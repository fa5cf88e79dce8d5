"""Shared prefixes give what whole inputs give, and stand back where they would not."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from features.extraction import prefixes
from features.extraction.changes import Change
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import difference, every_request, marked

LINES = [
    "so the cat runs here",
    "so the cats run here",
    "we go",
    "so the cat runs",
    "so a dog runs",
]
INPUTS, EACH = list(map(marked, LINES)), [Reading(n) for n in range(len(LINES))]
WORDS = Request("hidden", "subword", (0, 1, 3), EACH)
SCORES = Request("scores", "pair", (3,), EACH)


def compared(extractor, requests, inputs=INPUTS, feed=None):
    """The job, once its results are found equal to those of whole inputs."""
    job = extractor.prepare(inputs, requests, feed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extractor, "shared", None)
        expected = extractor.run(extractor.prepare(inputs, requests, feed))
    for found, whole in zip(extractor.run(job), expected, strict=True):
        for layer, vectors in whole.vectors.items():
            assert difference(found.vectors[layer], vectors) < 1e-4
    return job


def tokens_run(extractor, job):
    counts, table = [], extractor.general.encoder.get_input_embeddings()
    with table.register_forward_hook(lambda _, given, __: counts.append(given[0].numel())):
        extractor.run(job)
    return counts


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_states_and_scores_are_the_same_far_into_a_tree(extractor_of, kind):
    extractor = extractor_of(kind)
    inputs = [marked(f"{n} {line}") for n in range(15) for line in LINES]
    every = [Reading(n) for n in range(len(inputs))]
    requests = [replace(each, readings=every) for each in (WORDS, SCORES)]
    assert compared(extractor, requests, inputs).shares_prefixes


@pytest.mark.parametrize("batch_tokens", [None, 6])
def test_every_site_and_unit_equals_a_plain_pass(extractor_of, plain_of, batch_tokens):
    extractor = extractor_of("llama", batch_tokens=batch_tokens)
    inputs, requests = every_request(extractor.info)
    requests = [each for each in requests if each.site != "attention"]
    job = extractor.prepare(inputs, requests)
    assert job.shares_prefixes
    for request, result in zip(requests, extractor.run(job), strict=True):
        assert plain_of("llama").largest_difference(inputs, request, result) < 1e-4, request


def test_each_prefix_runs_once_however_long_the_prompt(extractor_of):
    extractor, feed = extractor_of("gpt2", batch_tokens=20), Feed(template="a " * 50 + "{text}")
    # The beginning token and the template; then so, the, cat, runs, cats, run, we, a and dog. No
    # score needs the state of a last word.
    job = compared(extractor, [SCORES], feed=feed)
    assert tokens_run(extractor, job) == [extractor.work(job)] == [1 + 50 + 9]


@pytest.mark.parametrize("state", ["hidden", "ff"])
def test_edits_branch_off_where_they_are_made(extractor_of, state):
    add = np.linspace(-1, 1, 32, dtype=np.float32)
    ends = Request("hidden", "end", (3,), EACH)
    requests = [
        replace(ends, change=Change(f"{at} {n}", state, 1, at, {"add": n * add}))
        for at in ("all", "words")
        for n in (1, 2)
    ]
    for word in range(4):
        readings = [Reading(0, edited=(word,), source=source) for source in (1, 4)]
        requests.append(
            replace(ends, readings=readings, change=Change(str(word), state, 1, None, {}))
        )
    job = compared(extractor_of("gpt2"), requests)

    patched = (each for versions in job.edited.values() for each in versions.values())
    places = {(each.change.digest, each.source) for each in patched if each.source is not None}
    assert sorted(word for word, _ in places) == [
        "1",
        "2",
        "2",
        "3",
        "3",
    ]  # none before they differ


def test_a_lone_text_gets_no_mask_of_its_length_squared(extractor_of):
    extractor, masks = extractor_of("llama"), []
    with extractor.general.encoder.register_forward_pre_hook(
        lambda _, __, named: masks.append(named["attention_mask"].dim()), with_kwargs=True
    ):
        extractor.run(extractor.prepare(INPUTS[:1], [replace(WORDS, readings=EACH[:1])]))
    assert masks == [2]


def test_a_model_that_ignores_the_positions_fails_the_trial(folder_of, monkeypatch, caplog):
    arguments = prefixes.PrefixTree.arguments
    monkeypatch.setattr(
        prefixes.PrefixTree, "arguments", lambda *given: arguments(*given) | {"position_ids": None}
    )
    assert Extractor(ModelSpec(folder_of("llama")), "cpu").shared is None
    assert "Sharing prefixes" in caplog.text


def test_running_out_of_memory_makes_smaller_trees(folder_of, caplog):
    extractor = Extractor(ModelSpec(folder_of("gpt2")), "cpu")

    def limit(_, given):
        if given[0].shape[1] > 7:
            raise torch.OutOfMemoryError

    extractor.general.encoder.wte.register_forward_pre_hook(limit)
    compared(extractor, [WORDS])
    assert "Out of memory" in caplog.text
