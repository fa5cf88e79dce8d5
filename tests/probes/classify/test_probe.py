from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import probes
from features import UserError
from probes.running.computing import configure
from probes.shared.labels.units import word_types, words_seen
from tests.planting import computed, metric, noise, planned, plant, signal_at
from tests.tiny_models import tiny_gpt2


@pytest.fixture
def needs(workspace, bert):
    """What a run would read, with its notices: no vector is built."""

    def ask(**options):
        found, notices = planned(workspace, "classify", **{"model": bert, **options})
        return *found.values(), notices

    return ask


@pytest.fixture
def dataset(workspace, bert):
    def ask(**options):
        experiment, study = configure("classify", workspace.store, {"model": bert, **options})
        return experiment.dataset(study)

    return ask


def reviews(path, size=150, start=0, **columns):
    number = np.arange(start, start + size)
    mood = np.array(["bad", "good"])[number % 2]
    texts = [f"the book {n} is {word} ." for n, word in zip(number, mood, strict=True)]
    table = {"text": texts, "mood": mood, "price": number / 4, "author": number // 25}
    pl.DataFrame(table | columns).write_csv(path)
    return path


def test_part_of_speech_is_found_at_the_planted_layer_and_not_in_noise(workspace, bert, undrawn):
    options = {"model": bert, "limit": 1500, "layer": "1,2", "control": True, "device": "cpu"}
    plant(workspace, "classify", signal_at(2), **options)
    run = probes.run("classify", **options)

    assert any("Classifying upos" in notice for notice in run.notices)
    assert metric(run, "best_layer")["value"] == 2
    assert metric(run, "best_accuracy")["value"] > 0.99
    assert metric(run, "selectivity", layer=2)["low"] > 0.2
    assert metric(run, "accuracy", layer=1)["low"] < metric(run, "majority", layer=1)["value"]
    assert 0.7 < metric(run, "bow_accuracy")["value"] < 1

    tested = workspace.sql("""
        select label, predicted, upos from predictions
        join words using (corpus, sentence_id, word_id) where layer = 1""")
    assert tested["label"].equals(tested["upos"])
    f1 = f1_score(tested["label"], tested["predicted"], average="macro")
    assert metric(run, "macro_f1", layer=1)["value"] == pytest.approx(f1)
    errors = workspace.sql("select form from errors where layer = 1")["form"]
    assert errors.count() == (tested["label"] != tested["predicted"]).sum()


def test_a_table_gives_its_neuron_and_a_probe_that_loads(workspace, bert, tmp_path):
    def vectors_for(name, rows, layer):
        vectors = noise(0, rows)
        vectors[:, 7] += 9 * (rows["label"] == "good").to_numpy()
        return vectors

    options = {"model": bert, "corpus": reviews(tmp_path / "r.csv"), "label": "mood", "layer": 2}
    plant(workspace, "classify", vectors_for, **options)
    run = computed(workspace, "classify", **options)

    saved = tmp_path / "probe.safetensors"
    saved.write_bytes(run.result.files[saved.name]())
    neuron = run.tables["neurons"].cells.row(0, named=True)
    assert (neuron["neuron"], neuron["high for"]) == (8, "good")  # from 1, as in SQL
    _, confusion = run.result.figures["confusion"]
    assert confusion["label"].equals(confusion["predicted"])
    fitted = probes.Fitted.load(saved)
    assert [fitted.classes[i] for i in fitted.predict(np.eye(32)[[7, 0]] * 9)] == ["good", "bad"]
    assert "bag of words" in run.tables["scores"].cells["layer"]


def test_numbers_get_a_regression_and_folds_test_every_author(workspace, bert, tmp_path):
    def vectors_for(name, rows, layer):
        return noise(layer, rows) + (layer == 1) * rows[["label"]].cast(pl.Float32).to_numpy()

    options = {"model": bert, "corpus": reviews(tmp_path / "r.csv"), "layer": "1,2"}
    options |= {"label": "price", "group": "author", "folds": 6}
    plant(workspace, "classify", vectors_for, **options)
    run = computed(workspace, "classify", **options)

    assert metric(run, "best_r2")["value"] > 0.95 and metric(run, "r2", layer=2)["value"] < 0.1
    assert metric(run, "mae", layer=1)["n"] == 150
    assert "each fold" in run.result.finding and "1 is best" in run.result.finding
    assert any("regression" in notice for notice in run.notices)
    assert run.result.figures["r2_by_layer"][0]().axes[0].get_ylabel() == "R²"


def test_transfer_is_scored_on_the_other_corpus_alone(workspace, bert, tmp_path, undrawn):
    home = reviews(tmp_path / "home.csv")
    away = reviews(tmp_path / "away.csv", 40, start=1000)
    run = probes.run(
        "classify",
        model=bert,
        corpus=home,
        test_corpus=str(away),
        label="mood",
        unit="mean",
        layer=0,
    )

    texts = workspace.sql("""
        select text from predictions join sentences using (corpus, sentence_id) where layer = 0""")
    assert sorted(texts["text"]) == sorted(pl.read_csv(away)["text"])
    assert run.metrics.filter(metric="bow_accuracy")["value"].item() == 1


@pytest.mark.parametrize(("splits", "tested"), [(["test"], 40), (["train", "test"], 20)])
def test_a_test_corpus_is_tested_whole_unless_it_has_other_splits(needs, tmp_path, splits, tested):
    away = reviews(
        tmp_path / "away.csv", 40, start=1000, split=np.repeat(splits, 40 // len(splits))
    )
    _, test, _ = needs(corpus=reviews(tmp_path / "home.csv"), test_corpus=str(away), label="mood")
    assert test.rows.height == tested


def test_a_group_that_was_trained_on_is_not_tested_in_the_other_corpus(needs, tmp_path):
    home = reviews(tmp_path / "home.csv", author=np.arange(150) % 30)
    away = reviews(tmp_path / "away.csv", 60, start=1000, author=np.arange(60))
    options = {"corpus": home, "label": "mood", "group": "author"}
    fitted, test, notices = needs(test_corpus=str(away), **options)

    assert set(test.rows["group"]) == set(map(str, range(60))) - set(fitted.rows["group"])
    assert f"{60 - test.rows.height} examples of {test.corpus.name} left out" in notices
    known = reviews(tmp_path / "known.csv", 9, start=1000, author=[fitted.rows["group"][0]] * 9)
    with pytest.raises(UserError, match="Every group of known"):
        needs(test_corpus=str(known), **options)


@pytest.mark.parametrize(("unit", "tested"), [("word", 20), ("cls", 10)])
def test_a_sentences_vector_is_not_tested_for_another_of_its_words(needs, tmp_path, unit, tested):
    table = {
        "text": [f"the book {n} is here" for n in [*range(50), *range(10)]],
        "target": ["book"] * 50 + ["here"] * 10,
        "split": np.repeat(["train", "dev", "test"], [30, 10, 20]),
    }
    corpus = reviews(tmp_path / "r.csv", 60, **table)
    need, _ = needs(corpus=corpus, label="mood", target_column="target", unit=unit)
    assert need.rows.filter(split="test").height == tested


@pytest.mark.parametrize(
    ("causal", "read", "told"),
    [(False, "old", "the first word is read"), (True, "book", "the last word is read")],
)
def test_a_causal_model_reads_a_phrase_at_its_last_word(
    needs, dataset, tmp_path, causal, read, told
):
    texts = [f"the old book {n} is here" for n in range(60)]
    corpus = reviews(tmp_path / "r.csv", 60, text=texts, target=["old book", "here"] * 30)
    model = {"model": tiny_gpt2(tmp_path / "gpt2")} if causal else {}
    options = {"corpus": corpus, "label": "mood", "target_column": "target", **model}
    need, notices = needs(**options)

    forms = need.rows.join(need.corpus.words, on=["sentence_id", "word_id"])
    assert set(forms["label", "form"].rows()) == {("bad", read), ("good", "here")}
    assert word_types(dataset(**options)).to_list() == [read, "here"] * 30
    assert need.unit == "word" and f"30 spans among the targets: {told}" in notices


def test_the_pooler_has_no_layers(workspace, bert):
    options = {"label": "past_present", "site": "pooler", "limit": 100, "layer": 2}
    run = computed(workspace, "classify", model=bert, **options)
    assert any("--layer plays no part" in notice for notice in run.notices)
    assert metric(run, "accuracy")["value"] == metric(run, "best_accuracy")["value"]


@pytest.mark.parametrize(
    ("label", "unit", "expected"),
    [
        ("deprel", "word", "nsubj"),
        ("Number", "word", "Plur"),
        ("length", "cls", "9"),
        ("bigram_shift", "cls", "swapped"),
        ("chunks", "span", "NP"),
        ("agreement", "mask", "Sing"),
    ],
)
def test_a_label_is_read_where_it_belongs(needs, label, unit, expected):
    need, _ = needs(label=label, limit=400)
    assert (need.unit, need.rows.height) == (unit, 400)
    assert expected in need.rows["label"]


def test_the_end_of_the_input_stands_for_a_sentence(dataset):
    lengths = dataset(label="length", unit="end", limit=100)
    assert lengths.unit == "end" and words_seen(lengths).equals(lengths.rows["text"])


def test_the_baseline_does_not_see_a_masked_word(dataset):
    verbs = dataset(label="agreement", limit=100)
    for row, seen in zip(verbs.rows.iter_rows(named=True), words_seen(verbs), strict=True):
        words = verbs.corpus.words.filter(sentence_id=row["sentence_id"])["form"].to_list()
        del words[row["word_id"] - 1]
        assert seen.split() == words


def test_a_limit_takes_few_sentences_and_a_larger_one_only_adds(needs):
    (few, _), (many, _) = needs(limit=300), needs(limit=900)
    ids = ["sentence_id", "word_id", "split"]

    assert set(few.rows[ids].rows()) < set(many.rows[ids].rows())
    assert not few.rows["example_id"].count()  # words are not in `examples`
    assert few.rows["sentence_id"].n_unique() < 40


@pytest.mark.parametrize("published", [False, True])
def test_groups_stay_whole(needs, tmp_path, published):
    splits = {"split": ["train", "dev", "test"] * 50} if published else {}
    need, notices = needs(
        corpus=reviews(tmp_path / "r.csv", **splits), label="mood", group="author"
    )

    assert need.rows["group", "split"].n_unique() == 6 and need.rows["split"].n_unique() == 3
    assert not published or "Split again by whole groups" in notices


def test_grouping_by_lemma_tests_only_new_words(needs):
    rows = needs(group="lemma")[0].rows
    assert set(rows.filter(split="test")["group"]).isdisjoint(rows.filter(split="train")["group"])
    assert 0.1 < (rows["split"] == "test").mean() < 0.2


def test_a_query_in_a_file_gives_the_same_rows_as_the_label(needs, tmp_path):
    (path := tmp_path / "tags.sql").write_text("select *, upos as label from words")
    columns = ["sentence_id", "word_id", "label", "split"]
    by_query, by_name = needs(query=str(path), limit=200)[0], needs(label="upos", limit=200)[0]
    assert by_query.rows[columns].equals(by_name.rows[columns])


def test_a_querys_own_splits_and_groups_are_kept(needs):
    need, _ = needs(
        query="""select sentence_id, length > 9 as label, sentence_id % 6 as "group",
            ['train', 'valid', 'test'][sentence_id % 3 + 1] as split from sentences"""
    )
    assert set(need.rows.filter(split="dev")["group"]) == {"1", "4"}
    assert set(need.rows["label"]) == {"true", "false"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "mood"}, "no label 'mood'.*upos.*Number.*length.*agreement"),
        ({"group": "author"}, "--group takes .*lemma.*got 'author'"),
        ({"label": "upos", "query": "select 1"}, "Give one"),
        ({"label": "upos", "unit": "mask"}, "--unit takes word"),
        ({"label": "length", "pooling": "mean"}, "--pooling is for words"),
        ({"test_corpus": "sample"}, "the corpus that is trained on"),
        ({"limit": 3}, "needs two classes|too few examples"),
        ({"query": "select sentence_id, upos from words"}, "no column label; its columns: sen"),
        ({"query": "select sentence_id, upos as label from words"}, "duplicates.*add word_id"),
        ({"query": "select 1 as sentence_id, null as label"}, "no row with a label"),
        ({"query": "select 10000000 as sentence_id, 1 as label"}, "corpus sample lacks"),
        ({"query": "select 'x' as sentence_id, 1 as label"}, "must be a whole number"),
        ({"query": "select 1 as sentence_id, 1 as label, 'a' as split"}, "train, dev or test"),
        ({"query": "select 1 as sentence_id, 1 as label, 'ewt' as corpus"}, "only of ewt"),
    ],
)
def test_mistakes_are_named(needs, options, message):
    with pytest.raises(UserError, match=message):
        needs(**options)


