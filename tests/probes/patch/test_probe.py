import polars as pl
import pytest
import torch
import transformers as hf

from features import UserError
from probes.patch.recovery import recovery_interval
from tests.features.corpora.test_published import FILES
from tests.planting import metric, planned
from tests.probes.patch.conftest import COLUMNS, NUMBER


def recovery(run, layer, position):
    return metric(run, "recovery", layer=layer, position=position)["value"]


def by_hand(folder, rows, site, layer, positions):
    """With plain hooks, for texts whose words are one token each."""
    causal, tokenizer = "gpt2" in folder, hf.AutoTokenizer.from_pretrained(folder)
    model = (hf.GPT2LMHeadModel if causal else hf.BertForMaskedLM).from_pretrained(folder)
    block = (model.transformer.h if causal else model.bert.encoder.layer)[layer - 1]
    module = block if site == "hidden" else block.mlp if causal else block.output.dense
    totals = torch.zeros(3)
    for (text, contrast, *answers), at in zip(rows, positions, strict=True):
        first, second = (tokenizer.encode(f" {a}", add_special_tokens=False)[0] for a in answers)
        kept = []

        def d(text, hook, first=first, second=second):
            ids = tokenizer.encode("<|endoftext|>" * causal + text.replace("___", "[MASK]"))
            with torch.no_grad(), module.register_forward_hook(lambda _, __, out: hook(out)):
                logits = model(torch.tensor([ids])).logits[0]
            logits = logits[-1 if causal else ids.index(tokenizer.mask_token_id)]
            return logits[second] - logits[first]

        def put(out, at=at, kept=kept):
            out[0, at] = kept[0][0, at]

        totals += torch.stack([d(contrast, kept.append), d(text, kept.append), d(text, put)])
    return ((totals[2] - totals[1]) / (totals[0] - totals[1])).item()


@pytest.mark.slow
def test_a_causal_model_meets_the_exact_checks_and_equals_hooks(patch, gpt2):
    rows = [(f"a {text[3:]}", f"a {contrast[3:]}", *rest) for text, contrast, *rest in NUMBER[::5]]
    rows += [("a cat by me", "a dog by me", "sleepy", "runner")]  # scored by their first tokens
    run = patch(rows, gpt2)

    assert [recovery(run, layer, 1) for layer in range(4)] == pytest.approx([0] * 4, abs=1e-3)
    assert [recovery(run, 0, at) for at in (2, 3, 4)] == pytest.approx([1, 0, 0], abs=1e-3)
    assert [recovery(run, 3, at) for at in (2, 3, 4)] == pytest.approx([0, 0, 1], abs=1e-3)
    for layer, at in [(1, 2), (2, 4)]:
        expected = by_hand(gpt2, rows, "hidden", layer, [at] * len(rows))
        assert recovery(run, layer, at) == pytest.approx(expected, abs=1e-3)
    assert recovery(patch(rows, gpt2, site="ff", layer=1), 1, 2) == pytest.approx(
        by_hand(gpt2, rows, "ff", 1, [2] * len(rows)), abs=1e-3
    )
    kept = run.views["patches"].filter(layer=1, position=2)
    assert kept["recovered"].sum() / kept["gap"].sum() == pytest.approx(recovery(run, 1, 2))


def test_items_of_different_lengths_get_roles_in_a_masked_model(patch, bert):
    rows = [
        ("the cat near us ___ here.", "the cats near us ___ here.", "is", "are"),
        ("the big dogs by the house ___.", "the big dog by the house ___.", "are", "is"),
        ("boys ___ there", "boy ___ there", "were", "was"),
    ]
    run = patch(rows, bert, layer=1)
    roles = {"changed": [2, 3, 1], "between": [[3, 4], [4, 5, 6]], "last": [5, 7, 2]}
    for role, positions in roles.items():
        found = metric(run, "recovery", layer=1, role=role)
        expected = by_hand(bert, rows[: len(positions)], "hidden", 1, positions)
        assert (found["value"], found["n"]) == (pytest.approx(expected, abs=2e-3), len(positions))


def test_items_that_change_other_words_get_roles(patch, gpt2):
    rows = [
        ("a cat by me", "a dog by me", "is", "are"),
        ("a by cat me", "a by dog me", "is", "are"),
    ]
    found = metric(patch(rows, gpt2, layer=0), "recovery", layer=0, role="changed")
    assert found["value"] == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_a_group_is_one_draw(patch, gpt2):
    rows, columns = [(*row, row[0].split()[1]) for row in NUMBER], [*COLUMNS, "noun"]
    alone, grouped = (
        metric(patch(rows, gpt2, columns, layer=3, **options), "gap")
        for options in ({}, {"group_column": "noun"})
    )
    assert grouped["value"] == pytest.approx(alone["value"])
    assert grouped["high"] - grouped["low"] > 1.5 * (alone["high"] - alone["low"])


