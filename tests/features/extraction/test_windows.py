"""Texts beyond the model's window: left out, truncated, or read in overlapping windows."""

from functools import cache

import numpy as np
import pytest

from features.errors import UserError
from features.extraction.aligned import CUT_OFF
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import TOO_LONG, ModelSpec, Reading, Request
from tests import tiny_models
from tests.features.extraction.plain import Plain, difference, extract, marked, token_ids

WORDS = tiny_models.WORDS[:27]  # one token each
TEXT = marked(" " + " ".join(WORDS))
EVERY_WORD = Request("hidden", "word", (2,), [Reading(0, word) for word in range(len(WORDS))])
TRUNCATE, WINDOW = Feed(long="truncate"), Feed(long="window")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """A model that reads ten words at a time, and the plain pass for it."""

    @cache
    def make(kind):
        folder = tmp_path_factory.mktemp(kind)
        if kind == "bert":
            tiny_models.tiny_bert(folder, max_position_embeddings=12)
        else:
            tiny_models.tiny_gpt2(folder, n_positions=11)
        return Extractor(ModelSpec(str(folder)), "cpu", batch_tokens=30), Plain(folder)

    return make


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "t5", "llama"])
def test_an_input_beyond_the_window_is_left_out_and_one_that_fills_it_is_read(extractor_of, kind):
    room = 510 if kind in ("bert", "roberta") else 511
    inputs = [marked(" ".join("a" * (room + 1))), marked(" ".join("a" * room))]
    readings = [Reading(0, 0), Reading(0, room), Reading(1, room - 1)]
    request = Request("hidden", "word", (1,), readings)
    job = extractor_of(kind).prepare(inputs, [request], Feed(long="leave-out"))
    (result,) = extractor_of(kind).run(job)

    assert result.skipped == {0: TOO_LONG, 1: TOO_LONG}
    assert (result.readings.tolist(), job.tokens) == ([2], 512)


@pytest.mark.parametrize("second", [0, 3, 8, 27])
def test_truncation_equals_the_tokenizers_own(short, second):
    extractor, plain = short("bert")
    texts = [" ".join(WORDS[:20]), *[" ".join(WORDS[:second])] * bool(second)]
    expected = plain.tokenizer(*texts, truncation=True, max_length=12).input_ids
    assert token_ids(extractor, marked(" ‖".join(texts)), TRUNCATE) == expected


def test_truncation_keeps_a_templates_end_and_says_what_it_cut(short):
    extractor, plain = short("gpt2")
    feed = Feed(template="{text} so no", long="truncate")
    last = Request("hidden", "last", (2,), [Reading(0)])
    words, last = extract(extractor, [TEXT], EVERY_WORD, last, feed=feed)
    states = plain.states([0, *plain.tokenizer(f" {' '.join(WORDS[:8])} so no").input_ids], 2)

    assert difference([*words.vectors[2], *last.vectors[2]], states[[*range(1, 9), 8]]) < 1e-4
    assert words.skipped == dict.fromkeys(range(8, 27), CUT_OFF)
    assert list(last.remarks[2]["truncated"]) == [0]


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_each_word_is_read_in_the_window_where_it_has_most_context(short, kind):
    extractor, plain = short(kind)
    starts, expected = [0, 5, 10, 15, 17], []
    for word in range(len(WORDS)):
        places = [(word - start, start) for start in starts if 0 <= word - start < 10]
        at, start = max(places, key=lambda p: p[0] if kind == "gpt2" else min(p[0], 9 - p[0]))
        ids = plain.tokenizer(" " + " ".join(WORDS[start : start + 10])).input_ids
        expected.append(plain.states([0] * (kind == "gpt2") + ids, 2)[1 + at])
    mean = Request("hidden", "mean", (2,), [Reading(0)])
    words, mean = extract(extractor, [TEXT], EVERY_WORD, mean, feed=WINDOW)

    assert difference(words.vectors[2], expected) < 1e-4
    assert difference(mean.vectors[2][0], np.mean(expected, axis=0)) < 1e-4


def test_a_target_far_into_a_text_is_masked_and_scored_in_its_window(short):
    extractor, plain = short("bert")
    request = Request("logits", "mask", (None,), [Reading(0, candidates=("is", "are"))])
    far, near = marked(" ".join(WORDS), target=19), marked(" ".join(WORDS[15:25]), target=4)

    (result,) = extract(extractor, [far], request, feed=WINDOW)
    assert plain.largest_difference([near], request, result) < 1e-4
    assert extract(extractor, [far], request, feed=TRUNCATE)[0].skipped == {0: CUT_OFF}


def test_by_default_each_unit_does_the_best_that_it_can(short):
    extractor, _ = short("bert")
    cls, maps = (
        Request(*at, (2,), [Reading(0)]) for at in [("hidden", "cls"), ("attention", "word")]
    )
    words, first, attention = extract(extractor, [TEXT], EVERY_WORD, cls, maps)

    for found, request, feed in [(words, EVERY_WORD, WINDOW), (first, cls, TRUNCATE)]:
        (expected,) = extract(extractor, [TEXT], request, feed=feed)
        assert difference(found.vectors[2], expected.vectors[2]) < 1e-4
    assert (words.remarks[2]["truncated"], first.remarks[2]["truncated"]) == ({}, {0: ""})
    assert attention.skipped == {0: TOO_LONG}


def test_by_default_two_long_texts_are_truncated(short):
    pair = marked(" ‖".join([" ".join(WORDS)] * 2))
    assert token_ids(short("bert")[0], pair) == token_ids(short("bert")[0], pair, TRUNCATE)


def test_what_no_window_can_serve_is_refused_or_left_out(short):
    extractor, _ = short("bert")
    with pytest.raises(UserError, match="one window"):
        extract(extractor, [TEXT], Request("hidden", "cls", (2,), [Reading(0)]), feed=WINDOW)
    feed = Feed(template="a " * 10 + "{text}", long="window")
    assert set(extract(extractor, [TEXT], EVERY_WORD, feed=feed)[0].skipped.values()) == {TOO_LONG}
