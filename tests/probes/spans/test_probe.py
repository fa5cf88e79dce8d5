import numpy as np
import polars as pl
import pytest
import torch
from sklearn.cluster import KMeans
from transformers import AutoModel, AutoTokenizer

import probes
from features import UserError
from probes.spans.clustering import k_means, span_vectors
from tests.planting import computed, metric, planned, plant, signal_at
from tests.tiny_models import tiny_gpt2


def drawn(workspace, **options):
    return planned(workspace, "spans", **options)[0]["spans"].rows


def chunked(path, sentences=40, broken=None):
    """Each sentence has three chunks, two entities and a full stop; it takes eight lines."""
    blocks = []
    for number in range(sentences):
        start = "I-VP" if number == broken else "I-NP"
        blocks.append(
            f"the DT B-NP O\ncatdogs NNS {start} B-PET\nsee VBP B-VP O\n{number} CD B-NP B-SUM\n"
            "old JJ I-NP O\nhousekeys NNS I-NP O\n. . O O\n"
        )
    path.write_text("\n".join(blocks))
    return path


def papers_vectors(first, last):
    return np.hstack([first, last, first * last, first - last])


def plain_nmi(labels, clusters):
    def entropy(*columns):
        shares = pl.DataFrame(columns).group_by(pl.all()).len()["len"].to_numpy() / len(labels)
        return -(shares * np.log(shares)).sum()

    apart = entropy(labels) + entropy(clusters)
    return 2 * (apart - entropy(labels, clusters)) / apart


def test_a_planted_signal_is_found_at_its_layer_and_noise_gives_chance(workspace, bert, tmp_path):
    corpus = chunked(tmp_path / "chunks.txt", sentences=200)
    options = {"model": bert, "corpus": corpus, "limit": 700, "clusters": 3, "tsne": "none"}
    plant(workspace, "spans", signal_at(2, dim=64), **options)
    run = computed(workspace, "spans", **options)

    assert metric(run, "best_layer")["value"] == 2
    assert metric(run, "best_nmi")["value"] == metric(run, "nmi", layer=2)["value"] > 0.99
    for layer in (0, 1, 3):
        assert metric(run, "nmi", layer=layer)["value"] < 0.03
        assert metric(run, "debiased_nmi", layer=layer)["low"] < 0
    assert 0 < metric(run, "shuffled_nmi", layer=2)["value"] < 0.03


def test_the_shorter_vectors_give_the_clusters_of_the_papers():
    ends = np.random.default_rng(0).normal(1, 2, size=(300, 16))
    short, full = span_vectors(ends), papers_vectors(ends[:, :8], ends[:, 8:])

    np.testing.assert_allclose(*(np.linalg.norm(x[:, None] - x, axis=2) for x in (short, full)))
    for seed in range(3):
        expected = KMeans(10, n_init=1, tol=0, random_state=seed).fit_predict(full)
        assert (k_means(short, 10, seed) == expected).all()


def test_the_clusters_are_those_of_a_plain_pass(workspace, bert, tmp_path):
    options = {"model": bert, "corpus": chunked(tmp_path / "chunks.txt"), "limit": 70}
    run = computed(workspace, "spans", layer=2, seeds=1, clusters=6, tsne="none", **options)

    tokenizer, model = AutoTokenizer.from_pretrained(bert), AutoModel.from_pretrained(bert)
    spans, vectors = drawn(workspace, **options), []
    for text, first, last in spans["text", "word_id", "end_word_id"].rows():
        tokens = tokenizer(text.split(), is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            states = model(**tokens, output_hidden_states=True).hidden_states[2][0].numpy()
        inside = [i for i, word in enumerate(tokens.word_ids()) if word in range(first - 1, last)]
        vectors.append(papers_vectors(states[inside[0]], states[inside[-1]]))
    expected = KMeans(6, n_init=1, tol=0, random_state=0).fit_predict(np.array(vectors))

    stored = dict(run.views["clusters"]["example_id", "cluster"].rows())
    assert [stored[example] for example in spans["example_id"]] == list(expected)


def test_the_metrics_follow_from_the_clusters_in_sql(workspace, bert, undrawn):
    assert workspace.sql("select * from clusters").is_empty()
    run = probes.run("spans", model=bert, limit=140, layer=1, seed=3, tsne="none")
    by_seed = workspace.sql("""
        select seed, e.label, cluster
        from clusters join examples e using (corpus, example_id, sentence_id, label)
        where layer = 1""").partition_by("seed", as_dict=True)

    assert sorted(by_seed) == [(seed,) for seed in range(3, 8)]
    scores = [plain_nmi(rows["label"], rows["cluster"]) for rows in by_seed.values()]
    row = metric(run, "nmi", layer=1)
    assert (row["value"], row["n"]) == (pytest.approx(np.mean(scores)), 140)
    assert row["high"] - row["value"] > 2 * np.std(scores, ddof=1) / 5**0.5
    assert metric(run, "nmi_sd", layer=1)["value"] == pytest.approx(np.std(scores, ddof=1))
    table = pl.read_csv(run.artifacts[0].with_name("nmi.csv"))
    assert table["NMI", "sd"].row(0) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))


