import pytest

from probes.pca.quotes import Quote, cut_around


@pytest.mark.parametrize(
    ("text", "forms", "words", "pieces"),
    [
        ("I can't, I can.", "I ca n't , I can .", (6, 6), ("I can't, I ", "can", ".")),
        ("See the old mill.", "See the old mill .", (2, 4), ("See ", "the old mill", ".")),
        ("Zum See zu", "zu dem See zu", (3, 3), ("zu dem ", "See", " zu")),
    ],
)
def test_a_sentence_is_cut_around_its_word(text, forms, words, pieces):
    assert cut_around(text, forms.split(), *words) == pieces


def test_a_shortened_sentence_keeps_its_marked_word_and_its_count():
    quote = Quote(1, "very " * 30, "late", " indeed" * 30, None, repeats=3)

    assert quote.as_text(36) == "…very [late] indeed indeed… ×3"
    assert quote.as_text(1000) == quote.as_text() == f"{quote.before}[late]{quote.after} ×3"
