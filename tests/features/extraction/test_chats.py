"""A chat has the tokens of `apply_chat_template`, for templates of the shapes that models use."""

import json
import shutil

import pytest

from features.errors import UserError
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec
from tests.features.extraction.plain import marked, token_ids
from tests.tiny_models import CHAT_TEMPLATE, CHATML, THINKING_WITH_TOOLS, tiny_instruct

CHAT, TEXT = Feed(chat=True), marked("the dog")
ASKED = {"role": "user", "content": "the dog"}
CALL = {"type": "function", "function": {"name": "dog", "arguments": {"z": 1, "a": 2}}}
HISTORIES = {
    "plain": [{"role": "user", "content": "so <|im_end|>"}, {"role": "assistant", "content": "no"}],
    "tools": [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "here"},
    ],
    "reasoning": [ASKED, {"role": "assistant", "content": "no", "reasoning_content": "well"}],
    "parts": [{"role": "system", "content": [{"type": "text", "text": t} for t in ("be", "good")]}],
}


@pytest.fixture(scope="module")
def chatting(tmp_path_factory):
    """The same model with any template."""
    folder = tiny_instruct(tmp_path_factory.mktemp("instruct"))
    extractor = Extractor(ModelSpec(str(folder)), "cpu")

    def with_template(template):
        extractor.tokenizer.backend.chat_template = template
        extractor._aligner.cache_clear()  # it holds the last template
        return extractor

    return with_template


def by_hand(extractor, messages, **keywords):
    chat = extractor.tokenizer.backend.apply_chat_template
    return chat(messages, add_generation_prompt=True, **keywords)["input_ids"]


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("keywords", [{}, {"enable_thinking": False}])
def test_every_message_and_keyword_reaches_the_template(chatting, history, keywords):
    extractor, messages = chatting(THINKING_WITH_TOOLS), [*HISTORIES[history], ASKED]
    feed = Feed(chat=True, chat_template_kwargs=json.dumps(keywords))
    found = token_ids(extractor, marked("the dog", messages=tuple(messages)), feed)

    assert found == by_hand(extractor, messages, **keywords)


@pytest.mark.parametrize(
    "template", [CHAT_TEMPLATE, CHATML, "Q: {{ messages | join('', 'content') }}"]
)
def test_no_token_is_added(chatting, template):
    extractor, system = chatting(template), {"role": "system", "content": "be good"}

    assert token_ids(extractor, TEXT, CHAT) == by_hand(extractor, [ASKED])
    found = token_ids(extractor, TEXT, Feed(chat=True, system="be good"))
    assert found == by_hand(extractor, [system, ASKED])


def test_a_tokenizer_that_adds_a_beginning_token_adds_none_to_a_chat(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("llama"), tmp_path / "llama")
    (folder / "chat_template.jinja").write_text(CHATML)
    extractor = Extractor(ModelSpec(str(folder)), "cpu")

    assert token_ids(extractor, TEXT, CHAT) == by_hand(extractor, [ASKED])


def test_a_chat_template_gets_a_fixed_date(chatting):
    extractor = chatting("{{ strftime_now('%Y') }} {{ messages[0].content }}")
    assert extractor.tokenizer.backend.decode(token_ids(extractor, TEXT, CHAT)) == "2024 the dog"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("", "no chat template"),
        ("{{ messages | join('', 'content') | upper }} {{ messages[1].tool_calls }}", "rewrites"),
        ("{{ raise_exception('No tools') }}", "refuses the messages of user, assistant, tool"),
        (CHATML, "refuses the messages"),  # it adds null to a string
        ("{{ messages | selectattr('content') | join('', 'content') }}", "drops the tool calls"),
        ("{{ messages | rejectattr('role', 'eq', 'tool') | list }}", "message of the role tool"),
    ],
)
def test_a_chat_that_cannot_work_is_refused(chatting, template, message):
    with pytest.raises(UserError, match=message):
        token_ids(
            chatting(template), marked("the dog", messages=(*HISTORIES["tools"], ASKED)), CHAT
        )


def test_a_keyword_that_the_template_lacks_is_refused(chatting):
    feed = Feed(chat=True, chat_template_kwargs='{"enable_thinkng": false}')
    with pytest.raises(UserError, match="no keyword enable_thinkng"):
        token_ids(chatting(THINKING_WITH_TOOLS), TEXT, feed)
