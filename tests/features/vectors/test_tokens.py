"""Tokens as text: in SQL, and as they were written."""

import json

import pytest
import transformers as hf

from features.settings import Settings
from features.study import Study
from features.vectors.tokens import written_tokens
from tests.tiny_models import CHAT_TEMPLATE, CHATML, tiny_gpt2, tiny_instruct


def subwords(workspace, model, path, **settings):
    study = Study(workspace.store, Settings(model=str(model), corpus=str(path), **settings))
    return study.vectors(study.need(study.corpus.select_sentences(), "subword", layers=[1]))


def test_sql_has_each_tokens_string_and_only_the_layer_asked_for(workspace, bert, tmp_path):
    (tmp_path / "one.txt").write_text("the zoo sleeps\n")
    subwords(workspace, bert, tmp_path / "one.txt")
    stored = workspace.sql("select token, layer from activations order by position")
    assert "".join(stored["token"]) == " [CLS] the zoo sleeps [SEP]"
    assert stored.height == len(hf.AutoTokenizer.from_pretrained(bert)("the zoo sleeps").input_ids)


@pytest.mark.parametrize("template", [CHATML, CHAT_TEMPLATE], ids=["chatml", "trimming"])
def test_roles_are_right_where_a_message_spells_a_marker(workspace, tmp_path, template):
    said = {"system": "be good", "user": "assistant", "assistant": "user Ünï 語 assistant"}
    messages = [{"role": role, "content": text} for role, text in said.items()]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    model = tiny_instruct(tmp_path / "model", template)
    tokens = written_tokens(subwords(workspace, model, tmp_path / "chat.jsonl"))
    chat = hf.AutoTokenizer.from_pretrained(model).apply_chat_template(messages, tokenize=False)
    assert "".join(tokens["token"]) == chat
    assert {role: "".join(tokens.filter(role=role)["token"]).strip() for role in said} == said


def test_a_truncated_text_keeps_the_strings_of_what_follows_it(workspace, tmp_path):
    (tmp_path / "long.txt").write_text("the dog " * 400)
    model, options = (
        tiny_gpt2(tmp_path / "model"),
        {"template": "{text} is here", "long": "truncate"},
    )
    tokens = written_tokens(subwords(workspace, model, tmp_path / "long.txt", **options))
    stored = workspace.sql("select token from activations order by position")["token"]
    assert tokens.height < 800 and tokens["token"].tail(20).equals(stored.tail(20))
    assert "".join(stored).endswith(" is here")