def test_the_spans_of_a_document_are_one_unit_in_a_paired_test_too(workspace, bert, tmp_path):
    corpus = chunked(tmp_path / "chunks.txt", sentences=48)
    blocks = corpus.read_text().split("\n\n")
    documents = ("\n\n".join(blocks[at : at + 4]) for at in range(0, len(blocks), 4))
    corpus.write_text("".join(f"-DOCSTART- -X- O O\n\n{each}\n\n" for each in documents))
    run = computed(workspace, "spans", model=bert, corpus=corpus, layer=1, seeds=1, tsne="none")

    assert run.result.item_scores[0]["group"].n_unique() == 12


def test_the_draw_is_a_prefix_parted_six_to_one_whatever_the_seed(workspace, bert):
    whole, part = drawn(workspace, model=bert), drawn(workspace, model=bert, limit=70, seed=9)

    assert (whole.height, (whole["label"] == "O").sum()) == (3500, 500)
    for unlabelled, count in ((True, 10), (False, 60)):
        kind = (pl.col("label") == "O") == unlabelled
        assert part.filter(kind)["example_id"].equals(whole.filter(kind)["example_id"].head(count))
    assert part["sentence_id"].n_unique() > 60  # not sentence by sentence


def test_random_spans_are_no_chunks(workspace, bert):
    spans = drawn(workspace, model=bert, limit=700, unlabelled="random").filter(label="O")
    chunks = workspace.corpus().examples.filter(pl.col("label") != "O", task="chunks")

    assert spans.height == 100
    assert (spans["end_word_id"] > spans["word_id"]).any()
    assert spans.join(chunks, on=["sentence_id", "word_id", "end_word_id"]).is_empty()
    assert "O" not in drawn(workspace, model=bert, limit=70, unlabelled="none")["label"]


def test_spans_come_from_trees_and_from_any_iob_column(workspace, bert, tmp_path):
    tree = "(S (NP (DT the) (NN cat)) (VP (VBZ sees) (NP (CD {}) (NNS dogs))) (. .))\n"
    (trees := tmp_path / "trees.ptb").write_text("".join(map(tree.format, range(20))))
    entities = chunked(tmp_path / "entities.txt")

    assert set(drawn(workspace, model=bert, corpus=trees)["label"]) == {"NP", "VP", "O"}
    labels = drawn(workspace, model=bert, corpus=entities, task="ner")["label"]
    assert set(labels) == {"PET", "SUM", "O"}


def test_broken_tags_and_a_short_supply_are_named(workspace, bert, tmp_path):
    corpus = chunked(tmp_path / "chunks.txt", broken=2)
    run = computed(workspace, "spans", model=bert, corpus=corpus, layer=1, seeds=1, tsne="none")

    assert metric(run, "nmi", layer=1)["n"] == 39 * 4
    assert metric(run, "nmi_sd", layer=1)["value"] is None
    notices = " ".join(run.notices)
    assert "broken IOB tags" in notices and "chunks.txt:17" in notices
    assert "117 labelled spans, not 3,000" in notices
    assert "split" not in notices


@pytest.mark.slow
@pytest.mark.parametrize(("tsne", "panels"), [(None, [1, 2, 4, 5]), ("0,3", [0, 3])])
def test_tsne_draws_the_outer_layers_or_those_asked_for(workspace, tmp_path, tsne, panels):
    model = tiny_gpt2(tmp_path / "gpt2", layers=5)
    run = computed(workspace, "spans", model=model, limit=35, seeds=1, tsne=tsne)

    draw, points = run.result.figures["tsne"]
    assert [axes.get_title() for axes in draw().axes] == [f"Layer {n}" for n in panels]
    assert points["layer"].to_list() == np.repeat(panels, 35).tolist()


def test_a_constant_layer_is_skipped(workspace, bert):
    options = {"model": bert, "limit": 35, "layer": "0,1", "seeds": 1}

    def flat_at_first(name, rows, layer):
        return np.ones((rows.height, 64), np.float32) if layer == 0 else None

    plant(workspace, "spans", flat_at_first, **options)
    run = computed(workspace, "spans", **options)

    assert run.metrics.filter(metric="nmi")["layer"].to_list() == [1]
    assert any("Layer 0 is skipped" in notice for notice in run.notices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ner"}, "--task takes chunks, constituents .* got 'ner'"),
        ({"limit": 10}, "--clusters 10 needs more spans .* there are 10"),
        ({"layer": "1,2", "tsne": "3"}, r"--tsne takes .*\(1, 2\).* got '3'"),
    ],
)
def test_bad_options_are_refused_before_anything_is_built(workspace, bert, options, message):
    with pytest.raises(UserError, match=message):
        computed(workspace, "spans", model=bert, **options)
    assert workspace.sql("select * from feature_sets").is_empty()


def test_a_corpus_without_spans_or_with_one_type_is_refused(workspace, bert, tmp_path):
    (text := tmp_path / "notes.txt").write_text("Just a line of text.\n")
    with pytest.raises(UserError, match=r"notes has no spans.*--corpus"):
        computed(workspace, "spans", model=bert, corpus=text)

    (nouns := tmp_path / "nouns.txt").write_text("the DT B-NP\ncat NN I-NP\n\n" * 20)
    with pytest.raises(UserError, match="All 20 spans have the type NP"):
        computed(workspace, "spans", model=bert, corpus=nouns)
