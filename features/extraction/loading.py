"""Load a model and its tokenizer, and refuse what would give wrong vectors."""

import json
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
import transformers as hf
from transformers.activations import NewGELUActivation
from transformers.quantizers.auto import AutoHfQuantizer

from features.errors import UserError
from features.extraction.devices import placed, placement
from features.extraction.diagnostics import explained, quietly
from features.extraction.memory import check_can_draw, check_fits
from features.extraction.requests import SENTENCE_POOLING, ModelSpec
from features.extraction.sources import Source, locate, refuse_adapter

_NAME_THE_TOKENIZER = (
    "Name the tokenizer that the model was trained with: --tokenizer NAME_OR_FOLDER."
)
# Quantisations that are undone, or the vectors would depend on which kernels a GPU has.
_UNPACKED = ("fp8", "mxfp4")


@dataclass(frozen=True)
class Checkpoint:
    """Only the parts whose weights can be trusted are present."""

    encoder: Any  # token ids in, hidden states out
    language_model: Any | None  # the encoder with its output head
    pooler: torch.nn.Module | None  # from (rows, 1, dim) to (rows, dim)
    tokenizer: Any
    unembedded: set[int]  # its added tokens that the model lacks, as for padding or images
    revision: str | None
    tokenizer_revision: str | None
    sentence_pooling: str | None
    quantization: str | None
    warnings: list[str]  # transformers', that results may be wrong


def load(spec: ModelSpec, device: torch.device) -> Checkpoint:
    source, words = _sources(spec)
    way_out = "Give a text model saved with save_pretrained."
    with quietly() as warnings, explained(f"The model {spec.name}", source, way_out):
        config = hf.AutoConfig.from_pretrained(source.name, **_options(spec, source))
        kind, quantization = _model_class(config), _quantization(config, spec)
        if quantization in (None, *_UNPACKED):
            _check_size(kind, config, spec, device)
        model, missing = _weights(kind, config, spec, source, device)
        encoder = _encoder(model, missing, spec.name)
        pooler = _pooler(encoder, missing, spec, source, device)
        pooling = _sentence_pooling(source)
        tokenizer = _tokenizer(spec, words)
    model.config.use_cache = encoder.config.use_cache = False  # but for `generate`, which asks
    _fuse_activations(encoder)

    has_head = kind not in (hf.AutoModel, hf.AutoModelForTextEncoding)
    is_language_model = has_head and spec.untrained_seed is None and pooling is None
    return Checkpoint(
        encoder=encoder,
        language_model=model if is_language_model and _head_is_trained(model, missing) else None,
        pooler=pooler,
        tokenizer=tokenizer,
        unembedded=_unembedded(tokenizer, encoder, spec, words),
        revision=source.commit,
        tokenizer_revision=words.commit,
        sentence_pooling=pooling,
        quantization=quantization,
        warnings=warnings,
    )


def load_tokenizer(spec: ModelSpec) -> Any:
    with quietly():
        return _tokenizer(spec, _sources(spec)[1])


def _sources(spec: ModelSpec) -> tuple[Source, Source]:
    """Of the weights, and of the tokenizer."""
    source = words = locate(spec.name, spec.revision, "config.json")
    refuse_adapter(source)
    if spec.tokenizer is not None:
        words = locate(spec.tokenizer, spec.tokenizer_revision, "tokenizer_config.json")
    elif spec.tokenizer_revision not in (None, source.commit):
        words = locate(spec.name, spec.tokenizer_revision, "config.json")
    return source, words


def _options(spec: ModelSpec, source: Source) -> dict[str, Any]:
    return source.arguments | {"trust_remote_code": spec.trust_remote_code}


