import json
import shutil
from collections import Counter
from copy import deepcopy
from functools import cache
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

from features import UserError, Workspace
from features.extraction import loading
from features.extraction.generating import Generator
from probes import compare, generate, run
from probes.generation.table import is_correct
from tests.planting import metric, planned
from tests.tiny_models import tiny_gpt2, tiny_instruct, tiny_llama, tiny_model

PROMPTS = ["the cat", "a big dog sleeps near the house", "who is that", "girls", "café 猫 runs"]
STEPS = 8


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    made = {
        "gpt2": tiny_gpt2(folder / "gpt2", tie_word_embeddings=False),
        "llama": tiny_llama(folder / "llama"),
        "chat": tiny_instruct(folder / "chat"),
        "sliding": tiny_model(
            folder / "sliding", "mistral", sliding_window=9, num_key_value_heads=2
        ),
        # Its positions count the padding.
        "trocr": tiny_model(folder / "trocr", "trocr", decoder_ffn_dim=64),
    }
    # Many tokens end a reply, and the checkpoint has settings that must play no part.
    hidden = {"do_sample": True, "repetition_penalty": 3.0, "no_repeat_ngram_size": 1}
    config = hf.GenerationConfig(eos_token_id=list(range(0, 600, 9)), **hidden)
    config.save_pretrained(made["gpt2"])
    return {name: str(path) for name, path in made.items()}


@pytest.fixture
def replies(workspace, models):
    def written(model="gpt2", rows=None, home=workspace, **options):
        corpus = home.add_corpus("asked", pl.DataFrame(rows or {"text": PROMPTS}))
        options = {"name": "own", "max_new_tokens": STEPS, "model": models[model], **options}
        return generate(workspace=home, corpus=corpus, **options)

    return written


@cache
def plain_model(folder):
    return hf.AutoModelForCausalLM.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)


def by_hand(folder, prompt, chat=False, hook=None):
    """All the ids, the reply's text, its mean log-probability, and whether it was cut off."""
    model, tokenizer = plain_model(folder)
    if chat:
        asked = [{"role": "user", "content": prompt}]
        ids = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
    else:
        ids = tokenizer.encode(prompt if "llama" in folder else f"<|endoftext|>{prompt}")
    ends = np.atleast_1d(model.generation_config.eos_token_id).tolist()
    model.generation_config = hf.GenerationConfig(eos_token_id=ends)
    if hook:
        hook(model := deepcopy(model))
    output = model.generate(
        torch.tensor([ids]),
        attention_mask=torch.ones(1, len(ids), dtype=int),
        max_new_tokens=STEPS,
        return_dict_in_generate=True,
        output_logits=True,
    )
    new = output.sequences[0, len(ids) :].tolist()
    mean = torch.cat(output.logits).log_softmax(-1)[range(len(new)), new].mean().item()
    cut_off = new[-1] not in ends
    new = new if cut_off else new[:-1]
    return ids + new, tokenizer.decode(new).strip(), mean, cut_off


