"""A vector belongs to the word that it is filed under, or its reading is reported as left out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.extraction import jobs, units
from features.extraction.alignment import Aligner
from features.extraction.requests import Input, Reading, Request
from tests.features.extraction.plain import difference, extract
from tests.tiny_models import WORDS

# WordPiece, byte-level BPE with and without special tokens, SentencePiece unigram and BPE.
KINDS = ["bert", "roberta", "gpt2", "t5", "llama"]
INVISIBLE = ["\u00ad", "\u200b", "\u0301", ""]
AWKWARD = [
    *INVISIBLE,
    *("New York", "two  spaces", "a\ttab", "10\u00a0000", " leading", "trailing ", " "),
    *("😀", "北京大学", "cafe\u0301", "ᚠᚢ", "don't", "-LRB-", "dog"),
]


def every_word(inputs, pooling):
    readings = [Reading(i, w) for i, each in enumerate(inputs) for w in range(len(each.words))]
    return Request("hidden", "word", (2,), readings, pooling)


def check_words(extractor, plain, text):
    """Each word has the vector of the tokens that transformers gives it, or has no token."""
    (result,) = extract(extractor, [text], every_word([text], pooling="mean"))
    encoded, spans = plain.encode(text)
    assert result.skipped == {w: units.NO_SUBWORD for w, span in enumerate(spans) if not span}
    assert result.readings.tolist() == [w for w, span in enumerate(spans) if span]
    states = plain.forward(encoded)[0].hidden_states[2][0]
    expected = np.stack([states[span].mean(0) for span in spans if span])
    assert difference(result.vectors[2], expected) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_an_awkward_word_does_not_shift_its_neighbours(extractor_of, plain_of, kind):
    for word in AWKWARD:
        check_words(extractor_of(kind), plain_of(kind), Input(("the", word, "dog", "is", "dog")))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    words=st.lists(st.sampled_from(WORDS + AWKWARD) | st.text(max_size=6), max_size=8),
    cut=st.none() | st.integers(1, 8),
)
def test_any_words_are_aligned_as_transformers_aligns_them(
    extractor_of, plain_of, kind, words, cut
):
    pair_start = cut if cut is not None and cut <= len(words) else None
    check_words(extractor_of(kind), plain_of(kind), Input(("a", *words, "."), pair_start))


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_the_text_stay_text(extractor_of, plain_of, kind):
    tokenizer = plain_of(kind).tokenizer
    words = (*tokenizer.all_special_tokens, *(f"a{t}b" for t in tokenizer.all_special_tokens))
    request = Request("input", "subword", (None,), [Reading(0)])
    columns = extract(extractor_of(kind), [Input(words)], request)[0].columns
    for word_id, word in enumerate(words, 1):
        ids = columns["token_id"][columns["word_id"] == word_id].tolist()
        assert not set(ids) & set(tokenizer.all_special_ids)
        assert tokenizer.decode(ids).replace(" ", "").lower() == word.lower()


def test_the_mask_is_the_target_and_not_a_literal_one(extractor_of, plain_of):
    literal = Input(("[MASK]", "\u200b", "dogs", "are", "here"), target=3)
    spelt = Input(("[", "mask", "]", "dogs", "are", "here"), target=4)
    request = Request("hidden", "mask", (3,), [Reading(0)])
    (result,) = extract(extractor_of("bert"), [literal], request)
    assert plain_of("bert").largest_difference([spelt], request, result) < 1e-4


def test_words_keep_their_spaces_in_byte_level_bpe(plain_of):
    tokenizer = plain_of("gpt2").tokenizer
    bare = type(tokenizer).from_pretrained(tokenizer.name_or_path)
    pieces = Aligner(bare).split(["the", "dog"])
    assert pieces["the"] + pieces["dog"] == bare(" the dog").input_ids


@pytest.mark.parametrize("kind", KINDS)
def test_an_input_beyond_the_window_is_left_out_and_one_that_fills_it_is_read(
    extractor_of, plain_of, kind
):
    extractor = extractor_of(kind)
    assert extractor.info.window == 512
    room = 512 - plain_of(kind).tokenizer.num_special_tokens_to_add()
    inputs = [Input(("a",) * (room + 1)), Input(("a",) * room)]
    request = Request(
        "hidden", "word", (1,), [Reading(0, 0), Reading(0, room), Reading(1, room - 1)]
    )
    job = extractor.prepare(inputs, [request])
    (result,) = extractor.run(job)
    assert result.skipped == {0: jobs.TOO_LONG, 1: jobs.TOO_LONG}
    assert (result.readings.tolist(), job.tokens) == ([2], 512)


def test_a_dropped_word_leaves_out_only_the_readings_that_need_it(extractor_of):
    inputs = [Input(("the", "\u00ad")), Input(("\u200b",)), Input(("the", "dog"))]
    texts = [Reading(0), Reading(1), Reading(2)]
    results = extract(
        extractor_of("bert"),
        inputs,
        *(Request("hidden", unit, (1,), texts) for unit in ("cls", "mean", "last")),
        Request("attention", "word", (1,), texts),
        Request("hidden", "span", (1,), [Reading(0, 0, 1), Reading(0, 0, 0)]),
    )
    assert [sorted(result.skipped) for result in results] == [[], [1], [1], [0, 1], [0]]
    assert results[-1].readings.tolist() == [1, 1]


def test_nothing_is_read_before_the_first_word(extractor_of):
    inputs = [Input(("is", "it"), target=0), Input(("it", "is"), target=1)]
    request = Request("hidden", "before", (1,), [Reading(0), Reading(1)])
    (result,) = extract(extractor_of("llama"), inputs, request)
    assert (result.skipped, result.readings.tolist()) == ({0: units.NOTHING_BEFORE}, [1])


def test_forms_are_scored_only_as_distinct_known_tokens(extractor_of):
    forms = [("is", "quibbles"), ("is", "😀"), ("is", "IS"), ("is", "are"), ("are", "is")]
    request = Request("logits", "mask", (None,), [Reading(0, candidates=each) for each in forms])
    (result,) = extract(extractor_of("bert"), [Input(("it", "is"), target=1)], request)
    assert result.skipped == {0: jobs.NOT_ONE_TOKEN, 1: jobs.NOT_ONE_TOKEN, 2: jobs.SAME_TOKEN}
    first, second = result.vectors[None]
    assert first[0] != first[1]
    assert first == pytest.approx(second[::-1])