def _model_class(config: Any) -> Any:
    """The class that holds the encoder and, where the architecture has one, its output head."""
    remote = getattr(config, "auto_map", None) or {}
    if type(config).__module__.startswith("transformers_modules"):
        names = ("AutoModelForMaskedLM", "AutoModelForCausalLM")
        return getattr(hf, next((name for name in names if name in remote), "AutoModel"))
    if _has_two_stacks(config):
        alone = type(config) in hf.MODEL_FOR_TEXT_ENCODING_MAPPING
        return hf.AutoModelForTextEncoding if alone else hf.AutoModel
    if type(config) in hf.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        return hf.AutoModelForMaskedLM
    if type(config) in hf.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder:
        return hf.AutoModelForCausalLM
    if type(config) in hf.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return hf.AutoModelForImageTextToText
    return hf.AutoModel


def _has_two_stacks(config: Any) -> bool:
    return type(config) in hf.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING


def _quantization(config: Any, spec: ModelSpec) -> str | None:
    """The method of a quantised checkpoint."""
    holders = config, config.get_text_config()
    settings = next(filter(None, (getattr(c, "quantization_config", None) for c in holders)), None)
    if settings is None or spec.untrained_seed is not None:
        return None
    is_known = AutoHfQuantizer.supports_quant_method(settings)
    method: str = settings.get("quant_method", "bitsandbytes")
    if not is_known:  # transformers would take the packed numbers for the weights
        raise UserError(
            f"The model {spec.name} is quantised with {method}, which transformers does not know. "
            "Give the original model."
        )
    if method in _UNPACKED:
        settings["dequantize"] = True
    return method


def _check_size(kind: Any, config: Any, spec: ModelSpec, device: torch.device) -> None:
    options = {"attn_implementation": "eager", "trust_remote_code": spec.trust_remote_code}
    with torch.device("meta"), torch.random.fork_rng(devices=[]):  # shapes without numbers
        weights = kind.from_config(deepcopy(config), **options).num_parameters()
    check_fits(spec.name, weights, spec.precision, device)
    if spec.untrained_seed is not None:
        check_can_draw(spec.name, weights)


def _weights(
    kind: Any, config: Any, spec: ModelSpec, source: Source, device: torch.device
) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that the checkpoint lacks."""
    # Every architecture has eager attention; the forward pass switches where it can.
    options = {"attn_implementation": "eager", "trust_remote_code": spec.trust_remote_code}
    dtype = getattr(torch, spec.precision)
    with torch.random.fork_rng(devices=[]):
        if spec.untrained_seed is not None:
            torch.default_generator.manual_seed(spec.untrained_seed)
            model = _rounded(kind.from_config(config, dtype=torch.float32, **options), dtype)
            return placed(model, device).eval().requires_grad_(False), set()
        model, report = kind.from_pretrained(
            source.name,
            config=config,
            dtype=dtype,
            output_loading_info=True,
            **options,
            **source.arguments,
            **placement(device),
        )
    if "disk" in getattr(model, "hf_device_map", {}).values():
        raise MemoryError
    return model.eval().requires_grad_(False), set(report["missing_keys"])


def _rounded(model: Any, dtype: torch.dtype) -> Any:
    """Only what a checkpoint would hold: `model.to(dtype)` also rounds the rotary frequencies."""
    for weight in model.state_dict(keep_vars=True).values():
        if weight.is_floating_point():
            weight.data = weight.data.to(dtype)
    return model


def _fuse_activations(encoder: Any) -> None:
    """GPT-2 spells its GELU out in eight operations, which take a seventh of its layers' time."""
    for name, module in list(encoder.named_modules()):
        if type(module) is NewGELUActivation:
            encoder.set_submodule(name, torch.nn.GELU("tanh"))


def _text_layers(model: Any) -> Any:
    if _has_two_stacks(model.config):
        return model.get_encoder()
    # The text tower of a multimodal model. OPT's head, too, calls its decoder directly.
    tower = model.get_decoder()
    if not isinstance(tower, hf.PreTrainedModel) or tower is model:
        tower = model.base_model
    # Llama 4 calls itself, head and all, its base model.
    return getattr(tower, "model", tower) if hasattr(tower, "lm_head") else tower


