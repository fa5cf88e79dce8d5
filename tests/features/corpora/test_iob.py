import pytest

from features.corpora.iob import TagError, detect_scheme, read_spans


@pytest.mark.parametrize(
    ("tags", "scheme"),
    [
        ("B-A I-A B-A O B-C B-A", "IOB2"),
        ("I-A I-A B-A O I-C I-A", "IOB1"),
        ("B-A E-A S-A O S-C S-A", "BIOES"),
        ("B-A L-A U-A O U-C U-A", "BIOES"),
    ],
)
def test_every_scheme_gives_the_same_spans(tags, scheme):
    assert detect_scheme([tags.split()]) == scheme
    assert read_spans(tags.split(), scheme) == [(1, 2, "A"), (3, 3, "A"), (5, 5, "C"), (6, 6, "A")]


def test_one_broken_tag_does_not_change_the_scheme():
    assert detect_scheme([["B-A", "O", "B-C"], ["O", "I-A"], ["S-A"]]) == "IOB2"


@pytest.mark.parametrize(
    ("tags", "scheme", "word_id", "message"),
    [
        ("O I-NP", "IOB2", 2, "continues no NP"),
        ("B-VP I-NP", "IOB2", 2, "continues no NP"),
        ("B-NP NP", "IOB1", 2, "'NP' is not"),
        ("B-", "IOB2", 1, "'B-' is not"),
        ("B-NP O O", "BIOES", 2, "not ended"),
        ("O B-NP I-NP", "BIOES", 3, "not ended"),
    ],
)
def test_broken_tags_name_the_word(tags, scheme, word_id, message):
    with pytest.raises(TagError, match=message) as caught:
        read_spans(tags.split(), scheme)
    assert caught.value.word_id == word_id
