import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from features import UserError
from probes.attention.arborescences import best_tree
from tests.planting import computed, metric, plant
from tests.tiny_models import tiny_gpt2

KEYS = "The keys to the cabinet are on the table"
# Punctuation stands first, inside and last, and the root is neither the first word nor the last.
PARSE = [
    ("(", 5, "punct"),
    ("the", 3, "det"),
    ("dog", 5, "nsubj"),
    (",", 3, "punct"),
    ("saw", 0, "root"),
    ("{}", 7, "nummod"),
    ("cats", 5, "obj"),
    (".", 5, "punct"),
]


def treebank(path, parses):
    blocks = [
        "".join(
            f"{id_}\t{form.format(number)}\t_\t_\t_\t_\t{head}\t{relation}\t_\t_\n"
            for id_, (form, head, relation) in enumerate(parse, start=1)
        )
        for number, parse in enumerate(parses)
    ]
    path.write_text("\n".join(blocks) + "\n")
    return path


def planted(corpus, knows):
    """Noise, but at the (layer, head) that `knows(split)` names each word attends to its parent."""
    heads = dict(corpus.words.group_by("sentence_id").agg("head").rows())

    def vectors_for(name, rows, layer):
        generator, maps = np.random.default_rng(layer), []
        for sentence, split in rows["sentence_id", "split"].rows():
            parents = np.array(heads[sentence])
            each = generator.random((4, len(parents), len(parents)))
            if knows(split)[0] == layer:
                dependents = np.flatnonzero(parents)
                each[knows(split)[1] - 1, dependents, parents[dependents] - 1] = 10
            maps.append((each / each.sum(axis=2, keepdims=True)).astype(np.float32))
        return maps

    return vectors_for


def test_a_planted_head_is_found_and_noise_is_below_the_baseline(workspace, bert):
    options = {"model": bert, "limit": 150}
    plant(workspace, "attention", planted(workspace.corpus(), lambda split: (2, 3)), **options)
    run = computed(workspace, "attention", **options)

    assert metric(run, "uas", layer=2, head=3)["value"] == 1
    assert [metric(run, f"best_{name}")["value"] for name in ("layer", "head", "uuas")] == [2, 3, 1]
    scores = run.metrics.filter(metric="uuas")["value"].sort()
    assert len(scores) == 12
    assert scores[-2] < 0.3 < metric(run, "baseline_uuas", scheme="inward-chain")["value"]
    relations = run.metrics.filter(metric="relation_accuracy")
    assert relations.height > 3
    assert set(relations["layer", "head", "direction", "value"].rows()) == {(2, 3, "to-parent", 1)}


def test_a_head_that_only_knows_the_train_split_is_chosen_and_then_fails(workspace, bert):
    options = {"model": bert, "limit": 150}
    maps = planted(workspace.corpus(), lambda split: (1, 1) if split == "train" else (3, 4))
    plant(workspace, "attention", maps, **options)
    run = computed(workspace, "attention", **options)

    assert metric(run, "best_layer")["value"] == 1
    assert metric(run, "best_uuas")["value"] < 0.3
    assert run.metrics.filter(metric="relation_gain", relation="det")["high"].item() < 0


def test_baselines_get_the_root_and_lose_the_punctuation(workspace, bert, tmp_path):
    corpus = treebank(tmp_path / "bank.conllu", [PARSE] * 60)
    run = computed(workspace, "attention", model=bert, corpus=corpus, layer=1)

    # Of the arcs the←dog, dog←saw, N←cats and cats←saw:
    expected = {"left-chain": (0, 2), "right-chain": (4, 4), "inward-chain": (2, 3)}
    for chain, counts in expected.items():
        rows = [metric(run, f"baseline_{name}", scheme=chain) for name in ("uas", "uuas")]
        assert [(row["value"] * 4, row["n"]) for row in rows] == [(count, 240) for count in counts]
    offsets = dict(run.metrics.filter(metric="offset")["relation", "value"].rows())
    assert offsets == {"det": 1, "nsubj": 1, "nummod": 1, "obj": -2}
    assert metric(run, "offset_accuracy", relation="obj")["value"] == 1
    assert any("punctuation is removed first (180 words)" in notice for notice in run.notices)


@pytest.mark.parametrize("weights", ["log", "raw"])
def test_the_scores_equal_a_count_over_the_trees_of_networkx(workspace, bert, tmp_path, weights):
    corpus = treebank(tmp_path / "bank.conllu", [PARSE] * 20)
    maps = np.random.default_rng(0).random((20, 4, 8, 8), np.float32) ** 4
    options = {"model": bert, "corpus": corpus, "layer": 1, "weights": weights}
    plant(workspace, "attention", lambda name, rows, layer: list(maps), **options)
    run = computed(workspace, "attention", **options)

    words, gold = np.array([1, 2, 4, 5, 6]), {(0, 1), (1, 2), (3, 4), (4, 2)}
    scores = maps[:, 1, words[:, None], words]
    trees = [set(enumerate(best_tree(np.log(s) if weights == "log" else s, 2))) for s in scores]
    directed = [arc in tree for tree in trees for arc in gold]
    undirected = [arc in tree or arc[::-1] in tree for tree in trees for arc in gold]
    assert metric(run, "uas", layer=1, head=2)["value"] == pytest.approx(np.mean(directed))
    assert metric(run, "uuas", layer=1, head=2)["value"] == pytest.approx(np.mean(undirected))