@pytest.mark.parametrize("label", [None, "stars"])
def test_a_missing_column_lists_those_found(needs, tmp_path, label):
    with pytest.raises(UserError, match=r"no column.*text.*mood.*price.*author"):
        needs(corpus=reviews(tmp_path / "r.csv"), label=label)


def test_a_query_about_another_corpus_is_not_applied_to_this_one(needs, workspace, tmp_path):
    workspace.corpus(reviews(tmp_path / "shop.csv"))
    with pytest.raises(UserError, match="Give --corpus shop"):
        needs(query="select sentence_id, length as label from sentences where corpus = 'shop'")


@pytest.mark.parametrize("condition", ["corpus like 'sh%'", "text like 'the book % is %'"])
def test_a_query_without_the_column_corpus_gets_no_other_corpus(
    needs, workspace, tmp_path, condition
):
    workspace.corpus(reviews(tmp_path / "shop.csv"))
    query = f"select sentence_id, text like '%good%' as label from sentences where {condition}"
    other = reviews(tmp_path / "other.csv", text=[f"cat {n}" for n in range(150)])
    with pytest.raises(UserError, match="no row of the corpus other"):
        needs(corpus=other, query=query)


def test_a_query_labels_each_text_by_itself_whatever_else_is_stored(needs, workspace, tmp_path):
    workspace.corpus(reviews(tmp_path / "other.csv"))
    query = """with own as (select * from sentences)
        select sentence_id, text like '%good%' as label from own; -- the mood"""
    rows = needs(corpus=reviews(tmp_path / "shop.csv", start=1), query=query)[0].rows
    assert rows.height == 150
    assert rows["label"].equals(rows["text"].str.contains("good").cast(str))


