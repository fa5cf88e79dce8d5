"""Load a model and its tokenizer, and refuse what would give wrong vectors."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers as hf

from features.errors import UserError
from features.extraction.requests import ModelSpec
from features.extraction.sources import Source, locate


@dataclass(frozen=True)
class Checkpoint:
    """Only the parts whose weights can be trusted are present."""

    encoder: Any  # token ids in, hidden states out
    language_model: Any | None  # the encoder with its output head
    pooler: torch.nn.Module | None  # from (rows, 1, dim) to (rows, dim)
    tokenizer: Any
    revision: str | None
    tokenizer_revision: str | None


def load(spec: ModelSpec, device: torch.device) -> Checkpoint:
    source = locate(spec.name, spec.revision, "config.json")
    words = source
    if spec.tokenizer is not None:
        words = locate(spec.tokenizer, spec.tokenizer_revision, "tokenizer_config.json")
    elif spec.tokenizer_revision not in (None, source.commit):
        words = locate(spec.name, spec.tokenizer_revision, "config.json")

    with _explained(f"The model {spec.name}", "Give a text model saved with save_pretrained."):
        config = hf.AutoConfig.from_pretrained(source.name, **_options(spec, source))
        kind = _model_class(config)
        model, missing = _weights(kind, config, spec, source)
        encoder = _encoder(model, missing, spec.name)
        pooler = _pooler(encoder, missing, spec, source)
    tokenizer = _tokenizer(spec, words, encoder)

    has_head = kind in (hf.AutoModelForMaskedLM, hf.AutoModelForCausalLM)
    has_head = has_head and spec.untrained_seed is None and _head_is_trained(model, missing)
    (model if has_head else encoder).to(device).eval().requires_grad_(False)
    if pooler is not None:
        pooler.to(device).eval().requires_grad_(False)
    language_model = model if has_head else None
    return Checkpoint(encoder, language_model, pooler, tokenizer, source.commit, words.commit)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' warnings and loading bars. The hub's download bars stay."""
    verbosity = hf.logging.get_verbosity()
    hf.logging.set_verbosity(logging.CRITICAL)
    hook = hf.logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
    try:
        yield
    finally:
        hf.logging.set_tqdm_hook(hook)
        hf.logging.set_verbosity(verbosity)


@contextmanager
def _explained(subject: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{subject} comes with code of its own. Read it, and allow it to run with "
                "--trust-remote-code."
            ) from error
        cause = str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
        raise UserError(f"{subject} cannot be loaded: {cause}. {way_out}") from error


def _options(spec: ModelSpec, source: Source) -> dict[str, Any]:
    return source.arguments | {"trust_remote_code": spec.trust_remote_code}


def _model_class(config: Any) -> Any:
    """The class that holds the encoder and, where the architecture has one, its output head."""
    remote = getattr(config, "auto_map", None) or {}
    if type(config).__module__.startswith("transformers_modules"):
        names = ("AutoModelForMaskedLM", "AutoModelForCausalLM")
        return getattr(hf, next((name for name in names if name in remote), "AutoModel"))
    if type(config) in hf.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        alone = type(config) in hf.MODEL_FOR_TEXT_ENCODING_MAPPING
        return hf.AutoModelForTextEncoding if alone else hf.AutoModel
    if type(config) in hf.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        return hf.AutoModelForMaskedLM
    if type(config) in hf.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder:
        return hf.AutoModelForCausalLM
    return hf.AutoModel


def _weights(kind: Any, config: Any, spec: ModelSpec, source: Source) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that the checkpoint lacks."""
    dtype = getattr(torch, spec.precision)
    # Only eager attention gives its maps.
    options: dict[str, Any] = {"attn_implementation": "eager", "dtype": dtype}
    with torch.random.fork_rng(devices=[]):
        if spec.untrained_seed is not None:
            torch.default_generator.manual_seed(spec.untrained_seed)
            options |= {"dtype": torch.float32, "trust_remote_code": spec.trust_remote_code}
            return kind.from_config(config, **options).to(dtype), set()
        model, report = kind.from_pretrained(
            source.name,
            config=config,
            output_loading_info=True,
            **options,
            **_options(spec, source),
        )
    return model, set(report["missing_keys"])


def _encoder(model: Any, missing: set[str], name: str) -> Any:
    two_stacks = type(model.config) in hf.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    encoder = model.get_encoder() if two_stacks else model.base_model
    if model.main_input_name != "input_ids" or not hasattr(model.config, "vocab_size"):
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
    # A head tied to the embeddings is never missing, even after tuning for another task.
    tasks = ("Classification", "QuestionAnswering", "MultipleChoice")
    saved_as = model.config.architectures or []
    return not missing and not any(name.endswith(tasks) for name in saved_as)


def _pooler(
    encoder: Any, missing: set[str], spec: ModelSpec, source: Source
) -> torch.nn.Module | None:
    if not hasattr(encoder, "pooler"):
        return None
    if encoder.pooler is None:  # the classes with an output head leave it out
        encoder, missing = _weights(hf.AutoModel, encoder.config, spec, source)
    pooler: torch.nn.Module | None = encoder.pooler
    if pooler is None or any("pooler" in key for key in missing):
        return None
    # Some checkpoints hold a pooler that no loss ever reached: its bias is still all zero.
    biases = [weight for name, weight in pooler.named_parameters() if name.endswith("bias")]
    if spec.untrained_seed is None and not any(bias.any() for bias in biases):
        return None
    if isinstance(pooler, torch.nn.Linear):  # ALBERT and BigBird keep the activation apart
        return torch.nn.Sequential(torch.nn.Flatten(), pooler, torch.nn.Tanh())
    return pooler


def _tokenizer(spec: ModelSpec, source: Source, encoder: Any) -> Any:
    way_out = "Name the tokenizer that the model was trained with: --tokenizer NAME_OR_FOLDER."
    with _explained(f"The tokenizer of {source.name}", way_out):
        tokenizer = hf.AutoTokenizer.from_pretrained(source.name, **_options(spec, source))
    # Without its files, transformers makes up a tokenizer of little more than special tokens.
    vocabulary = tokenizer.get_vocab()
    if len(vocabulary.keys() - tokenizer.get_added_vocab().keys()) < 2:
        raise UserError(f"{source.name} has no tokenizer. {way_out}")
    size, rows = max(vocabulary.values()) + 1, len(encoder.get_input_embeddings().weight)
    if size > rows:
        raise UserError(
            f"The tokenizer of {source.name} has {size:,} tokens, but the model {spec.name} has "
            f"embeddings for only {rows:,}. {way_out}"
        )
    return tokenizer