def test_broken_trees_are_named_and_left_out(workspace, bert, tmp_path):
    cyclic = [("a", 2, "dep"), ("b", 1, "dep"), ("c", 0, "root")]
    rootless, alone = [("a", 2, "dep"), ("b", 1, "dep")], [("!", 0, "root")]
    corpus = treebank(tmp_path / "bank.conllu", [PARSE, cyclic, rootless, alone])
    run = computed(workspace, "attention", model=bert, corpus=corpus, layer=1)

    assert metric(run, "uas", layer=1, head=1)["n"] == 4
    for words in ("has a cycle", "has no root", "2 sentences left out: no dependency tree"):
        assert any(words in notice for notice in run.notices)


@pytest.mark.slow
def test_a_sentences_tree_is_that_of_a_plain_pass_in_every_output(workspace, probe, bert):
    sentence = "the dog of the man is here"
    flags = ("--sentence", sentence, "--layer", 2, "--head", 3, "--root", "is", "--json")
    run = probe("run", "attention", "--model", bert, *flags).json()

    ids = AutoTokenizer.from_pretrained(bert)(sentence, return_tensors="pt").input_ids
    assert ids.shape == (1, 9)
    with torch.no_grad():
        model = AutoModel.from_pretrained(bert, attn_implementation="eager")
        attention = model(ids, output_attentions=True).attentions[1][0, 2, 1:-1, 1:-1]
    assert run["heads"] == (best_tree(attention.log().numpy(), 5) + 1).tolist()
    arcs = workspace.sql("select layer, head, form, parent from arcs order by word_id").rows()
    assert arcs == [(2, 3, *arc) for arc in zip(sentence.split(), run["heads"], strict=True)]
    (conllu,) = (path for path in run["artifacts"] if path.endswith(".conllu"))
    assert workspace.corpus(conllu).words["head"].to_list() == run["heads"]
    for figure in ("arc_diagram.png", "attention_map.png"):
        assert any(path.endswith(figure) for path in run["artifacts"])


def test_without_a_root_the_best_one_is_taken_and_named(workspace, bert):
    options = {"model": bert, "sentence": "a b a", "layer": 1, "head": 1}
    attention = np.array([[0.1, 0.1, 0.8], [0.7, 0.2, 0.1], [0.3, 0.2, 0.5]], np.float32)
    plant(workspace, "attention", lambda *_: [np.stack([attention] * 4)], **options)
    free, fixed = (
        computed(workspace, "attention", **options),
        computed(workspace, "attention", root=1, **options),
    )

    assert free.views["arcs"]["parent"].to_list() == [3, 1, 0]
    assert fixed.views["arcs"]["parent"].to_list() == [0, 1, 1]
    assert any("best tree over all roots" in notice for notice in free.notices)
    assert metric(free, "tree_weight", layer=1, head=1)["value"] == pytest.approx(np.log(0.8 * 0.7))


def test_a_causal_model_still_gives_a_tree_and_a_warning(workspace, tmp_path):
    model = tiny_gpt2(tmp_path / "gpt2")
    run = computed(
        workspace, "attention", model=model, sentence="the dog is", layer=1, head=1, root="is"
    )

    assert run.views["arcs"].filter(parent=0)["form"].item() == "is"
    assert any("reads left to right" in notice for notice in run.notices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": 5}, "no head 5.*from 1 to 4"),
        ({"head": None}, "one --head"),
        ({"layer": "1,2"}, "one --layer"),
        ({"layer": 0}, "layer"),
        ({"root": "were"}, "no root 'were'.*1 to 9.*cabinet"),
        ({"root": "10"}, "no root '10'"),
        ({"root": "the"}, "--root 4 or --root 8"),
        ({"sentence": "in 1999", "root": "1999"}, "--root 2"),
        ({"sentence": " "}, "empty"),
        ({"sentence": "a \u200b b"}, "no attention map"),
        ({"sentence": None}, "go with --sentence"),
    ],
)
def test_what_does_not_exist_is_named(workspace, bert, options, message):
    with pytest.raises(UserError, match=message):
        computed(
            workspace,
            "attention",
            model=bert,
            **{"sentence": KEYS, "layer": 1, "head": 1} | options,
        )


def test_a_corpus_without_trees_is_refused(workspace, bert, tmp_path):
    (path := tmp_path / "notes.txt").write_text("Just a line of text.\n")
    with pytest.raises(UserError, match=r"notes has no dependency trees.*--sentence"):
        computed(workspace, "attention", model=bert, corpus=path)


@pytest.mark.slow
@pytest.mark.real_model
def test_bert_shows_the_papers_tree_at_layer_11_head_2(workspace):
    run = computed(workspace, "attention", sentence=KEYS, layer=11, head=2, root="are")

    assert run.result.facts["heads"] == [2, 6, 2, 5, 2, 0, 9, 9, 5]