CASES = Path(__file__).parents[2] / "cases"


def test_several_labels_a_row_are_refused_with_a_way_out_that_works(needs):
    corpus = CASES / "labels/multilabel.jsonl"
    with pytest.raises(UserError, match="'label' holds several labels a row") as refusal:
        needs(corpus=corpus)
    need, _ = needs(corpus=corpus, query=str(refusal.value).split('"')[1])
    joyful = pl.read_ndjson(corpus)["label"].list.contains("joy")
    assert need.rows["label"].to_list() == joyful.cast(str).to_list()


def test_classes_keep_their_commas(needs, tmp_path):
    rows = (CASES / "labels/comma_classes.csv").read_text().splitlines()
    more = [f"{n} {row}" for n in range(20) for row in rows[1:]]  # enough for three splits
    (path := tmp_path / "commas.csv").write_text("\n".join(rows + more))
    assert set(needs(corpus=path, label_type="class")[0].rows["label"]) == {"1,2", "1,3", "2,3"}


def test_two_tables_may_spell_a_number_differently(needs, tmp_path):
    home = reviews(tmp_path / "home.csv", label=[0, 1] * 75)
    away = reviews(tmp_path / "away.csv", 40, start=1000, label=[0.0, 1.0] * 20)
    assert set(needs(corpus=home, test_corpus=str(away))[1].rows["label"]) == {"0", "1"}


