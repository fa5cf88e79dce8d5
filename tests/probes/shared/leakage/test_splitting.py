"""What stays together in a run's splits and folds. No vector is needed to see that."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from features import UserError
from probes.running.computing import configure
from probes.shared.contrasts.items import read_items
from probes.shared.folds import groups_of
from probes.shared.labels.units import words_seen
from tests.planting import computed, metric, planned
from tests.tiny_models import tiny_gpt2, tiny_instruct

CASES = Path(__file__).parents[3] / "cases/findings"


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    return str(tiny_instruct(tmp_path_factory.mktemp("instruct")))


@pytest.fixture
def dataset(workspace, bert, tmp_path):
    """Of a file or a frame, and the run's warnings."""

    def ask(corpus, **options):
        if isinstance(corpus, pl.DataFrame):
            corpus.write_csv(path := tmp_path / "table.csv")
            corpus = path
        options = {"model": bert, "corpus": corpus, **options}
        experiment, study = configure("classify", workspace.store, options)
        return experiment.dataset(study), " ".join(study.warnings)

    return ask


def divided(found, groups, folds=None):
    """The most groups that any fold has on two sides."""
    groups, counts = np.asarray(groups), []
    for fold in found.folds(folds):
        sides = [set(groups[side]) for side in (fold.train, fold.dev, fold.test)]
        counts.append(sum(map(len, sides)) - len(set.union(*sides)))
    return max(counts)


