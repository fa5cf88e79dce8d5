"""A causal model's text begins with the token that its documents began with, and only once."""

import pytest
import transformers as hf

from features.extraction.beginning import begin_token
from features.extraction.extractor import Extractor
from features.extraction.feed import Feed
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import extract, token_ids, written
from tests.tiny_models import CHATML, _byte_pairs, tiny_instruct

END, START, STOP = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
OWN_MARKERS = "{% for m in messages %}<turn>{{ m.content }}</s>{% endfor %}"
LLAMA_2 = "{% for m in messages %}{{ '<s>' * (m.role == 'user') }}{{ m.content }}{% endfor %}"


@pytest.mark.parametrize(
    ("specials", "bos", "eos", "template", "in_config", "expected"),
    [
        ([END, START, STOP], START, STOP, CHATML, 1, END),  # SmolLM2-Instruct
        ([END, START, STOP], START, STOP, None, 1, END),
        ([END, START, STOP], None, STOP, CHATML, 0, END),  # Qwen
        ([END, "<s>"], None, END, None, 1, "<s>"),
        (["</s>"], None, "</s>", None, 40, "</s>"),  # the config's default names a letter
        (["</s>", "<s>", "<turn>"], "<turn>", "</s>", OWN_MARKERS, 1, "<s>"),
        (["</s>", "<turn>"], "<turn>", "</s>", OWN_MARKERS, 1, None),
        (["</s>", "<s>"], "<s>", "</s>", LLAMA_2, None, "<s>"),
    ],
)
def test_the_token_that_documents_began_with(specials, bos, eos, template, in_config, expected):
    named = {"bos_token": bos, "eos_token": eos, "unk_token": None}
    tokenizer = hf.GPT2Tokenizer(**_byte_pairs(specials), **named, extra_special_tokens=specials)
    tokenizer.chat_template = template

    assert begin_token(tokenizer, in_config, embeds_sentences=False) == expected
    assert begin_token(tokenizer, in_config, embeds_sentences=True) is None


def test_plain_text_begins_a_document_and_a_written_chat_gets_nothing(tmp_path):
    extractor = Extractor(ModelSpec(str(tiny_instruct(tmp_path))), "cpu")
    encode, chat = hf.AutoTokenizer.from_pretrained(tmp_path).encode, f"{START}user\nthe dog{STOP}"

    assert token_ids(extractor, written("the dog")) == encode(f"{END}the dog")
    assert token_ids(extractor, written(chat)) == encode(chat)


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize(("kind", "begin"), [("llama", "<s>"), ("gpt2", END), ("bert", "[CLS]")])
def test_it_is_never_doubled(extractor_of, plain_of, kind, begin, bos):
    first = plain_of(kind).tokenizer.convert_tokens_to_ids(begin)
    for text, template in [(f"{begin}the dog", None), ("the dog", begin + "{text}")]:
        ids = token_ids(extractor_of(kind), written(text), Feed(template=template, bos=bos))
        assert ids[0] == first and ids.count(first) == 1


def test_written_out_it_is_no_part_of_the_first_word(extractor_of):
    request = Request("hidden", "mean", (2,), [Reading(0), Reading(1)])
    (result,) = extract(extractor_of("gpt2"), [written(f"{END}a dog"), written("a dog")], request)

    assert result.vectors[2][0].tolist() == result.vectors[2][1].tolist()
    assert result.remarks[2]["special"] == {0: END}
