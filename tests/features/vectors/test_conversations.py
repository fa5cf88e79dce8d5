"""The text of a conversation is its last message, whoever wrote it."""

import json

import numpy as np
import pytest
import torch
import transformers as hf

from features import UserError
from tests.features.extraction import by_hand
from tests.planting import computed
from tests.tiny_models import CHAT_TEMPLATE, CHATML, THINKING_WITH_TOOLS, tiny_instruct

TEMPLATES = {"chatml": CHATML, "trimming": CHAT_TEMPLATE, "thinking": THINKING_WITH_TOOLS}
QUESTION = {"role": "user", "content": "the dog is here"}
# The text of each is the question's.
REPLIES = [
    {"content": "the dog is here"},
    {"content": "<think>\nso the dog is here\n</think>\n\nthe dog is here"},
    {"content": "the dog is here", "reasoning_content": "the dog is here"},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    made = tmp_path_factory.mktemp
    return {name: str(tiny_instruct(made(name), each)) for name, each in TEMPLATES.items()}


@pytest.fixture
def table(tmp_path):
    def write(replies):
        rows = [{"messages": [QUESTION, {"role": "assistant", **reply}]} for reply in replies]
        (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / "chats.jsonl"

    return write


@torch.no_grad()
def plain(folder, messages, **options):
    """The chat's ids, the last layer's states, and where the question's words last stand."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    chat = tokenizer.apply_chat_template(messages, tokenize=False, **options)
    encoded, start = tokenizer(chat, add_special_tokens=False), chat.rindex(QUESTION["content"])
    ends = (encoded.char_to_token(at) for at in (start, start + len(QUESTION["content"]) - 1))
    states = by_hand.loaded(folder)[1].transformer(torch.tensor([encoded.input_ids]))[0][0]
    return encoded.input_ids, states.numpy(), slice(next(ends), next(ends) + 1)


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_replys_vectors_equal_plain_transformers(workspace, models, table, template):
    wanted = {"model": models[template], "corpus": table(REPLIES)}
    found = {
        unit: workspace.vectors(**wanted, unit=unit).matrix(2) for unit in ("mean", "last", None)
    }
    for row, reply in enumerate(REPLIES):
        _, states, own = plain(models[template], [QUESTION, {"role": "assistant", **reply}])
        expected = {"mean": states[own].mean(0), "last": states[own][-1], None: states[-1]}
        for unit, vector in expected.items():
            np.testing.assert_allclose(found[unit][row], vector, atol=1e-4)


def test_the_users_turn_ends_the_input(workspace, models, table):
    wanted = {"model": models["chatml"], "corpus": table(REPLIES[:1]), "turn": "user"}
    _, states, own = plain(models["chatml"], [QUESTION], add_generation_prompt=True)

    for unit, expected in {"mean": states[own].mean(0), "end": states[-1]}.items():
        found = workspace.vectors(**wanted, unit=unit).matrix(2)[0]
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_surprisal_scores_the_reply(workspace, models, table):
    model, reply = models["thinking"], {"role": "assistant", **REPLIES[1]}
    words = computed(workspace, "surprisal", model=model, corpus=table([reply])).views["surprisals"]
    ids, _, own = plain(model, [QUESTION, reply])

    assert words["form"].to_list() == QUESTION["content"].split()
    expected = -sum([0, *by_hand.causal_scores(model, ids)][own])
    assert words["plain_surprisal"].sum() == pytest.approx(expected, abs=1e-3)


def test_parts_are_read_and_a_reply_without_words_has_no_mean(workspace, models, table):
    parts = {"content": [{"type": "text", "text": text} for text in ("the dog ", "is here")]}
    call = {"tool_calls": [{"function": {"name": "dog"}}]}
    corpus = table([call, parts, {"content": "<think>the dog"}])
    words = workspace.vectors(model=models["thinking"], corpus=corpus, unit="word")
    means = workspace.vectors(model=models["thinking"], corpus=corpus, unit="mean")

    assert words.rows["form"].to_list() == QUESTION["content"].split()
    assert means.rows["sentence_id"].to_list() == [2] and sum(means.left_out.values()) == 2


def test_a_model_without_a_template_is_refused(workspace, bert, table):
    with pytest.raises(UserError, match="no chat template"):
        workspace.vectors(model=bert, corpus=table(REPLIES))
