"""Models are loaded as they are, or refused with the way out."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from features.errors import UserError
from features.extraction import devices
from features.extraction.extractor import Extractor
from features.extraction.loading import load
from features.extraction.requests import ModelSpec, Reading, Request
from tests.features.extraction.plain import TARGETS, TEXTS, Plain, difference, extract, marked
from tests.tiny_models import tiny_bert

CPU = torch.device("cpu")
MEAN = Request("hidden", "mean", (3,), [Reading(0)])
COMMIT = "0123456789" * 4


def vector(name, **options):
    return extract(Extractor(ModelSpec(str(name), **options), "cpu"), TEXTS, MEAN)[0].vectors[3]


@pytest.fixture
def bert(folder_of, tmp_path):
    """A copy that a test may damage."""
    return Path(shutil.copytree(folder_of("bert"), tmp_path / "bert"))


def change_weights(folder, change):
    weights = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    changed = {name: change(name, each) for name, each in weights.items()}
    save_file({k: v for k, v in changed.items() if v is not None}, folder / "model.safetensors")


def change_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize(
    ("kind", "causal", "cls_and_mask", "missing"),
    [
        ("bert", False, True, set()),
        ("roberta", False, True, {"pooler"}),
        ("modernbert", False, True, {"pooler"}),
        ("gpt2", True, False, {"pooler"}),
        ("llama", True, False, {"pooler"}),
        ("t5", False, False, {"pooler", "logits"}),
    ],
)
def test_a_model_says_what_it_offers(extractor_of, kind, causal, cls_and_mask, missing):
    info = extractor_of(kind).info
    assert (info.architecture, info.depth, info.heads, info.dim) == (kind, 3, 4, 32)
    assert (info.causal, info.has_cls, info.has_mask) == (causal, cls_and_mask, cls_and_mask)
    assert set(info.missing_sites) == missing


@pytest.mark.parametrize(("part", "site"), [("head", "logits"), ("pooler", "pooler")])
def test_a_part_that_the_checkpoint_lacks_is_not_offered(tmp_path, capfd, part, site):
    folder = tiny_bert(tmp_path, **{part: False})
    assert set(Extractor(ModelSpec(str(folder)), "cpu").info.missing_sites) == {site}
    assert capfd.readouterr() == ("", "")


def test_a_pooler_that_was_saved_but_never_trained_is_not_offered(bert):
    change_weights(bert, lambda name, each: each * 0 if "pooler.dense.bias" in name else each)
    assert "pooler" in Extractor(ModelSpec(str(bert)), "cpu").info.missing_sites


@pytest.mark.parametrize("loader", [hf.AutoModelForSequenceClassification, hf.AutoModel])
def test_the_tied_head_of_a_classifier_or_an_embedder_is_not_offered(folder_of, tmp_path, loader):
    loader.from_pretrained(folder_of("gpt2")).save_pretrained(tmp_path)
    spec = ModelSpec(str(tmp_path), tokenizer=folder_of("gpt2"))
    assert "logits" in Extractor(spec, "cpu").info.missing_sites


def test_a_sentence_transformer_saved_as_a_language_model_does_not_score(folder_of, tmp_path):
    folder = Path(shutil.copytree(folder_of("gpt2"), tmp_path / "embedder"))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_lasttoken": true}')
    assert "logits" in Extractor(ModelSpec(str(folder)), "cpu").info.missing_sites


def test_a_head_with_weights_of_its_own_is_offered_whatever_the_config_says(bert):
    change_config(bert, architectures=["BertModel"])
    assert not Extractor(ModelSpec(str(bert)), "cpu").info.missing_sites


def save_other(folder, kind, **sizes):
    """Another architecture, for the tokenizer of the tiny BERT."""
    sizes |= {"vocab_size": 400, "hidden_size": 32, "num_hidden_layers": 3}
    torch.manual_seed(0)
    model = hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **sizes)).eval()
    for weight in model.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


def test_a_pooler_whose_activation_lies_apart_equals_a_plain_pass(folder_of, plain_of, tmp_path):
    model = save_other(tmp_path, "albert", num_attention_heads=4, intermediate_size=64)
    extractor = Extractor(ModelSpec(str(tmp_path), tokenizer=folder_of("bert")), "cpu")
    (found,) = extract(extractor, TEXTS, Request("pooler", "cls", (None,), [Reading(0)]))
    expected = model(**plain_of("bert").encode(TEXTS[0])[0]).pooler_output
    assert difference(found.vectors[None], expected) < 1e-4


def test_a_model_whose_states_skip_the_embeddings_is_refused(folder_of, tmp_path):
    save_other(tmp_path, "mamba")
    with pytest.raises(UserError, match="numbered wrongly"):
        vector(tmp_path, tokenizer=folder_of("bert"))


def test_no_pretrained_weight_survives_in_an_untrained_model(bert):
    change_weights(bert, lambda name, each: torch.full_like(each, torch.nan))
    checkpoint = load(ModelSpec(str(bert), untrained_seed=1), CPU)
    weights = [*checkpoint.encoder.parameters(), *checkpoint.pooler.parameters()]
    assert all(each.isfinite().all() for each in weights)
    assert checkpoint.language_model is None


def test_an_untrained_model_depends_on_its_seed_alone(bert):
    state = torch.get_rng_state()
    first = vector(bert, untrained_seed=1)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(3)
    assert np.array_equal(vector(bert, untrained_seed=1), first)
    assert difference(vector(bert, untrained_seed=2), first) > 0.1


def test_a_half_precision_checkpoint_runs_in_float32(bert):
    change_weights(bert, lambda name, each: each.bfloat16())
    change_config(bert, dtype="bfloat16")
    (result,) = extract(Extractor(ModelSpec(str(bert)), "cpu"), TEXTS, MEAN)
    assert Plain(bert).largest_difference(TEXTS, MEAN, result) < 1e-4


def test_half_precision_is_refused_or_gives_float32_close_to_the_exact(bert, monkeypatch):
    monkeypatch.setattr(devices, "half_precisions", lambda device: ["bfloat16"])
    with pytest.raises(UserError, match="cannot compute in float16"):
        vector(bert, precision="float16")
    half = vector(bert, precision="bfloat16")
    assert half.dtype == np.float32
    assert 1e-4 < difference(half, vector(bert)) < 0.05


def test_an_untrained_model_in_half_precision_keeps_its_rotary_frequencies(folder_of):
    full, half = (
        load(ModelSpec(folder_of("llama"), untrained_seed=1, precision=precision), CPU).encoder
        for precision in ("float32", "bfloat16")
    )
    assert half.norm.weight.dtype == torch.bfloat16
    assert torch.equal(half.rotary_emb.inv_freq, full.rotary_emb.inv_freq)


@pytest.mark.parametrize("beside_its_base", [True, False])
def test_an_adapter_is_refused_by_name(bert, tmp_path, beside_its_base):
    folder = bert if beside_its_base else tmp_path
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(UserError, match=r"LoRA.*merge_and_unload"):
        vector(folder)


def test_a_model_that_accelerate_moves_about_gives_the_same(folder_of, plain_of):
    """Across GPUs it wraps the modules' `forward`, which scoring a form must put back."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    extractor = Extractor(ModelSpec(folder_of("llama")), "cpu")
    encoder = add_hook_to_module(extractor.general.encoder, AlignDevicesHook(CPU))
    wrapped = encoder.forward
    request = Request("logits", "before", (None,), [Reading(0, candidates=("is", "are"))])

    (result,) = extract(extractor, TARGETS, request)
    assert plain_of("llama").largest_difference(TARGETS, request, result) < 1e-4
    assert encoder.forward is wrapped


