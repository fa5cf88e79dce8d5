import numpy as np
import polars as pl
import pytest
import transformers as hf
from scipy.stats import t as student

from features.errors import UserError
from tests.features.corpora.test_published import FILES
from tests.features.extraction import by_hand
from tests.planting import computed, metric
from tests.probes.shared.display.test_shaded import sections_of
from tests.tiny_models import tiny_bert, tiny_gpt2, tiny_instruct

LINES = ["The dogs sleep, Jo said.", "We know that old man"]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("gpt2")))


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "lines.txt").write_text("\n".join(LINES))
    return tmp_path / "lines.txt"


@pytest.mark.usefixtures("undrawn")
def test_words_and_perplexity_are_as_by_hand_and_in_sql(probe, workspace, gpt2, lines):
    run = probe("run", "surprisal", "--model", gpt2, "--corpus", lines, "--json").json()
    words = workspace.sql(
        "select words.form, surprisal, plain_surprisal from surprisals "
        "join words using (corpus, sentence_id, word_id) order by sentence_id, word_id"
    )
    tokens = [s for t in LINES for s in by_hand.causal_scores(gpt2, by_hand.causal_ids(gpt2, t))]
    stored = workspace.sql(
        "select log_probability from token_scores order by sentence_id, position"
    )
    values = {row["metric"]: row["value"] for row in run["metrics"]}

    assert words["form"].to_list() == " ".join(LINES).split()
    expected = [value for text in LINES for value in by_hand.word_surprisals(gpt2, text)]
    np.testing.assert_allclose(words["surprisal"], expected, atol=1e-3)
    np.testing.assert_allclose(stored.to_series(), tokens, atol=1e-3)
    assert words["plain_surprisal"].sum() == pytest.approx(-sum(tokens), abs=1e-2)
    assert values["perplexity"] == pytest.approx(np.exp(-np.mean(tokens)), rel=1e-4)


def test_the_page_has_each_text_as_written_with_its_words_surprisals(workspace, gpt2, tmp_path):
    (tmp_path / "spaced.txt").write_text("We  know <b> that\nThe dogs sleep")
    run = computed(workspace, "surprisal", model=gpt2, corpus=tmp_path / "spaced.txt")
    texts = sections_of(run.result.files["words.html"]())[0]["texts"]
    by_text = {"".join(each["token"]): each["score"] for each in texts}
    assert set(by_text) == {"We  know <b> that", "The dogs sleep"}
    expected = by_hand.word_surprisals(gpt2, "The dogs sleep")
    np.testing.assert_allclose(by_text["The dogs sleep"], expected, rtol=1e-3)


def test_without_a_mark_for_beginnings_there_is_no_correction(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "causal")
    config = hf.GPT2Config(vocab_size=300, n_layer=1, n_embd=8, n_head=2, n_positions=512)
    hf.GPT2LMHeadModel(config).save_pretrained(folder)
    run = computed(workspace, "surprisal", model=folder, sentence="the dog sleeps")
    words = run.views["surprisals"]
    assert words["surprisal"].equals(words["plain_surprisal"]) and words["surprisal"].count() == 3
    assert any("plain sum" in notice for notice in run.notices)


def test_a_masked_model_shares_its_score_among_the_words(workspace, bert):
    run = computed(workspace, "surprisal", model=bert, sentence="the zoo sleeps ☃")
    scores = by_hand.masked_scores(bert, "the zoo sleeps ☃")
    expected = [scores[0], sum(scores[1:4]), *scores[4:]]

    np.testing.assert_allclose(-run.views["surprisals"]["surprisal"], expected, atol=1e-3)
    assert "perplexity" not in run.metrics["metric"]
    assert any("unknown token" in notice for notice in run.notices)


@pytest.mark.parametrize("planted", [False, True])
def test_a_planted_word_is_unsurprising_and_a_flat_model_is_at_chance(workspace, tmp_path, planted):
    tokenizer, model = by_hand.loaded(str(tiny_gpt2(tmp_path / "a")))
    model.transformer.ln_f.weight.data[:], model.transformer.ln_f.bias.data[:] = 0, planted
    model.lm_head.weight.data[tokenizer.convert_tokens_to_ids("Ġdog")] = 1
    model.save_pretrained(tmp_path / "a")
    run = computed(workspace, "surprisal", model=tmp_path / "a", sentence="A cat dog")
    _, cat, dog = run.views["surprisals"]["surprisal"]

    if planted:
        assert dog < 0.01 and cat > 20
    else:
        assert metric(run, "perplexity")["value"] == pytest.approx(len(tokenizer), rel=1e-4)
        assert cat == pytest.approx(dog)


def test_the_lens_names_each_layers_top_prediction(workspace, gpt2):
    run = computed(workspace, "surprisal", model=gpt2, sentence="A big dog", lens=True)
    tokenizer, ids = by_hand.loaded(gpt2)[0], by_hand.causal_ids(gpt2, "A big dog")
    top = by_hand.predictions(gpt2, ids, 1).argmax(1)[:-1]

    shown = run.tables["lens"].cells.filter(layer=1)["top_token"].to_list()
    assert shown == [tokenizer.decode([token]) for token in top]
    assert metric(run, "lens_surprisal", layer=3)["value"] == metric(run, "surprisal")["value"]
    assert len(run.result.figures["lens"][0]().axes[0].texts) == 12