def by_authors(authors, each, **columns):
    number = np.arange(authors * each)
    table = {"text": [f"book {n}" for n in number], "author": number // each}
    return pl.DataFrame(table | {"label": number // each % 2} | columns)


@pytest.mark.parametrize("folds", [None, 5])
@pytest.mark.parametrize(
    ("file", "column", "is_given"),
    [("case_twins", "item", False), ("near_twins", "group", False), ("near_twins", "group", True)],
)
def test_twins_stay_together_and_count_once(dataset, file, column, is_given, folds):
    table = pl.read_csv(CASES / f"{file}.csv")
    found, told = dataset(table if is_given else table.drop(column), folds=folds)

    assert found.rows.height == 450 and divided(found, table[column], folds) == 0
    assert len(set(groups_of(found.rows))) == 150 and "150 independent groups" in told


def test_one_flag_opts_out(dataset):
    table = pl.read_csv(CASES / "case_twins.csv")
    found, told = dataset(table, grouping=False)
    assert divided(found, table["item"]) > 50 and not told


@pytest.mark.parametrize("folds", [None, 4])
def test_a_column_that_decides_the_label_groups_and_each_side_gets_both_labels(dataset, folds):
    table = by_authors(16, 10)
    found, told = dataset(table, folds=folds)

    assert divided(found, table["author"], folds) == 0 and "author" in told
    for fold in found.folds(folds):
        assert [found.y[side].mean() for side in (fold.train, fold.dev, fold.test)] == [0.5] * 3


@pytest.mark.parametrize(
    "columns",
    [
        {"label": np.arange(160) % 2},
        {"label": [f"class {n // 10}" for n in range(160)]},
        {"author": "me", "group": np.arange(160) // 80},
    ],
    ids=["label varies", "the classes' ids", "two groups"],
)
def test_other_columns_leave_a_study_its_splits(dataset, columns):
    found, told = dataset(by_authors(16, 10, **columns))
    assert found.rows["split"].equals(found.corpus.examples["split"])
    assert ("Not grouped by the column group" in told) == ("group" in columns)


def test_a_publishers_test_split_stays_and_only_the_carved_one_is_ours(dataset):
    table = by_authors(40, 4, split=["train", "train", "train", "test"] * 40)
    found, told = dataset(table)

    is_test = found.rows["split"] == "test"
    assert is_test.equals(table["split"] == "test") and "share a group with training" in told
    sides = table.with_columns(found.rows["split"]).filter(~is_test)
    assert sides["author", "split"].n_unique() == 40 and sides["split"].n_unique() == 2


def test_documents_stay_whole_and_a_common_sentence_does_not_chain_them(dataset, tmp_path):
    def sentence(*forms):
        tags = ("NOUN", "VERB")
        lines = (f"{n + 1}\t{f}\t_\t{tags[n]}\t_\t_\t{n}\tdep\t_\t_\n" for n, f in enumerate(forms))
        return "".join(lines) + "\n"

    (path := tmp_path / "news.conllu").write_text(
        "".join(
            f"# newdoc id = d{doc}\n"
            + "".join(sentence(f"dog{doc}", f"runs{n}") for n in range(5))
            + sentence("Thanks", "!" * (doc + 1))
            for doc in range(20)
        )
    )
    found, _ = dataset(path)
    documents = (found.rows["sentence_id"] - 1) // 6
    assert divided(found, documents) == 0 and len(set(groups_of(found.rows))) == 20
    assert set(found.rows.filter(pl.col("text").str.starts_with("Thanks"))["split"]) == {"train"}


@pytest.mark.parametrize(
    ("file", "options", "groups"),
    [
        ("same_text_other_context.jsonl", {"template": "{context} {text}"}, 40),
        ("same_followup.jsonl", {}, 20),
    ],
)
def test_an_example_is_its_whole_input(dataset, instruct, file, options, groups):
    found, told = dataset(CASES / file, model=instruct, **options)

    assert found.rows["sort_key"].n_unique() == 40 and "conflicting" not in told
    assert len(set(groups_of(found.rows))) == groups and found.rows["split"].n_unique() == 3
    assert divided(found, np.arange(40) // (40 // groups)) == 0


def test_a_greeting_that_all_share_is_no_question(dataset, instruct, tmp_path):
    def row(n):
        said = ["Hello", "Hi", f"What is {n // 10}?", f"It is {n}."]
        turns = zip(["user", "assistant"] * 2, said, strict=True)
        messages = [{"role": role, "content": text} for role, text in turns]
        return json.dumps({"messages": messages, "label": n % 2})

    (path := tmp_path / "samples.jsonl").write_text("\n".join(map(row, range(80))))
    found, _ = dataset(path, model=instruct)
    assert divided(found, np.arange(80) // 10) == 0 and len(set(groups_of(found.rows))) == 8


def test_conflicting_labels_are_told(dataset):
    path = CASES.parent / "labels/dup_conflict.csv"
    torn = pl.read_csv(path).group_by("text").n_unique().filter(pl.col("label") > 1).height
    assert f"{torn} inputs with conflicting labels" in dataset(path)[1]


def test_a_limit_and_the_intervals_of_pairs_go_by_the_whole_input(workspace, instruct):
    options = {"corpus": CASES / "ab_answers.jsonl", "good_column": "right", "bad_column": "wrong"}
    options |= {"model": instruct, "template": r"{question}\nAnswer: {text}"}
    rows = planned(workspace, "pairs", limit=10, **options)[0]["pairs"].rows.filter(side="good")
    assert 2 < (rows["good"] == "(A)").sum() < 8 and len(set(groups_of(rows))) == 10


@pytest.mark.parametrize("turn", [None, "user"])
def test_the_bag_of_words_sees_a_conversation_up_to_the_turn(workspace, instruct, turn):
    options = {"corpus": CASES / "refusals.jsonl", "model": instruct, "layer": 1, "turn": turn}
    run = computed(workspace, "classify", **options)
    assert (metric(run, "bow_accuracy")["value"] == 1) == (turn is None)


@pytest.mark.parametrize(
    ("causal", "unit", "seen"),
    [
        (True, "last", "so book 0"),
        (True, "end", "so book 0 then"),
        (False, "mean", "so book 0 then"),
    ],
)
def test_the_bag_of_words_sees_what_the_model_saw(dataset, tmp_path, causal, unit, seen):
    model = {"model": tiny_gpt2(tmp_path / "gpt2")} if causal else {}
    table = by_authors(30, 1, first="so", last="then", unused="never")
    found, _ = dataset(table, template="{first} {text} {last}", unit=unit, **model)
    assert words_seen(found)[0].split() == seen.split()


def test_folds_do_not_undo_sentevals_split_by_word(dataset, tmp_path):
    rows = (f"{('tr', 'va', 'te')[n % 3]}\t{'AB'[n % 2]}\tHe left {n} .\n" for n in range(60))
    (path := tmp_path / "past_present.txt").write_text("".join(rows))
    found, told = dataset(path, folds=5)
    (fold,) = found.folds(5)
    assert fold.test.tolist() == [False, False, True] * 20 and "--folds is not used" in told


def test_integers_that_may_be_class_ids_need_a_label_type(dataset):
    with pytest.raises(UserError, match="--label-type class"):
        dataset(CASES / "class_ids.csv")
    assert len(dataset(CASES / "class_ids.csv", label_type="class")[0].classes) == 15


def test_a_context_for_texts_that_differ_anyway_changes_no_split(dataset):
    table = by_authors(60, 1, context=[f"page {n}" for n in range(60)])
    alone, in_context = (dataset(table, template=each)[0] for each in (None, "{context} {text}"))
    assert alone.rows["split"].equals(in_context.rows["split"])


@pytest.mark.parametrize(("grouping", "groups"), [(True, 150), (False, 450)])
def test_pairs_that_are_twins_count_once(workspace, bert, tmp_path, grouping, groups):
    twins = pl.read_csv(CASES / "near_twins.csv").select(good="text", bad=pl.lit("no"))
    twins.write_csv(path := tmp_path / "pairs.csv")
    needs, _ = planned(workspace, "pairs", model=bert, corpus=path, grouping=grouping)
    assert len(set(groups_of(needs["pairs"].rows))) == groups


def test_the_classes_names_group_nothing_in_a_corpus_that_is_only_tested(dataset, tmp_path):
    table = by_authors(12, 10, label=[f"class {n // 10}" for n in range(120)])
    table.with_columns(pl.col("text") + " again").write_csv(other := tmp_path / "other.csv")
    found, _ = dataset(table, test_corpus=[other])
    assert len(set(groups_of(found.rows.filter(split="test")))) == 120


def test_twins_among_the_items_of_patch_stay_in_one_split(workspace, bert, tmp_path):
    texts = [f"{the} dog{n}" for n in range(30) for the in ("the", "The", "THE")]
    table = pl.DataFrame({"text": texts, "answer": "runs", "contrast_answer": "run"})
    table.with_columns(contrast=pl.col("text") + "s").write_csv(path := tmp_path / "items.csv")
    _, study = configure("patch", workspace.store, {"model": bert, "corpus": path})
    columns = {name: name for name in ("contrast", "answer", "contrast_answer")}
    items = read_items(study, columns, sees_all=True).rows
    assert items["group"].n_unique() == items["group", "split"].n_unique() == 30