def test_running_out_of_memory_at_load_gives_advice(bert, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(hf.AutoModelForMaskedLM, "from_pretrained", full)
    with pytest.raises(UserError, match=r"does not fit.*--precision bfloat16"):
        vector(bert)


def test_values_that_are_not_finite_are_refused(bert):
    change_weights(bert, lambda name, each: each * torch.inf if "2.output" in name else each)
    with pytest.raises(UserError, match=r"NaN.*hidden, layer 3"):
        vector(bert)


def test_missing_encoder_weights_are_refused(bert):
    change_weights(bert, lambda name, each: None if "layer.1.output" in name else each)
    with pytest.raises(UserError, match=r"lacks 4 of the model's weights, such as .*layer\.1"):
        vector(bert)


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_truncated_file_is_refused(bert, file):
    (bert / file).write_bytes((bert / file).read_bytes()[:200])
    with pytest.raises(UserError, match="cannot be loaded"):
        vector(bert)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "t5", "llama", "modernbert"])
def test_a_folder_without_a_tokenizer_needs_one_named(folder_of, tmp_path, kind):
    folder = tmp_path / "bare"
    shutil.copytree(folder_of(kind), folder, ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UserError, match="--tokenizer"):
        vector(folder)
    assert np.array_equal(vector(folder, tokenizer=folder_of(kind)), vector(folder_of(kind)))


