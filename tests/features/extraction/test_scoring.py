import numpy as np
import pytest

from features.errors import UserError
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction import by_hand
from tests.features.extraction.plain import marked
from tests.tiny_models import tiny_bert, tiny_gpt2

TEXT = "The zookeepers aren't here, Jo said."
LONG = "the dogs zoom near the old house and the cats see them go by"


def scored(extractor, text=TEXT, unit="subword", layer=3, feed=None, **how):
    request = Request("scores", unit, (layer,), [Reading(0)], **how)
    (extracted,) = extractor.run(extractor.prepare([marked(text)], [request], feed))
    return extracted, extracted.vectors[layer]


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=2e-4)


def by_word(extracted, values):
    return np.bincount(extracted.columns["word_id"], -values[:, 0] - values[:, 1])


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("layer", [0, 2, 3])
def test_a_causal_model_and_its_lens_score_as_by_hand(extractor_of, folder_of, kind, layer):
    folder, lens = folder_of(kind), None if layer == 3 else layer
    ids = by_hand.causal_ids(folder, TEXT)
    expected = by_hand.causal_scores(folder, ids, lens)
    values = scored(extractor_of(kind), layer=layer)[1]

    close(values[:, 0], expected)
    assert values[:, 2].tolist() == by_hand.predictions(folder, ids, lens).argmax(1)[:-1].tolist()
    close(scored(extractor_of(kind), unit="pair", layer=layer)[1], [[sum(expected), len(expected)]])


@pytest.mark.parametrize(("kind", "layer"), [("bert", 3), ("bert", 1), ("roberta", 3)])
@pytest.mark.parametrize("variant", ["standard", "original-pll"])
def test_a_masked_model_gives_its_pseudo_log_likelihood(
    extractor_of, folder_of, kind, layer, variant
):
    lens = None if layer == 3 else layer
    expected = by_hand.masked_scores(folder_of(kind), TEXT, variant == "standard", lens)
    small_batches = extractor_of(kind, batch_tokens=100)

    close(scored(small_batches, layer=layer, variant=variant)[1][:, 0], expected)
    close(scored(small_batches, TEXT, "pair", layer, variant=variant)[1][0, 0], sum(expected))


@pytest.mark.parametrize(
    ("text", "hidden_together"),
    [
        ("我们喜欢猫", 3),
        ("MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRL", 1),
    ],  # a character has 3 bytes
)
def test_a_text_without_spaces_is_not_one_word(extractor_of, folder_of, text, hidden_together):
    folder, expected = folder_of("roberta"), []
    ids, mask = by_hand.loaded(folder)[0].encode(text), by_hand.loaded(folder)[0].mask_token_id
    for at in range(1, len(ids) - 1):
        end = at + 1 + -at % hidden_together
        masked = [*ids[:at], *[mask] * (end - at), *ids[end:]]
        expected.append(by_hand.predictions(folder, masked)[at, ids[at]])

    close(scored(extractor_of("roberta"), text)[1][:, 0], expected)


@pytest.mark.slow
@pytest.mark.real_model
def test_a_protein_has_the_usual_pseudo_log_likelihood():
    esm = Extractor(ModelSpec("facebook/esm2_t6_8M_UR50D"), "cpu")
    values = scored(esm, "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQ", "pair", layer=6)[1]
    assert values[0, 0] == pytest.approx(-89.25, abs=0.01)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_words_are_corrected_for_their_boundaries(extractor_of, folder_of, kind):
    expected = by_hand.word_surprisals(folder_of(kind), TEXT)
    close(by_word(*scored(extractor_of(kind))), [0, *expected])

    cut_loose = by_word(*scored(extractor_of(kind), TEXT.replace(",", "|,")))
    close(cut_loose[4] + cut_loose[5], expected[3])


def test_a_template_is_context_and_is_not_scored(extractor_of, folder_of):
    folder = folder_of("gpt2")
    expected = by_hand.causal_scores(folder, by_hand.causal_ids(folder, "Q: the dogs run"))
    values = scored(extractor_of("gpt2"), "the dogs run", feed=Feed(template="Q: {text} A:"))[1]
    close(values[:, 0], expected[-3:])


def test_without_a_beginning_token_the_first_word_has_no_score(extractor_of, folder_of):
    folder, bare = folder_of("gpt2"), Feed(bos=False)
    extracted, values = scored(extractor_of("gpt2"), "Zo the dogs", feed=bare)

    close(
        values[:, 0], by_hand.causal_scores(folder, by_hand.causal_ids(folder, "Zo the dogs")[1:])
    )
    assert extracted.columns["word_id"].tolist() == [0, 2, 3]
    assert extracted.remarks[3]["unscored"] == {0: ""}
    assert (
        "no token that can be scored" in scored(extractor_of("gpt2"), "Z", feed=bare)[0].skipped[0]
    )


def test_in_a_long_text_each_token_is_predicted_in_its_best_window(tmp_path):
    folder = str(tiny_gpt2(tmp_path, n_positions=9))
    extractor, (begin, *ids) = Extractor(ModelSpec(folder)), by_hand.causal_ids(folder, LONG)
    starts = [*range(0, len(ids) - 8, 4), len(ids) - 8]
    expected = []
    for at, token in enumerate(ids):
        start = next(start for start in starts if at <= start + 8)
        expected.append(by_hand.predictions(folder, [begin, *ids[start:at]])[-1, token])

    close(scored(extractor, LONG, feed=Feed(long="window"))[1][:, 0], expected)
    truncated, values = scored(extractor, LONG, feed=Feed(long="truncate"))
    close(values[:, 0], expected[:8])
    assert truncated.columns["word_id"].tolist() == [1, 1, 1, 2, 0, 0, 0, 0]


def test_a_masked_model_scores_a_long_text_in_windows(tmp_path):
    folder = str(tiny_bert(tmp_path, max_position_embeddings=10))
    values = scored(Extractor(ModelSpec(folder)), LONG, feed=Feed(long="window"))[1]

    assert len(values) == 17
    close(values[:6, 0], by_hand.masked_scores(folder, "the dogs zoom near the")[:6])
    close(
        values[-2:, 0],
        by_hand.masked_scores(folder, "house and the cats see them go by")[-2:],
    )


@pytest.mark.parametrize(
    ("kind", "unit"), [("bert", "mask"), ("gpt2", "before"), ("llama", "before")]
)
def test_the_last_layer_of_the_lens_is_the_model(extractor_of, kind, unit):
    extractor, readings = extractor_of(kind), [Reading(0, candidates=("are", "is"))]
    requests = [Request("logits", unit, (None,), readings), Request("lens", unit, (1, 3), readings)]
    own, lens = extractor.run(extractor.prepare([marked("the dog is here", target=2)], requests))

    close(lens.vectors[3], own.vectors[None])
    assert not np.allclose(lens.vectors[1], own.vectors[None], atol=1e-2)


def test_a_model_without_a_head_is_refused(extractor_of):
    with pytest.raises(UserError, match="no trained output head"):
        scored(extractor_of("t5"))