def _encoder(model: Any, missing: set[str], name: str) -> Any:
    encoder = _text_layers(model)
    if model.main_input_name != "input_ids" or not hasattr(encoder.config, "vocab_size"):
        raise UserError(
            f"The model {name} ({model.config.model_type}) does not read text alone. "
            "Choose a text model."
        )
    prefix = next(path for path, module in model.named_modules() if module is encoder)
    inside = f"{prefix}." if prefix else ""
    lacking = sorted(key for key in missing if key.startswith(inside) and "pooler" not in key)
    if lacking:
        raise UserError(
            f"The checkpoint {name} lacks {len(lacking)} of the model's weights, such as "
            f"{lacking[0]}, which would be random. Check that its config belongs to its weights."
        )
    return encoder


def _head_is_trained(model: Any, missing: set[str]) -> bool:
    """A head tied to the embeddings is never missing, so what it was saved as must tell."""
    saved_as = model.config.architectures or []
    tasks = ("Classification", "QuestionAnswering", "MultipleChoice")
    if missing or any(name.endswith(tasks) for name in saved_as):
        return False
    bodies = (part for part in model.children() if type(part).__name__ in saved_as)
    return all(set(body.parameters()) != set(model.parameters()) for body in bodies)


def _pooler(
    encoder: Any, missing: set[str], spec: ModelSpec, source: Source, device: torch.device
) -> torch.nn.Module | None:
    if not hasattr(encoder, "pooler"):
        return None
    if encoder.pooler is None:  # the classes with an output head leave it out
        encoder, missing = _weights(hf.AutoModel, encoder.config, spec, source, torch.device("cpu"))
    pooler: torch.nn.Module | None = encoder.pooler
    if pooler is None or any("pooler" in key for key in missing):
        return None
    # Some checkpoints hold a pooler that no loss ever reached: its bias is still all zero.
    biases = [weight for name, weight in pooler.named_parameters() if name.endswith("bias")]
    if spec.untrained_seed is None and not any(bias.any() for bias in biases):
        return None
    pooler.to(device)
    if isinstance(pooler, torch.nn.Linear):  # ALBERT and BigBird keep the activation apart
        return torch.nn.Sequential(torch.nn.Flatten(), pooler, torch.nn.Tanh())
    return pooler


def _sentence_pooling(source: Source) -> str | None:
    """How a sentence-transformers model makes its sentence vector, in the words of its files."""
    if not (path := source.file(SENTENCE_POOLING)):
        return None
    settings = json.loads(path.read_bytes())
    switched = (name for name, on in settings.items() if on is True and "pooling_mode_" in name)
    mode = settings.get("pooling_mode") or next(switched, "")
    return str(mode).removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")


def _tokenizer(spec: ModelSpec, source: Source) -> Any:
    with explained(f"The tokenizer of {source.name}", source, _NAME_THE_TOKENIZER):
        tokenizer = hf.AutoTokenizer.from_pretrained(source.name, **_options(spec, source))
        # Without its files, transformers makes up a tokenizer of little more than special tokens.
        if len(_ordinary_ids(tokenizer)) < 2:
            raise FileNotFoundError("its files are missing")
    return tokenizer


def _ordinary_ids(tokenizer: Any) -> set[int]:
    return set(tokenizer.get_vocab().values()) - set(tokenizer.get_added_vocab().values())


def _unembedded(tokenizer: Any, encoder: Any, spec: ModelSpec, source: Source) -> set[int]:
    """Only added tokens may be. With ordinary ones, it is another model's tokenizer."""
    size, rows = max(_ordinary_ids(tokenizer)) + 1, len(encoder.get_input_embeddings().weight)
    if size > rows:
        raise UserError(
            f"The tokenizer of {source.name} has {size:,} tokens, but the model {spec.name} has "
            f"embeddings for only {rows:,}. {_NAME_THE_TOKENIZER}"
        )
    return {index for index in tokenizer.get_added_vocab().values() if index >= rows}