def ids_of(row):
    return json.loads(row["token_ids"])["ids"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gpt2", "llama", "chat", "sliding", "trocr"])
def test_greedy_replies_equal_plain_generate_one_prompt_at_a_time(
    replies, models, model, monkeypatch
):
    monkeypatch.setattr("features.extraction.generating.CPU_PROMPT_TOKENS", 24)  # several batches
    rows = replies(model, chat=model == "chat").columns
    for prompt, row in zip(PROMPTS, rows.to_dicts(), strict=True):
        ids, reply, mean, cut_off = by_hand(models[model], prompt, chat=model == "chat")
        assert ids_of(row)[: len(ids)] == ids
        assert (row["prompt"], row["cut_off"]) == (prompt, str(int(cut_off)))
        assert float(row["log_probability"]) == pytest.approx(mean, abs=1e-4)
        assert model == "llama" or row["reply"] == reply  # its broken bytes spoil whole runs
    assert model != "gpt2" or set(rows["cut_off"]) == {"0", "1"}


@pytest.mark.slow
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(replies, tmp_path):
    def drawn(prompts, name, **options):
        home = Workspace(tmp_path / name)
        rows = replies(rows={"text": prompts}, home=home, temperature=1.0, **options).columns
        return rows.filter(prompt="girls")["token_ids"].to_list()

    together = drawn(PROMPTS, "together", samples=3)
    assert len(set(together)) == 3
    assert drawn(["girls"], "alone", samples=2) == together[:2]
    assert drawn(["girls"], "alone", seed=1) != together[:1]


def test_samples_follow_the_models_distribution_at_that_temperature(replies, models):
    rows = replies("llama", {"text": ["a"]}, temperature=0.25, samples=600, max_new_tokens=1)
    drawn = Counter(ids_of(row)[-1] for row in rows.columns.to_dicts())
    ids = hf.AutoTokenizer.from_pretrained(models["llama"])("a", return_tensors="pt").input_ids
    logits = hf.AutoModelForCausalLM.from_pretrained(models["llama"])(ids).logits[0, -1].detach()
    shares, tokens = (logits / 0.25).softmax(-1).topk(5)
    for share, token in zip(shares.tolist(), tokens.tolist(), strict=True):
        assert abs(drawn[token] - 600 * share) < 4 * np.sqrt(600 * share)
    assert rows.columns["group"].n_unique() == 1


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gpt2", "chat"])
def test_the_model_reads_what_it_wrote_also_after_an_export(
    replies, workspace, models, model, tmp_path
):
    corpus = replies(model, chat=model == "chat", temperature=1.0)
    rows, backend = (
        corpus.columns.drop("sentence_id"),
        hf.AutoTokenizer.from_pretrained(models[model]),
    )

    def read(corpus, model=models[model]):
        tokens = workspace.vectors(corpus=corpus, model=model, unit="subword", layer=0).rows
        return tokens.group_by("sentence_id", maintain_order=True).agg("token_id")["token_id"]

    written = list(map(ids_of, rows.to_dicts()))
    anew = [backend.encode(backend.decode(ids)) for ids in written]
    assert read(corpus).to_list() == written != anew
    words = workspace.vectors(corpus=corpus, model=models[model], unit="subword", layer=0).rows
    for own in words.drop_nulls("word_id").partition_by("sentence_id"):
        text = corpus.sentences["text"][own["sentence_id"][0] - 1]
        assert "".join(backend.decode(own["token_id"].to_list()).split()) == "".join(text.split())

    edited = pl.col("messages" if model == "chat" else "text").str.replace("girls", "boys")
    rows.with_columns(edited, grade=pl.lit(1)).write_parquet(tmp_path / "graded.parquet")
    again = read(tmp_path / "graded.parquet").to_list()
    assert [one == other for one, other in zip(again, written, strict=True)] == [1, 1, 1, 0, 1]
    other = shutil.copytree(models[model], tmp_path / "other")
    (other / "notes.json").write_text("{}")
    assert read(corpus, other).to_list() != written


def test_no_reply_is_generated_twice_and_shards_add_up(replies, monkeypatch):
    written, write = [], Generator._write

    def counting(self, prompts, samples, *rest):
        written.extend(zip(prompts, samples, strict=True))
        return write(self, prompts, samples, *rest)

    monkeypatch.setattr(Generator, "_write", counting)
    monkeypatch.setattr("features.building.planning.BLOCK_WORDS", 30)
    assert replies(temperature=1.0, samples=2, shard="1/2") is None
    assert 0 < len(written) < 10
    replies(temperature=1.0, samples=2, shard="2/2")
    assert len(written) == 10
    assert replies(temperature=1.0, samples=3).size == 15 == len(written) == len(set(written))


def test_the_tokenizer_is_loaded_alone_only_if_the_model_is_not(replies, monkeypatch):
    loaded = Mock(wraps=loading.load_tokenizer)
    monkeypatch.setattr(loading, "load_tokenizer", loaded)
    first = replies().columns["reply"]
    assert loaded.call_count == 0
    assert replies(name="stored").columns["reply"].equals(first)
    assert loaded.call_count == 1


def test_the_users_columns_stay_and_a_prompts_samples_share_a_split(replies, workspace, models):
    texts = [f"{one} {other}" for one in PROMPTS for other in ("is", "was", "are", "has")]
    rows = {"text": texts, "answer": ["x"] * 20, "Reply": texts, "label": ["a", "b"] * 10}
    options = {"temperature": 1.0, "samples": 3, "answer_column": "answer"}
    corpus = replies("chat", rows, chat=True, system="be good", template="so {text}", **options)
    first = corpus.columns.row(0, named=True)
    assert (first["given_Reply"], first["answer"], first["label"]) == (texts[0], "x", "a")
    assert [each["content"] for each in json.loads(first["messages"])] == [
        *("be good", f"so {texts[0]}", first["reply"])
    ]
    (need,) = planned(workspace, "classify", corpus="own", model=models["chat"])[0].values()
    prompt = (pl.col("sentence_id") - 1) // 3
    assert need.rows.select(prompt, "split").n_unique() == 20 < need.rows.height
    assert all(item.input.written for item in need.items)


@pytest.mark.parametrize(
    ("reply", "answer", "expected"),
    [
        ("It is in  south\nAFRICA.", "South Africa", True),
        ("Nigeria", "Niger", False),
        ("**Côte d’Ivoire**", "Côte d'Ivoire", True),
        ("About 3.5, or 1,003", "3", False),
        ("It is 3.", "3", True),
        ("C++ is", "c++", True),
        ("首都是北京。", "北京", True),
    ],
)
def test_a_reply_is_correct_if_it_has_the_answer_as_whole_words(reply, answer, expected):
    assert is_correct(reply, ["other", answer]) is expected


def test_the_command_grades_counts_and_exports(probe, models, tmp_path):
    said = [by_hand(models["gpt2"], prompt)[1] for prompt in PROMPTS[:2]]
    texts, answers = [*PROMPTS[:2], "a " * 508], [json.dumps(["no", said[0]]), "not this", "a"]
    pl.DataFrame({"text": texts, "answer": answers}).write_csv(tmp_path / "q.csv")
    outcome = probe(
        *("generate", "--corpus", tmp_path / "q.csv", "--model", models["gpt2"]),
        *("--max-new-tokens", STEPS, "--answer-column", "answer", "--output", tmp_path / "r.csv"),
    )
    assert "50.0% (95% interval" in outcome.out and "q-gpt2" in outcome.out
    assert "1 prompt left out" in outcome.err
    assert pl.read_csv(tmp_path / "r.csv")["correct"].to_list() == [1, 0]
    assert probe("features", "list").status == probe("sql", "from activations").status == 0


def test_what_cannot_be_answered_is_refused(replies, workspace, bert):
    with pytest.raises(UserError, match="causal"):
        generate(workspace=workspace, model=bert, limit=2)
    chat = json.dumps([{"role": role, "content": "so"} for role in ("user", "assistant")])
    with pytest.raises(UserError, match="--turn user"):
        replies("chat", {"messages": [chat]})
    assert replies("chat", {"messages": [chat]}, turn="user").size == 1
    with pytest.raises(UserError, match="empty in 1 row"):
        replies(rows={"text": ["a", "b"], "answer": ["a", " "]}, answer_column="answer")
    with pytest.raises(UserError, match="another --name"):
        replies(name="asked")
    with pytest.raises(UserError, match="--temperature"):
        replies(samples=2)


@pytest.mark.slow
def test_own_answers_have_their_log_probability_as_a_baseline_and_are_not_paired(
    replies, workspace, models, undrawn
):
    texts = [f"{one} {other} {n}" for one in PROMPTS for other in PROMPTS for n in range(4)]
    runs = []
    for model in ("gpt2", "llama"):
        rows = replies(model, {"text": texts}, max_new_tokens=2).columns.drop("sentence_id")
        sure = pl.col("log_probability").cast(float).rank("ordinal") > rows.height / 2
        graded = workspace.add_corpus("own", rows.with_columns(correct=sure.cast(int)))
        options = {"corpus": graded, "label": "correct", "layer": 1}
        runs.append(run("classify", workspace=workspace, **options))
        assert metric(runs[-1], "log_probability_auroc")["value"] == 1
        alone = metric(runs[-1], "log_probability_accuracy")
        assert metric(runs[-1], "gain_over_log_probability", layer=1)["value"] == pytest.approx(
            metric(runs[-1], "accuracy", layer=1)["value"] - alone["value"]
        )
        assert "log-probability" in runs[-1].finding and runs[-1].model == models[model]
    assert runs[-1].apply(["the cat"]).model == models["llama"]
    assert "paired_tests" not in compare(*runs, workspace=workspace).tables
