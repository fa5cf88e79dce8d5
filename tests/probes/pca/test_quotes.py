from probes.pca.quotes import Quote


def test_a_shortened_sentence_keeps_its_marked_word_and_its_count():
    quote = Quote(1, "very " * 30, "late", " indeed" * 30, None, repeats=3)

    assert quote.as_text(36) == "…very [late] indeed indeed… ×3"
    assert quote.as_text(1000) == quote.as_text() == f"{quote.before}[late]{quote.after} ×3"
