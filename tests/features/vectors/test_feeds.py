"""From a file to the model's tokens, as a user gets there: texts, prompts and long documents."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from transformers import AutoModel, AutoTokenizer

from features import UserError
from tests.planting import mentions
from tests.tiny_models import CHAT_TEMPLATE, tiny_bert, tiny_gpt2

GLUED = "".join(
    f"{number}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{'SpaceAfter=No' if glued else '_'}\n"
    for number, (form, glued) in enumerate(
        [("Mills", 0), ("do", 1), ("n't", 0), ("turn", 1), (",", 0), ("sadly", 1), (".", 0)], 1
    )
)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = tiny_gpt2(tmp_path_factory.mktemp("models") / "gpt2")
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return str(folder)


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        if not isinstance(content, str):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return written


@pytest.fixture
def seen(workspace, gpt2):
    """The text that each sentence's tokens spell."""

    def decoded(corpus, **options):
        rows = workspace.vectors(model=gpt2, corpus=corpus, site="input", **options).rows
        ids = rows.group_by("sentence_id", maintain_order=True).agg("token_id")["token_id"]
        texts = AutoTokenizer.from_pretrained(gpt2).batch_decode(ids.to_list())
        return [text.replace("<|endoftext|>", "¶") for text in texts]

    return decoded


def test_a_treebank_is_fed_as_written_or_as_words(seen, write):
    path = write("glued.conllu", GLUED)
    assert seen(path) == ["¶Mills don't turn, sadly."]
    assert seen(path, feed="words", bos=False) == ["Mills do n't turn , sadly ."]


def test_white_space_reaches_the_model_and_tells_texts_apart(seen, write):
    texts = ["def f():\n    return a\n", "def f(): return a", "def  f(): return a"]
    path = write("code.jsonl", [{"text": text} for text in texts])
    assert seen(path) == [f"¶{text}" for text in texts]


def test_a_template_names_any_column_and_takes_a_shells_backslash_n(seen, write):
    rows = [{"question": "is it?", "hint": hint} for hint in ("a dog", "a cat")]
    path, template = write("quiz.jsonl", rows), r"{hint}\nQ: {question}\\nA:"
    assert seen(path, text_column="question", template=template) == [
        "¶a dog\nQ: is it?\\nA:",
        "¶a cat\nQ: is it?\\nA:",
    ]


def test_a_chat_reads_the_text_or_the_messages(seen, write, caplog):
    turns = [("user", "a dog"), ("assistant", "no"), ("user", "a cat")]
    path = write("chat.jsonl", [{"messages": [{"role": r, "content": c} for r, c in turns]}])

    assert seen(path) == ["¶user: a dog¶assistant: no¶user: a cat¶assistant:"]
    assert seen(write("a.txt", "a cat\n"), chat=True, system="so", template="{text}?") == [
        "¶system: so¶user: a cat?¶assistant:"
    ]
    row = json.loads(path.read_text())
    assert seen(write("both.jsonl", [row | {"text": "cats"}])) == ["¶cats"]
    assert "--text-column messages" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "{text} {pair} {hnit}"}, r"\{hnit\}.*text, pair, other, hint"),
        ({"template": "{hint} {pair}"}, r"must hold \{text\}"),
        ({"template": "{text}"}, r"must hold \{pair\}"),
        ({"system": "be good"}, "Add --chat"),
        ({"chat_template_kwargs": {"a": 1}}, "Add --chat"),
        ({"chat_template_kwargs": "a=1", "chat": True}, "takes JSON"),
    ],
)
def test_a_prompt_that_does_not_fit_the_corpus_is_refused(seen, write, options, message):
    path = write("pairs.jsonl", [{"text": "a dog", "other": "a cat", "hint": "so"}])
    with pytest.raises(UserError, match=message):
        seen(path, pair_column="other", **options)


def test_each_feed_is_a_set_of_its_own_and_only_one_has_the_plain_name(workspace, gpt2, write):
    shared = {"model": gpt2, "corpus": write("glued.conllu", GLUED), "layer": 1}
    prompted = workspace.vectors(**shared, template="so {text}")
    assert prompted.unit == "end"
    model, template = workspace.sql("select model, template from feature_sets").row(0)
    assert model.startswith(f"{gpt2} (template ") and template == "so {text}"

    for options in ({}, {"feed": "words"}, {"bos": False}, {"chat": True}, {"long": "window"}):
        workspace.vectors(**shared, unit="end", **options)
    sets = workspace.sql("from feature_sets")
    assert (
        sets["model"].n_unique() == sets["feed", "template", "chat", "bos", "long"].n_unique() == 6
    )
    assert workspace.sql(f"from activations where model = '{gpt2}'").height == 1


def test_a_cut_target_is_a_word_of_its_own_whatever_the_other_rows(workspace, gpt2, write):
    found = []
    for other in ("a dog", "a  dog"):
        rows = [{"text": "the cat's key", "target": "cat"}, {"text": other, "target": "dog"}]
        path = write(f"{len(other)}.jsonl", [row | {"label": "x"} for row in rows])
        corpus = workspace.corpus(path).name  # a later choice of target cuts no stored word
        options = {"task": "labels", "unit": "word", "feed": "words", "target_column": "target"}
        found.append(workspace.vectors(model=gpt2, corpus=corpus, layer=1, **options))
    assert [vectors.unit for vectors in found] == ["target", "target"]
    assert workspace.sql("select feed from feature_sets")["feed"].to_list() == ["words", "words"]