def test_a_first_word_that_nothing_predicts_is_null(workspace, gpt2, lines):
    run = computed(workspace, "surprisal", model=gpt2, corpus=lines, bos=False)

    assert run.views["surprisals"].filter(pl.col("surprisal").is_null())["word_id"].to_list() == [
        1,
        1,
    ]
    assert any("nothing predicts a text's first token" in notice for notice in run.notices)
    with pytest.raises(UserError, match="No word could be scored"):
        computed(workspace, "surprisal", model=gpt2, sentence="A", bos=False)
    with pytest.raises(UserError, match="The sentence is empty"):
        computed(workspace, "surprisal", model=gpt2, sentence=" ")


@pytest.mark.usefixtures("undrawn")
def test_classify_takes_it_as_a_label(probe, workspace, gpt2):
    assert probe("run", "surprisal", "--model", gpt2, "--limit", 40).status == 0
    query = "select sentence_id, word_id, surprisal as label from surprisals where layer is null"
    run = computed(workspace, "classify", model=gpt2, layer=1, query=query)

    assert run.views["predictions"]["label"].cast(float).is_between(0, 200).all()


@pytest.mark.usefixtures("undrawn")
def test_reading_times_come_back_in_their_order_with_surprisals(probe, gpt2, tmp_path):
    rows = pl.read_csv(FILES / "word_per_row.tsv", separator="\t")
    texts = rows.group_by("item", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]
    expected = pl.Series([s for text in texts for s in by_hand.word_surprisals(gpt2, text)])
    rows = rows.with_columns(surprisal=expected).sort("zone", "item")  # the texts interleave
    rows.write_csv(times := tmp_path / "times.csv")
    command = ("run", "surprisal", "--model", gpt2, "--corpus", times, "--text-column", "word")

    assert "--join-by" in probe(*command).err
    assert "would replace" in probe(*command, "--join-by", "item", "--output", times).err
    assert probe(*command, "--join-by", "item", "--output", tmp_path / "out.csv").status == 0
    written = pl.read_csv(tmp_path / "out.csv")
    assert written[:, :4].equals(rows)
    np.testing.assert_allclose(written["surprisal_2"], rows["surprisal"], atol=1e-3)


def test_replies_of_one_word_have_their_context_and_are_scored(workspace, tmp_path):
    chats = [
        [{"role": "user", "content": question}, {"role": "assistant", "content": "sleep"}]
        for question in LINES
    ]
    pl.DataFrame({"messages": chats, "id": [1, 2]}).write_ndjson(path := tmp_path / "a.jsonl")
    run = computed(workspace, "surprisal", model=tiny_instruct(tmp_path / "model"), corpus=path)

    assert run.views["surprisals"]["form"].to_list() == ["sleep", "sleep"]
    assert run.views["surprisals"]["surprisal"].n_unique() == 2


def test_the_output_replaces_no_file_in_the_folder_of_a_corpus(probe, gpt2, tmp_path):
    (tmp_path / "texts").mkdir()
    (file := tmp_path / "texts" / "a.csv").write_text("text\nThe dogs sleep now\n")
    outcome = probe("run", "surprisal", "--model", gpt2, "--corpus", file.parent, "--output", file)

    assert "would replace" in outcome.err
    assert file.read_text() == "text\nThe dogs sleep now\n"


@pytest.mark.parametrize(
    ("table", "options", "texts"),
    [
        ("text,n\nThe dogs,1\n,1\nsleep now,1\n", {"join_by": "n"}, ["The dogs sleep now"]),
        ("text,label\nThe dogs,\n,a\nsleep now,b\n", {}, ["The dogs", "sleep now"]),
    ],
)
def test_a_row_of_several_words_gets_their_sum(workspace, gpt2, tmp_path, table, options, texts):
    (path := tmp_path / "a.csv").write_text(table)
    run = computed(workspace, "surprisal", model=gpt2, corpus=path, output="x.csv", **options)
    words = [value for text in texts for value in by_hand.word_surprisals(gpt2, text)]
    rows = run.result.output.drop_nulls("surprisal")

    assert rows["text"].to_list() == ["The dogs", "sleep now"]
    np.testing.assert_allclose(rows["surprisal"], [sum(words[:2]), sum(words[2:])], atol=1e-3)


def test_text_without_spaces_is_not_one_word(workspace, gpt2):
    run = computed(
        workspace, "surprisal", model=gpt2, corpus=FILES / "text_chinese_ascii_comma.txt"
    )
    words = run.views["surprisals"].filter(sentence_id=1)
    tokens = by_hand.causal_scores(gpt2, by_hand.causal_ids(gpt2, "他来了,我走了。"))

    assert words["form"].to_list() == ["他", "来", "了,", "我", "走", "了。"]
    assert words["plain_surprisal"].sum() == pytest.approx(-sum(tokens), abs=1e-2)


def test_a_document_is_one_unit_of_the_interval(workspace, gpt2):
    words = ["the", "dogs", "sleep", "old", "man", "know"]
    rows = pl.DataFrame(
        {"text": " ".join([word] * length), "document": word}
        for word in words
        for length in range(3, 9)
    )
    corpus = workspace.add_corpus("documents", rows)
    run = computed(workspace, "surprisal", model=gpt2, corpus=corpus)

    scored = run.views["surprisals"]
    residuals = pl.col("surprisal") - scored["surprisal"].mean()
    sums = scored.group_by("form").agg(residuals.sum())["surprisal"]
    error = np.sqrt(6 / 5 * (sums**2).sum()) / scored.height  # cluster-robust
    found = metric(run, "surprisal")
    assert found["high"] - found["low"] == pytest.approx(2 * student.ppf(0.975, 5) * error, rel=0.2)
