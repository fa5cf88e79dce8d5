"""A vector belongs to the word that it is filed under, or its reading is reported as left out."""

import string

import numpy as np
import pytest
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st

from features.extraction import alignment, units
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import difference, extract, marked, token_ids, written
from tests.tiny_models import WORDS

# WordPiece, byte-level BPE with and without special tokens, SentencePiece unigram and BPE.
KINDS = ["bert", "roberta", "gpt2", "t5", "llama"]
KNOW_EVERY_BYTE = ["roberta", "gpt2", "llama"]
ASCII_WORDS = st.sampled_from([*WORDS, "n't", "1975"]) | st.text(
    string.ascii_letters + string.digits + ".,()'-", min_size=1, max_size=6
)
ANY_WORDS = ASCII_WORDS | st.sampled_from(["😀", "北京大学", "cafe\u0301", "ᚠᚢ", "猫", "が"])
GAPS = st.sampled_from([" ", " ", "|", "|", "  ", "\n", "\n    ", "\t"])


def every_word(text, pooling="mean"):
    readings = [Reading(0, word) for word in range(len(text.words))]
    return Request("hidden", "word", (2,), readings, pooling)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_the_words_of_any_text_have_their_own_tokens_vectors(extractor_of, plain_of, kind, data):
    words = ANY_WORDS if kind in KNOW_EVERY_BYTE else ASCII_WORDS
    texts = st.lists(st.tuples(GAPS, words).map("".join), min_size=1, max_size=6).map("".join)
    text = marked(" ‖".join(data.draw(st.lists(texts, min_size=1, max_size=2))))
    requests = [every_word(text, pooling) for pooling in ("first", "last", "mean")]

    for request, result in zip(
        requests, extract(extractor_of(kind), [text], *requests), strict=True
    ):
        assert plain_of(kind).largest_difference([text], request, result) < 1e-4


def test_the_tokens_are_those_of_the_text_after_one_beginning_token(extractor_of, plain_of):
    text = marked("Mills do|n't turn|,\n  sadly|.")
    own = {kind: plain_of(kind).tokenizer(text.text).input_ids for kind in KINDS}

    for kind in KINDS:
        assert token_ids(extractor_of(kind), text) == [0] * (kind == "gpt2") + own[kind]
        assert token_ids(extractor_of(kind), text, Feed(bos=False)) == own[kind]


def test_a_lone_space_token_stands_for_no_word(extractor_of, plain_of):
    request = Request("hidden", "subword", (0,), [Reading(0)])
    columns = extract(extractor_of("t5"), [marked("x|y the")], request)[0].columns

    tokens = plain_of("t5").tokenizer.convert_ids_to_tokens(columns["token_id"].tolist())
    assert (tokens, columns["word_id"].tolist()) == (
        ["▁", "x", "y", "▁the", "</s>"],
        [0, 1, 2, 3, 0],
    )


def test_words_that_share_a_token_share_its_vector_and_are_counted(extractor_of):
    text = marked("a th|ere dog")
    (result,) = extract(extractor_of("gpt2"), [text], every_word(text))

    assert np.array_equal(result.vectors[2][1], result.vectors[2][2])
    assert list(result.remarks[2]["shared"]) == [1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_the_text_act_as_in_the_tokenizer(extractor_of, plain_of, kind):
    tokenizer = plain_of(kind).tokenizer
    text = " ".join(f"a{token}b {token}" for token in tokenizer.all_special_tokens)

    assert token_ids(extractor_of(kind), written(text), Feed(bos=False)) == tokenizer.encode(text)


def test_the_mask_is_the_target_and_not_a_literal_one(extractor_of, plain_of):
    text = marked("[MASK] \u200b dogs are here", target=3)
    (result,) = extract(extractor_of("bert"), [text], Request("hidden", "mask", (3,), [Reading(0)]))
    plain = plain_of("bert")
    states = plain.states(plain.tokenizer.encode("[MASK] dogs [MASK] here"), 3)

    np.testing.assert_allclose(result.vectors[3][0], states[3], atol=1e-4)


def test_a_mask_leaves_the_other_tokens_as_they_are(extractor_of, plain_of):
    tokenizer = plain_of("roberta").tokenizer
    ids = tokenizer("the dog is, here").input_ids
    ids[ids.index(tokenizer.convert_tokens_to_ids("Ġis"))] = tokenizer.mask_token_id

    assert token_ids(extractor_of("roberta"), marked("the dog is|, here", target=2)) == ids


def test_a_dropped_word_leaves_out_only_the_readings_that_need_it(extractor_of):
    inputs = [marked("the \u00ad"), marked("\u200b"), marked("the dog")]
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


def test_nothing_is_read_before_the_first_word_unless_a_template_stands_there(extractor_of):
    inputs = [marked("is it", target=0), marked("it is", target=1)]
    request = Request("hidden", "before", (1,), [Reading(0), Reading(1)])
    (result,) = extract(extractor_of("llama"), inputs, request)
    (prompted,) = extract(extractor_of("llama"), inputs, request, feed=Feed(template="so {text}"))

    assert (result.skipped, result.readings.tolist()) == ({0: units.NOTHING_BEFORE}, [1])
    assert prompted.readings.tolist() == [0, 1]


def test_forms_are_scored_only_as_distinct_known_tokens(extractor_of):
    forms = [("is", "quibbles"), ("is", "😀"), ("is", "IS"), ("is", "are"), ("are", "is")]
    request = Request("logits", "mask", (None,), [Reading(0, candidates=each) for each in forms])
    (result,) = extract(extractor_of("bert"), [marked("it is", target=1)], request)
    not_one, same = alignment.NOT_ONE_TOKEN, alignment.SAME_TOKEN
    assert result.skipped == {0: not_one, 1: not_one, 2: same}
    first, second = result.vectors[None]
    assert first[0] != first[1]
    assert first == pytest.approx(second[::-1])


def test_forms_are_tokenised_in_their_place(extractor_of, plain_of):
    """With no space before them, `a` and `i` are other tokens than after one."""
    request = Request("logits", "mask", (None,), [Reading(0, candidates=("a", "i"))])
    (result,) = extract(extractor_of("roberta"), [marked("a dog", target=0)], request)

    plain = plain_of("roberta")
    logits = plain.language_model(**plain.tokenizer("<mask> dog", return_tensors="pt")).logits
    expected = logits[0, 1, plain.tokenizer.convert_tokens_to_ids(["a", "i"])].detach()
    assert difference(result.vectors[None][0], expected) < 1e-4


def test_a_tokenizer_without_offsets_is_aligned_all_the_same(tmp_path):
    tokenizer = hf.ByT5Tokenizer()
    sizes = {"num_layers": 2, "d_model": 16, "num_heads": 2, "d_kv": 8, "d_ff": 16}
    hf.T5EncoderModel(hf.T5Config(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    request = Request("input", "subword", (None,), [Reading(0)])
    extractor = Extractor(ModelSpec(str(tmp_path)), "cpu")
    columns = extract(extractor, [marked("é|.  no ‖so")], request)[0].columns

    assert columns["token_id"].tolist() == tokenizer("é.  no", "so").input_ids
    assert columns["word_id"].tolist() == [1, 1, 2, 0, 0, 3, 3, 0, 4, 4, 0]
