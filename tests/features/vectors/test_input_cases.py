"""The files of tests/cases/inputs. The real models' values are plain transformers'."""

import json
from pathlib import Path

import numpy as np
import pytest
import transformers as hf

from features import UserError
from probes.running.computing import configure
from tests.features.extraction import by_hand
from tests.planting import computed, mentions, metric
from tests.tiny_models import THINKING_WITH_TOOLS, tiny_instruct

CASES = Path(__file__).parents[2] / "cases" / "inputs"
ENDINGS = {
    "corpus": CASES / "shared_continuation.tsv",
    "good_column": "fits",
    "bad_column": "misfits",
    "template": "{text} {ending}",
}
GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    return str(tiny_instruct(tmp_path_factory.mktemp("instruct"), THINKING_WITH_TOOLS))


def rows_of(name):
    return list(map(json.loads, (CASES / name).read_text().splitlines()))


def tokens(workspace, model, name, **options):
    rows = workspace.vectors(model=model, corpus=CASES / name, site="input", **options).rows
    by_row = rows.group_by("sentence_id", maintain_order=True).agg("token_id")
    return by_row.sort("sentence_id")["token_id"].to_list()


@pytest.mark.parametrize("name", ["tool_calls.jsonl", "tool_calls_null.jsonl"])
def test_tool_calls_have_the_tokens_of_the_template(workspace, instruct, name):
    chat = hf.AutoTokenizer.from_pretrained(instruct).apply_chat_template
    expected = [chat(row["messages"])["input_ids"] for row in rows_of(name)]

    assert tokens(workspace, instruct, name) == expected
    assert workspace.vectors(model=instruct, corpus=CASES / name).rows.height == 4


def test_a_written_chat_has_the_tokenizers_tokens_and_is_counted(workspace, instruct, caplog):
    texts = [row["text"] for row in rows_of("prerendered.jsonl")]
    expected = hf.AutoTokenizer.from_pretrained(instruct)(texts).input_ids

    assert tokens(workspace, instruct, "prerendered.jsonl") == expected
    workspace.vectors(model=instruct, corpus=CASES / "prerendered.jsonl", unit="end")
    assert mentions(caplog.messages, "4 rows", "hidden/end", "special token")


def test_a_column_after_the_text_is_scored_with_it_or_alone(workspace, instruct):
    encode = hf.AutoTokenizer.from_pretrained(instruct).encode
    scores = by_hand.causal_scores(instruct, encode("<|endoftext|>A man sings in the hedge."))
    cut = len(encode("A man"))

    for scored, part in {None: scores, "ending": scores[cut:], "text": scores[:cut]}.items():
        run = computed(workspace, "pairs", model=instruct, scored=scored, **ENDINGS)
        (found,) = run.views["pair_scores"].filter(bad="A man")["bad_score"]
        assert found == pytest.approx(sum(part), abs=1e-3)
    with pytest.raises(UserError, match="Choose from text, ending"):
        computed(workspace, "pairs", model=instruct, scored="end", **ENDINGS)


def test_the_beginning_token_is_named(probe, workspace, instruct):
    shared = ("--model", instruct, "--corpus", CASES / "own_bos.jsonl")
    shown = probe("features", "build", *shared, "--dry-run").out
    assert "The beginning token is <|endoftext|>." in shown
    experiment, study = configure("pairs", workspace.store, {"model": instruct, "limit": 1})
    assert experiment.needs(study) and study.used["begin_token"] == "<|endoftext|>"


@pytest.mark.slow
@pytest.mark.real_model
def test_distilgpt2_gives_the_right_values(workspace, tmp_path):
    def run(probe, name, model=GPT2):
        return computed(workspace, probe, model=model, corpus=CASES / name)

    own = run("pairs", "own_bos.jsonl").views["pair_scores"]["good_score"]
    np.testing.assert_allclose(own, [-36.989, -28.621], atol=2e-3)

    story = run("surprisal", "story_and_headings.txt")
    assert story.views["surprisals"]["surprisal"].count() == 1041
    assert metric(story, "perplexity")["value"] == pytest.approx(13.0, abs=0.05)

    for scored, right in {None: 5, "ending": 6}.items():
        endings = computed(workspace, "pairs", model=GPT2, scored=scored, **ENDINGS)
        assert metric(endings, "accuracy")["value"] == pytest.approx(right / 6)

    hf.AutoModelForCausalLM.from_pretrained(GPT2).save_pretrained(tmp_path / "no-bos")
    hf.AutoTokenizer.from_pretrained(GPT2, bos_token=None).save_pretrained(tmp_path / "no-bos")
    without = run("pairs", "first_token_pairs.csv", tmp_path / "no-bos")
    assert metric(without, "accuracy")["value"] == 1


@pytest.mark.slow
@pytest.mark.real_model
def test_smollm2_reads_a_written_chat_as_15_tokens(workspace):
    assert len(tokens(workspace, SMOL, "prerendered.jsonl")[0]) == 15