def test_feeds_that_give_the_same_tokens_share_a_set(workspace, bert, write):
    shared = {"model": bert, "corpus": write("plain.txt", "the dog .\n"), "layer": 1}
    feeds = ({}, {"feed": "words"}, {"bos": False})
    assert len({workspace.vectors(**shared, **feed).feature_set for feed in feeds}) == 1


def test_shared_tokens_are_counted_also_when_nothing_is_built(workspace, gpt2, write, caplog):
    path = write("t.conllu", GLUED.replace("\tdo\t", "\tth\t").replace("n't", "ere"))
    workspace.vectors(model=gpt2, corpus=path, unit="word")
    caplog.clear()
    workspace.vectors(model=gpt2, corpus=path, unit="word")

    assert "2 of 7 rows" in caplog.text and "--feed words" in caplog.text
    assert "classifier" not in caplog.text  # pca and similarity give this notice too


def test_long_texts_are_read_and_a_cut_or_a_loss_is_told(workspace, write, tmp_path, caplog):
    model = tiny_bert(tmp_path / "short", max_position_embeddings=12)
    rows = [{"text": "a " * n + "dog", "label": "long" if n > 7 else "short"} for n in range(12)]
    shared = {"model": model, "corpus": write("t.jsonl", rows), "task": "labels"}

    assert workspace.vectors(**shared, long="leave-out").rows.height == 10
    assert "12 tokens" in caplog.text and "long 50%, short 0%" in caplog.text
    assert workspace.vectors(**shared).rows.height == 12
    assert mentions(caplog.messages, "2 rows", "hidden/cls", "truncated")
    windowed = workspace.vectors(**shared, long="window")
    assert (windowed.unit, windowed.rows.height) == ("mean", 12)


def test_spacing_cannot_tell_perturbed_sentences_from_intact_ones(workspace, gpt2):
    wanted = {"model": gpt2, "task": "bigram_shift", "limit": 20, "layer": 1}
    as_written, as_words = (workspace.vectors(**wanted, feed=feed) for feed in ("text", "words"))
    assert as_written.feature_set == as_words.feature_set


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "lasttoken"])
def test_a_sentence_transformer_is_read_with_its_own_pooling(
    workspace, bert, write, tmp_path, pooling
):
    folder = shutil.copytree(bert, tmp_path / "sentences")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    found = workspace.vectors(model=folder, corpus=write("a.txt", "the dog\n")).matrix(-1)[0]
    encoded = AutoTokenizer.from_pretrained(bert)("the dog", return_tensors="pt")
    states = AutoModel.from_pretrained(bert)(**encoded).last_hidden_state[0].detach()

    expected = {"mean_tokens": states.mean(0), "cls_token": states[0], "lasttoken": states[-1]}
    np.testing.assert_allclose(found, expected[pooling], atol=1e-4)


def test_a_dry_run_shows_one_input_token_by_token(probe, gpt2, write):
    shared = ("--model", gpt2, "--corpus", write("a.txt", "the dog\n"), "--dry-run")
    out = probe(
        "features", "build", *shared, "--unit", "word,end", "--template", r"so {text}\n"
    ).out

    rows = [line.split()[2:] for line in out.splitlines()[1:7]]
    assert rows == [
        *(["<|endoftext|>"], ["s"], ["o"]),
        *(["Ġthe", "hidden/word"], ["Ġdog", "hidden/word"], ["Ċ", "hidden/end"]),
    ]


@pytest.mark.slow
@pytest.mark.real_model
def test_roberta_gets_a_subject_that_begins_the_text_right(workspace, write):
    pairs = [
        {
            "linguistics_term": "subject_verb_agreement",
            "sentence_good": f"{subject} {right} {rest}.",
            "sentence_bad": f"{subject} {wrong} {rest}.",
        }
        for subjects, right, wrong in [("They We Dogs", "are", "is"), ("It She This", "is", "are")]
        for subject in subjects.split()
        for rest in ("the best part of the trip", "not the problem here", "a good reason to stay")
    ]
    wanted = {"model": "FacebookAI/roberta-base", "corpus": write("pairs.jsonl", pairs)}
    scores = workspace.vectors(**wanted, site="logits")
    are, is_ = scores.matrix().T

    assert np.array_equal(are > is_, scores.rows.select(pl.col("right_form") == "are").to_series())


@pytest.mark.slow
@pytest.mark.real_model
def test_xlm_r_gives_japanese_words_their_own_vectors(workspace, write):
    text = "\n".join(
        GLUED.replace("Mills", word).replace("_\n", "SpaceAfter=No\n") for word in "猫犬"
    )
    wanted = {"model": "FacebookAI/xlm-roberta-base", "corpus": write("ja.conllu", text)}
    cat, dog = (
        workspace.vectors(**wanted, unit="word", layer=0).where(pl.col("word_id") == 1).matrix(0)
    )

    assert not np.allclose(cat, dog, atol=1e-3)