def test_a_tokenizer_larger_than_the_embeddings_is_refused(folder_of):
    with pytest.raises(UserError, match="has embeddings for only"):
        vector(folder_of("bert"), tokenizer=folder_of("gpt2"))


def test_an_added_token_without_an_embedding_is_refused_only_where_it_is_used(bert):
    expected, tokenizer = vector(bert), hf.AutoTokenizer.from_pretrained(bert)
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(bert)
    extractor = Extractor(ModelSpec(str(bert)), "cpu")

    assert np.array_equal(extract(extractor, TEXTS, MEAN)[0].vectors[3], expected)
    with pytest.raises(UserError, match="<new>, for which the model has no embedding"):
        extract(extractor, [marked("a <new> dog")], MEAN)


def test_a_quantisation_that_transformers_would_pass_over_is_refused(bert):
    change_config(bert, quantization_config={"quant_method": "exl3"})
    with pytest.raises(UserError, match="quantised with exl3"):
        vector(bert)


def test_a_model_of_images_is_refused(tmp_path):
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    hf.ViTModel(hf.ViTConfig(**sizes)).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"\(vit\) does not read text"):
        vector(tmp_path)


def test_a_models_own_code_runs_only_when_trusted(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    expected, witness = vector(bert), tmp_path / "ran"
    (bert / "own.py").write_text(
        f"import transformers\nopen({str(witness)!r}, 'w').close()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'own'\n"
        "class Model(transformers.BertModel):\n    config_class = Config\n"
    )
    change_config(
        bert, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    )
    with pytest.raises(UserError, match="--trust-remote-code"):
        vector(bert)
    assert not witness.exists()
    assert difference(vector(bert, trust_remote_code=True), expected) < 1e-4


def test_paths_that_are_no_models_are_refused(bert, tmp_path):
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        vector(tmp_path / "absent")
    with pytest.raises(UserError, match=r"has no config\.json"):
        vector(tmp_path)
    with pytest.raises(UserError, match="is a folder, so it has no revision"):
        vector(bert, revision="main")


def cache_as_lab_model(folder, tmp_path, *left_out):
    cached = tmp_path / "cache" / "models--lab--model"
    ignored = shutil.ignore_patterns(*left_out)
    shutil.copytree(folder, cached / "snapshots" / COMMIT, ignore=ignored)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(COMMIT)


@pytest.fixture
def hub_that_refuses(use_hub):
    """It answers with this error, except for the files that are in the cache."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = self.path.rpartition("/")[2]
            absent = (404, "EntryNotFound") if file == "adapter_config.json" else self.server.error
            status, code = (200, "") if file in self.server.offered else absent
            self.send_response(status)
            headers = {"X-Error-Code": code, "X-Repo-Commit": COMMIT, "ETag": file}
            for name, value in (headers | {"Content-Length": 0}).items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_HEAD

    def refuse(*error, offered=()):
        server.error, server.offered = error, offered

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        use_hub(server.server_port)
        yield refuse
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (404, "RepoNotFound", "Check the spelling"),
        (404, "RevisionNotFound", "has no revision v2"),
        (403, "GatedRepo", "Accept its licence"),
    ],
)
def test_what_the_hub_refuses_is_named(hub_that_refuses, status, code, message):
    hub_that_refuses(status, code)
    with pytest.raises(UserError, match=message):
        vector("lab/model", revision="v2")


@pytest.mark.parametrize("offered", [(), ("config.json",)])
def test_gated_weights_are_not_taken_for_a_bad_checkpoint(
    hub_that_refuses, bert, tmp_path, offered
):
    cache_as_lab_model(bert, tmp_path, "*.safetensors")
    hub_that_refuses(403, "GatedRepo", offered=offered)
    with pytest.raises(UserError, match=r"^The model lab/model is gated"):
        vector("lab/model", revision=COMMIT)


@pytest.mark.parametrize("lacking", ["*.safetensors", "tokenizer*"])
def test_a_cache_that_lacks_files_is_blamed_on_the_hub(closed_hub, bert, tmp_path, lacking):
    cache_as_lab_model(bert, tmp_path, lacking)
    with pytest.raises(UserError, match=r"^The hub cannot be reached"):
        vector("lab/model")


def test_without_the_hub_its_cache_is_used(closed_hub, bert, tmp_path):
    cache_as_lab_model(bert, tmp_path)
    assert Extractor(ModelSpec("lab/model"), "cpu").info.revision == COMMIT
    assert np.array_equal(vector("lab/model", revision=COMMIT), vector(bert))
