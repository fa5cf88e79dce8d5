from pathlib import Path

import numpy as np
import polars as pl
import pytest

from probes.shared.classifiers import bag_of_words
from probes.shared.classifiers.bag_of_words import predict_from_form, predict_from_words

PLACE = np.arange(200) % 5
SPLITS = PLACE < 3, PLACE == 3, PLACE == 4


@pytest.mark.parametrize("template", ["Film {1} was {0}!", "电影{1}很{0}看"])
def test_a_telling_word_is_found_beside_punctuation_and_without_spaces(template):
    y = np.random.default_rng(0).integers(2, size=200)
    words = ("poor", "Good") if template.isascii() else ("难", "好")
    texts = pl.Series([template.format(words[label], n) for n, label in enumerate(y)])

    assert (predict_from_words(texts, y, *SPLITS) == y[SPLITS[2]]).all()
    assert predict_from_words(texts, 10.0 * y, *SPLITS) == pytest.approx(10 * y[SPLITS[2]], abs=0.5)


def test_only_the_commonest_words_fit_in_the_memory_allowed(monkeypatch):
    y = np.random.default_rng(0).integers(2, size=200)
    texts = pl.Series([f"it is {('poor', 'good')[label]}" for label in y])
    monkeypatch.setattr(bag_of_words, "MAX_WEIGHTS", 6)

    assert len(set(predict_from_words(texts, y, *SPLITS))) == 1


def test_a_form_gets_its_usual_label_and_a_new_one_the_commonest():
    forms = pl.Series(["run", "run", "run", "a", "b", "c", "run", "new"])
    y, train = np.array([0, 0, 1, 2, 2, 2, 1, 1]), np.arange(8) < 6

    assert predict_from_form(forms, y, train, ~train).tolist() == [0, 2]
    assert predict_from_form(forms, y * 1.0, train, ~train) == pytest.approx([1 / 3, 7 / 6])


@pytest.mark.parametrize("language", ["hi", "th"])
def test_one_word_decides_in_any_script(language):
    table = pl.read_csv(Path(__file__).parents[3] / f"cases/labels/bow_{language}.csv")
    y, part = (table["label"] == "a").to_numpy().astype(int), np.arange(table.height) % 5
    predicted = predict_from_words(table["text"], y, part > 1, part == 1, part == 0)
    assert predicted.tolist() == y[part == 0].tolist()
