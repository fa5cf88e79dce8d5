"""A model's name never leads to other weights than those that its vectors are filed under."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from features import UserError, Workspace
from features.building.provide import provide
from features.extraction import extractor
from features.settings import Settings
from features.study import Study
from features.vectors.models import _locate, unload
from features.whole_corpus import whole_corpus_need
from tests.features.extraction.architectures import ARCHITECTURES
from tests.stores import write_text
from tests.tiny_models import tiny_bert


@pytest.fixture
def loads():
    """Here every load is a real one."""


def test_a_relative_name_follows_its_folder_from_another_directory(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tiny_bert(tmp_path / "best", seed=1)
    text = write_text(tmp_path / "lines.txt")
    workspace.vectors(model="best", corpus=text, limit=3)
    tiny_bert(tmp_path / "best", seed=2)
    monkeypatch.chdir(workspace.path)

    extended = workspace.vectors(model="best", corpus=text, limit=6)
    fresh = Workspace(tmp_path / "fresh").vectors(model=tmp_path / "best", corpus=text, limit=6)
    np.testing.assert_allclose(extended.matrix(3), fresh.matrix(3), atol=1e-5)


def test_a_layer_that_is_named_twice_is_given_once(workspace, bert):
    study = Study(workspace.store, Settings(model=bert))
    need = study.need(study.corpus.select_sentences(2), "cls", layers=[2, 1, 2])
    assert study.vectors(need).layers == (2, 1)


def test_weights_saved_over_in_the_middle_of_a_run_are_refused(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "best", seed=1)
    study = Study(workspace.store, Settings(model=folder, limit=3))
    need = whole_corpus_need(study, "hidden", "cls")
    unload()
    tiny_bert(folder, seed=2)

    with pytest.raises(UserError, match="has changed"):
        provide(workspace.store, [need], "cpu")
    assert workspace.sql("from activations").is_empty()


def test_old_weights_lose_the_plain_name_whatever_tokenizer_they_had(workspace, bert, tmp_path):
    folder = tiny_bert(tmp_path / "best", seed=1)
    workspace.vectors(model=folder, tokenizer=bert, limit=3)
    new = workspace.vectors(model=tiny_bert(folder, seed=2), limit=3)

    named = workspace.sql(f"select feature_set from feature_sets where model = '{folder}'")
    assert named["feature_set"].to_list() == [new.feature_set]


def test_an_edited_pooling_is_followed_and_costs_no_stored_vector(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "sentences")
    (tmp_path / "sentences/1_Pooling").mkdir()

    def with_pooling(mode):
        (tmp_path / "sentences/1_Pooling/config.json").write_text(f'{{"pooling_mode": "{mode}"}}')
        return workspace.vectors(model=folder, limit=2, layer=1)

    first, second = with_pooling("cls"), with_pooling("mean")
    assert (first.unit, second.unit) == ("cls", "all")
    assert first.model.revision == second.model.revision


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("additional_chat_templates/tool_use.jinja", True),
        ("parts/one.safetensors", True),
        ("checkpoint-9/model.safetensors", False),
    ],
)
def test_a_file_in_a_subfolder_counts_if_the_model_reads_it(tmp_path, file, counts):
    index = {"weight_map": {"weight": "parts/one.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    (path := tmp_path / file).parent.mkdir()
    path.write_text("one")
    before = _locate(str(tmp_path), None)
    path.write_text("another")
    assert (_locate(str(tmp_path), before)["content"] != before["content"]) == counts


def test_a_folder_that_is_gone_cannot_extend_its_features(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "best")
    workspace.vectors(model=folder, limit=3)
    shutil.rmtree(folder)

    with pytest.raises(UserError, match=str(folder)):
        workspace.vectors(model=folder, limit=6)


def in_fp8(folder):
    """Each projection as 8-bit floats and one scale. Returns the numbers that they stand for."""
    weights, meant = load_file(folder / "model.safetensors"), {}
    for name in [name for name in weights if name.endswith("proj.weight")]:
        weights[name] = (weights[name] * 4).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = torch.full((1, 1), 0.25)
        meant[name] = weights[name].float() / 4
    save_file({name: each.clone() for name, each in weights.items()}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": None}
    (folder / "config.json").write_text(json.dumps(config))
    return meant


def test_a_quantised_checkpoint_is_unpacked_and_named(workspace, tmp_path, caplog):
    folder = tmp_path / "fp8"
    plain = hf.AutoModelForCausalLM.from_pretrained(ARCHITECTURES["llama"].save(folder))
    plain.load_state_dict(in_fp8(folder), strict=False)
    (tmp_path / "text.txt").write_text("a cat sleeps\n")
    found = workspace.vectors(model=folder, corpus=tmp_path / "text.txt", unit="end")

    ids = [0, *hf.AutoTokenizer.from_pretrained(folder)("a cat sleeps").input_ids]
    expected = plain.model(torch.tensor([ids])).last_hidden_state[:, -1].detach()
    np.testing.assert_allclose(found.matrix(3), expected, atol=1e-4)
    assert workspace.sql("select quantization from feature_sets").item() == "fp8"
    assert "quantised (fp8)" in caplog.text


def test_a_warning_of_wrong_results_reaches_every_run(workspace, bert, monkeypatch, caplog):
    load = hf.AutoTokenizer.from_pretrained

    def warning(*arguments, **options):
        logger = hf.logging.get_logger("transformers.tokenization_utils_tokenizers")
        logger.warning("This will lead to incorrect tokenization.")
        logger.warning("This argument is deprecated.")
        return load(*arguments, **options)

    monkeypatch.setattr(hf.AutoTokenizer, "from_pretrained", warning)
    for _ in ("built", "stored"):
        caplog.clear()
        workspace.vectors(model=bert, limit=3)
        assert "incorrect tokenization" in caplog.text and "deprecated" not in caplog.text


def build_as_release_2(workspace, monkeypatch, **request):
    """It knew less of a model, and took the dense branch of Gemma 4 for its feed-forward."""
    describe, unknown = extractor.describe, {"quantization": None, "long_rope": False}

    def describe_less(*arguments):
        info, head = describe(*arguments)
        return replace(info, missing_sites={}, **unknown), head

    with monkeypatch.context() as patch:
        patch.setattr(extractor, "describe", describe_less)
        built = workspace.vectors(**request)
    (path,) = workspace.store.models.glob("*.json")
    record = json.loads(path.read_text())
    record["info"] = {name: each for name, each in record["info"].items() if name not in unknown}
    path.write_text(json.dumps(record))
    return built.feature_set


@pytest.mark.slow
@pytest.mark.parametrize("name", ["phi3", "fp8", "gemma4-experts", "llama"])
def test_sets_that_a_release_built_wrongly_are_superseded(workspace, tmp_path, monkeypatch, name):
    folder = ARCHITECTURES["llama" if name == "fp8" else name].save(tmp_path / name)
    if name == "fp8":
        in_fp8(tmp_path / name)
    request = {"model": folder, "site": "ff", "unit": "end", "limit": 3}
    old = build_as_release_2(workspace, monkeypatch, **request)

    if name == "gemma4-experts":
        with pytest.raises(UserError, match="mixture of experts"):
            workspace.vectors(**request)
    else:
        assert (workspace.vectors(**request).feature_set == old) == (name == "llama")
    label = workspace.sql(f"select model from feature_sets where feature_set = '{old}'").item()
    assert label.endswith("(superseded)") == (name != "llama")