def test_lists_of_tags_are_read_at_their_words(needs):
    need, _ = needs(corpus=CASES / "labels/hf_ner.jsonl", text_column="tokens", label="ner_tags")
    assert (need.unit, set(need.rows["label"])) == ("word", {"0", "1"})


def test_a_files_only_tags_can_be_named_ner(needs, tmp_path):
    (path := tmp_path / "a.txt").write_text("".join(f"Ann B-PER\n{n} O\n\n" for n in range(60)))
    named, chunks = (needs(corpus=path, label=label)[0].rows for label in ("ner", "chunks"))
    assert named["example_id", "label"].equals(chunks["example_id", "label"])


@pytest.mark.parametrize(
    ("unit", "seen"), [("word", "book"), ("mask", "the ( 's 0 ) is bad"), ("cls", None)]
)
def test_a_target_that_is_chosen_later_is_cut_for_the_baseline(
    dataset, workspace, tmp_path, unit, seen
):
    texts = [f"the (book's {n} ) is {('bad', 'good')[n % 2]}" for n in range(60)]
    workspace.corpus(path := reviews(tmp_path / "cut.csv", 60, text=texts, word=["book"] * 60))
    moods = dataset(corpus=path, label="mood", target_column="word", unit=unit)
    assert (moods.corpus.name, words_seen(moods)[0]) == ("cut", seen or texts[0])


@pytest.mark.parametrize("unit", ["word", "arc"])
def test_of_words_that_share_a_token_only_the_first_is_an_example(workspace, bert, tmp_path, unit):
    def sentence(n):
        words = [(1, "de", "ADP", 3), (2, "le", "DET", 3), (3, f"dog{n}", "NOUN", 0)]
        words += [(4, "here", "ADV", 3)]
        lines = [f"{i}\t{form}\t_\t{tag}\t_\t_\t{head}\tdep\t_\t_" for i, form, tag, head in words]
        return "\n".join([f"# text = du dog{n} here", "1-2\tdu" + "\t_" * 8, *lines, "", ""])

    (path := tmp_path / "fr.conllu").write_text("".join(map(sentence, range(40))))
    run = computed(workspace, "classify", model=bert, corpus=path, layer=1, unit=unit)
    assert set(run.views["predictions"]["label"]) - {"NOUN"} == {"ADP", "ADV"}
    assert any(notice.startswith("40 words neither trained on") for notice in run.notices)
