"""Templates and chats give the model the tokens of the whole prompt; units stay on the text."""

import shutil

import pytest

from features.errors import UserError
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed, template_parts
from features.extraction.inputs import Input, pack_spans
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import difference, extract, marked, token_ids
from tests.tiny_models import CHAT_TEMPLATE

TEXT = marked("the dog is|, here")


@pytest.fixture(scope="module")
def chatting(folder_of, tmp_path_factory):
    def make(template):
        folder = shutil.copytree(folder_of("llama"), tmp_path_factory.mktemp("chat") / "model")
        (folder / "chat_template.jinja").write_text(template)
        return Extractor(ModelSpec(str(folder)), "cpu")

    return make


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


def test_special_tokens_are_real_in_a_template_and_text_in_the_corpus(extractor_of, plain_of):
    encode = plain_of("roberta").tokenizer.encode
    text = Input("a </s> dog", pack_spans([(0, 1), (2, 6), (7, 10)]), columns=(("more", "<mask>"),))
    found = token_ids(extractor_of("roberta"), text, Feed(template="{text}</s>so {more}"))

    def as_text(part):
        return encode(part, add_special_tokens=False, split_special_tokens=True)

    assert found == [0, *as_text("a </s> dog"), 2, *as_text("so <mask>"), 2]


@pytest.mark.parametrize(("kind", "begin"), [("llama", "<s>"), ("gpt2", "<|endoftext|>")])
def test_a_template_that_brings_the_beginning_token_gets_no_second(
    extractor_of, plain_of, kind, begin
):
    ids = token_ids(extractor_of(kind), TEXT, Feed(template=begin + "{text}"))
    assert ids[0] == plain_of(kind).tokenizer.bos_token_id and ids.count(ids[0]) == 1


def test_a_chat_equals_transformers_own(chatting, plain_of):
    extractor, plain = chatting(CHAT_TEMPLATE), plain_of("llama")
    turns = [("user", "a cat"), ("assistant", "no"), ("user", " the dog is, here\n")]
    for system, messages in [(None, ()), ("be good", ()), ("be good", tuple(turns))]:
        text = marked(" the dog is|, here\n", messages=messages)
        said = [("system", system)] * bool(system) + list(messages or turns[-1:])
        ids = plain.tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in said],
            chat_template=CHAT_TEMPLATE,
            add_generation_prompt=True,
        )["input_ids"]
        states, feed = plain.states(ids, 2), Feed(chat=True, system=system)
        dog = ids.index(plain.tokenizer.convert_tokens_to_ids("▁dog"))

        assert token_ids(extractor, text, feed) == ids
        assert difference(read(extractor, feed, "word", "end", text=text), states[[dog, -1]]) < 1e-4


def test_a_special_token_in_any_message_stays_text(chatting):
    messages = (("user", "so </s>"), ("assistant", "no"), ("user", "the </s>"))
    text = Input("the </s>", pack_spans([(0, 3), (4, 8)]), messages=messages)
    assert token_ids(chatting(CHAT_TEMPLATE), text, Feed(chat=True)).count(2) == len(messages)


def test_a_chat_template_gets_a_fixed_date(chatting, plain_of):
    extractor = chatting("{{ strftime_now('%Y') }} {{ messages[0].content }}")
    decoded = plain_of("llama").tokenizer.decode(token_ids(extractor, TEXT, Feed(chat=True)))
    assert "2024 the dog" in decoded


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("", "no chat template"),
        ("{{ messages[-1].content | upper }}", "rewrites the user's text"),
        ("{{ raise_exception('No system role') }}", "refuses the messages of system, user"),
    ],
)
def test_a_chat_that_cannot_work_is_refused(chatting, template, message):
    with pytest.raises(UserError, match=message):
        token_ids(chatting(template), TEXT, Feed(chat=True, system="be good"))


@pytest.mark.parametrize("template", ["{text", "text}", "{} {text}", '{"a": 1} {text}'])
def test_stray_braces_are_refused(template):
    with pytest.raises(UserError, match="plain braces"):
        template_parts(template)