def test_texts_that_are_taken_for_one_class_are_warned_of(patch, gpt2):
    rows = [(t, c, *(("is", "are") if a == "is" else ("were", "was"))) for t, c, a, _ in NUMBER]
    run = patch(rows, gpt2, direction="mean", layer=3)
    assert any("not all of one class" in notice for notice in run.notices)


def test_words_are_aligned_whatever_their_subwords(patch, gpt2):
    run = patch([("a dogfish by me", "a cat by me", "is", "are")], gpt2, layer="0,3")
    assert recovery(run, 3, 4) == pytest.approx(1, abs=1e-3)
    assert abs(recovery(run, 0, 2)) > 0.01


def test_only_the_direction_that_the_model_uses_recovers(patch, wired):
    runs = {kind: patch(NUMBER, wired, direction=kind) for kind in ("mean", "probe", "random")}
    assert metric(runs["mean"], "lm_accuracy")["value"] == 1
    assert runs["mean"].result.score["metric"] == "recovery"
    assert recovery(runs["mean"], 1, 4) > 0.9
    # A probe standardises its inputs, so its direction also leans on coordinates that hardly vary.
    assert recovery(runs["random"], 1, 4) < recovery(runs["probe"], 1, 4) < 0.9
    assert recovery(runs["mean"], 1, 1) is None
    assert runs["mean"].views["patches"]["text"].n_unique() < len(NUMBER) / 2


def test_nothing_is_claimed_of_a_model_that_cannot_do_the_task(patch, gpt2):
    assert patch(NUMBER, gpt2, layer=2).result.score["metric"] == "lm_accuracy"


def test_the_finding_cites_no_patch_that_recovers_all_by_construction(patch, wired):
    run = patch(NUMBER, wired)
    assert recovery(run, 0, 2) == pytest.approx(1, abs=1e-3)
    assert run.result.score.get("layer") not in (0, run.metrics["layer"].max())


def test_ten_items_without_an_effect_leave_room_for_one_in_four():
    assert recovery_interval([0] * 10, [3] * 10, range(10)).high > 0.25


def test_unusable_rows_are_left_out_and_counted(patch, gpt2):
    bad = {
        "cannot be aligned": ("a cat", "the big cats", "is", "are"),
        "do not differ": ("a cat ___ here", "a cat ___ there", "is", "are"),
        "more than one ___": ("a ___ ___", "the ___ ___", "is", "are"),
        "is empty": ("a cat", "", "is", "are"),
        "answers are the same": ("a cat", "a dog", "is", "is"),
        "white space alone": ("so cat by me", "so cats by me", "is", "7"),
        "begin with the same token": ("so cat by me", "so cats by me", "seems", "seem"),
    }
    run = patch([*NUMBER[:3], *bad.values()], gpt2, layer=3)
    for reason in bad:
        assert [n for n in run.notices if n.startswith("1 row left out") and reason in n], reason
    assert metric(run, "recovery", layer=3, position=4)["n"] == 3


def test_bad_tables_are_refused(patch, gpt2):
    with pytest.raises(UserError, match="--contrast-answer-column"):
        patch([row[:3] for row in NUMBER], gpt2, COLUMNS[:3])
    with pytest.raises(UserError, match="Add a column label"):
        patch([*NUMBER, ("a cat by me", "a cats by me", "was", "were")], gpt2, direction="mean")


def test_a_run_makes_no_corpus_and_one_set_of_edits(patch, gpt2, workspace):
    patch(NUMBER[:3], gpt2)

    assert set(workspace.sql("select corpus from sentences")["corpus"]) == {"items", "sample"}
    assert workspace.sql("select corpus, edit from feature_sets order by 2").rows() == [
        ("items", "16 edits"),
        ("items", None),
    ]


def texts_of(workspace, model, corpus, **options):
    needs, _ = planned(workspace, "patch", model=model, corpus=corpus, layer=1, **options)
    return needs["text"].texts["text"].to_list()


def test_spaces_after_commas_and_short_blanks_change_no_item(workspace, gpt2, tmp_path):
    clean = texts_of(workspace, gpt2, FILES / "patch_clean.csv")
    assert texts_of(workspace, gpt2, FILES / "patch_space_after_comma.csv") == clean
    rows = pl.read_csv(FILES / "patch_clean.csv")
    for blank in ("_", "__"):
        rows.with_columns(pl.col("text", "contrast") + f" {blank}").write_csv(tmp_path / "a.csv")
        assert texts_of(workspace, gpt2, tmp_path / "a.csv") == clean


def test_columns_under_their_own_names(workspace, gpt2):
    columns = {"text_column": "prompt", "contrast_column": "other_prompt"}
    columns |= {"answer_column": "verb", "contrast_answer_column": "other_verb"}
    texts = texts_of(workspace, gpt2, FILES / "patch_own_names.jsonl", **columns)
    assert texts[:2] == ["The lamps near the shed are", "The lamp near the shed is"]
    assert len(texts) == 2 * 6
