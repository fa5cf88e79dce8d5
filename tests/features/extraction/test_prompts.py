"""A template gives the model the tokens of the whole prompt; units stay on the text."""

import pytest

from features.errors import UserError
from features.extraction.feed import Feed, template_parts
from features.extraction.requests import Reading, Request
from tests.features.extraction.plain import difference, extract, marked, token_ids

TEXT = marked("the dog is|, here")


def read(extractor, feed, *units, text=TEXT):
    requests = [Request("hidden", unit, (2,), [Reading(0, 1)]) for unit in units]
    return [each.vectors[2][0] for each in extract(extractor, [text], *requests, feed=feed)]


def test_units_refer_to_the_text_and_end_to_the_prompt(extractor_of, plain_of):
    plain, text = plain_of("gpt2"), marked("the dog is|, here", columns=(("who", "a cat"),))
    feed = Feed(template="{who} {{x}}: {text}\nA:")
    ids = [0, *plain.tokenizer("a cat {x}: the dog is, here\nA:").input_ids]
    states, tokens = plain.states(ids, 2), plain.tokenizer.convert_ids_to_tokens(ids)
    first, last = tokens.index("Ġthe"), tokens.index("Ġhere")

    found = read(extractor_of("gpt2"), feed, "word", "last", "mean", "end", text=text)
    expected = [states[first + 1], states[last], states[first : last + 1].mean(0), states[-1]]
    assert difference(found, expected) < 1e-4


def test_a_template_places_both_texts_of_a_pair(extractor_of, plain_of):
    text, feed = marked("the dog ‖a cat"), Feed(template="{pair} or {text}")
    request = Request("input", "subword", (None,), [Reading(0)])
    columns = extract(extractor_of("bert"), [text], request, feed=feed)[0].columns

    assert columns["token_id"].tolist() == plain_of("bert").tokenizer("a cat or the dog").input_ids
    assert columns["word_id"].tolist() == [0, 3, 4, 0, 1, 2, 0]


def test_special_tokens_are_real_in_a_template_and_in_its_columns(extractor_of, plain_of):
    text = marked("a </s> dog", columns=(("more", "<mask>"),))
    found = token_ids(extractor_of("roberta"), text, Feed(template="{text}</s>so {more}"))

    assert found == plain_of("roberta").tokenizer.encode("a </s> dog</s>so <mask>")


@pytest.mark.parametrize("template", ["{text", "text}", "{} {text}", '{"a": 1} {text}'])
def test_stray_braces_are_refused(template):
    with pytest.raises(UserError, match="plain braces"):
        template_parts(template)
