"""Find out what a model offers, by trying it: configurations do not say it in any one way."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from features.errors import UserError
from features.extraction.beginning import begin_token
from features.extraction.forward import MISFITS, Pass, agree
from features.extraction.general import GeneralPass
from features.extraction.head import NO_FINAL_NORM, Head
from features.extraction.loading import Checkpoint
from features.extraction.place_checks import has_side_path, with_places
from features.extraction.requests import ModelInfo
from features.extraction.tokenizing import Tokenizer

UNSTATED_WINDOW = 512


def describe(
    name: str, checkpoint: Checkpoint, general: GeneralPass, tokenizer: Tokenizer
) -> tuple[ModelInfo, Head | None]:
    """Also leaves `general` with only the shortcuts that give transformers' own states."""
    encoder, missing = checkpoint.encoder, {}
    hidden, attention = _try_out(name, general)
    _choose_shortcuts(name, general, hidden)
    depth = len(hidden) - 1

    if checkpoint.pooler is None:
        missing["pooler"] = "its checkpoint has no trained pooler"
    square = all(maps is not None and maps.shape[2:] == (3, 3) for maps in attention)
    if len(attention) != depth or not square:
        missing["attention"] = "it does not give a token-to-token map for each layer"
    head = None
    if checkpoint.language_model is None:
        missing["logits"] = "it has no trained output head on top of these layers"
    else:
        try:
            head = Head(checkpoint.language_model, general, depth)
        except MISFITS:
            missing["logits"] = "its output head cannot be run apart from its layers"
    if head and head.final_norm is None:
        missing["lens"] = NO_FINAL_NORM

    # The two inputs differ in their last token, which a causal model's first token cannot see.
    causal = torch.allclose(hidden[-1][0, 0], hidden[-1][1, 0], atol=1e-6)
    if "attention" not in missing:  # exact, whereas experts round differently from row to row
        causal = not any(maps.triu(1).any() for maps in attention)
    tables = [each.weight for each in encoder.modules() if isinstance(each, nn.Embedding)]
    named = getattr(encoder.config, "bos_token_id", None)
    begin = begin_token(checkpoint.tokenizer, named, checkpoint.sentence_pooling is not None)
    info = ModelInfo(
        revision=checkpoint.revision,
        tokenizer_revision=checkpoint.tokenizer_revision,
        architecture=encoder.config.model_type,
        depth=depth,
        heads=0 if "attention" in missing else attention[0].shape[1],
        dim=hidden[0].shape[-1],
        input_dim=encoder.get_input_embeddings().weight.shape[1],
        parameters=sum(map(torch.numel, encoder.parameters())) - sum(map(torch.numel, tables)),
        weights=sum(map(torch.numel, (checkpoint.language_model or encoder).parameters())),
        window=_window(encoder, checkpoint.tokenizer),
        causal=causal,
        has_cls=tokenizer.starts_with_cls and not causal,
        has_mask=checkpoint.tokenizer.mask_token_id is not None and not causal,
        missing_sites=missing,
        adds_bos=tokenizer.adds_bos,
        begin_token=begin if causal else None,
        bos_token=checkpoint.tokenizer.bos_token if causal else None,
        sentence_pooling=checkpoint.sentence_pooling,
        quantization=checkpoint.quantization,
        long_rope=general.long_rope_from < math.inf,
        side_path=has_side_path(general),
        warnings=checkpoint.warnings,
        head_dim=_head_dim(encoder.config, hidden[0].shape[-1]),
    )
    return with_places(general, info), head


def ignores_padding(general: GeneralPass, info: ModelInfo) -> bool:
    """Convolutions and Fourier transforms mix padding into the words, whatever the mask says."""
    if info.causal:  # padding comes after the words
        return True
    short, tap = general.trial(0, 1, 2), ("hidden", info.depth)
    padded = general(Pass([short, general.trial(*range(6))], [tap], torch.arange(len(short))))
    return agree(padded.vectors[tap], general(Pass([short], [tap])).vectors[tap])


def _try_out(name: str, general: GeneralPass) -> tuple[list[Tensor], list[Any]]:
    """Hidden states (2, 3, dim) and attention maps (2, heads, 3, 3), by layer."""
    inputs = general.inputs([general.trial(0, 1, last) for last in (2, 3)])
    try:
        output = general.encoder(**inputs, output_hidden_states=True, output_attentions=True)
        hidden = list(output.hidden_states)
    except Exception as error:
        raise UserError(
            f"The model {name} cannot be run on text alone ({error}). Choose a text model."
        ) from error
    if any(state.shape != (2, 3, hidden[0].shape[-1]) for state in hidden):
        raise UserError(
            f"The model {name} does not give each token a vector of the same size in every layer. "
            "Choose another model."
        )
    return hidden, list(getattr(output, "attentions", None) or ())


def _choose_shortcuts(name: str, general: GeneralPass, hidden: list[Tensor]) -> None:
    """Fused attention, and reading between the blocks, where they give the trial's states."""
    batch = [general.trial(0, 1, last) for last in (2, 3)]

    def reads(expected: dict[int, Tensor]) -> bool:
        try:
            found = general(Pass(batch, [("hidden", layer) for layer in expected])).vectors
            return all(agree(found["hidden", at], s.flatten(0, 1)) for at, s in expected.items())
        except MISFITS:
            return False

    if not reads(dict(enumerate(hidden))):
        if reads({1: hidden[0]}):
            raise UserError(
                f"The hidden states of the model {name} do not begin with its embeddings, so its "
                "layers would be numbered wrongly. Choose another model."
            )
        general.forget_blocks()
    # Fused attention cannot cap its scores, as Gemma 2 does. It is tried on one layer, since in
    # half precision rounding adds up over more.
    general.attention = "sdpa"
    capped = getattr(general.encoder.config, "attn_logit_softcapping", None)
    if capped or not reads({1: hidden[1]}):
        general.attention = "eager"


def _stated(config: Any, *names: str) -> int:
    """The first of these settings that is there, or else 0."""
    return next(filter(None, (getattr(config, name, None) for name in names)), 0)


def _head_dim(config: Any, dim: int) -> int:
    """Of a head's values, which in DeepSeek are not as wide as its keys."""
    config = config.per_layer_config[0] if config.is_heterogeneous else config
    heads = _stated(config, "num_attention_heads") or 1
    return _stated(config, "v_head_dim", "head_dim") or dim // heads


def _window(encoder: Any, tokenizer: Any) -> int:
    positions = _stated(encoder.config, "max_position_embeddings", "max_seq_len")
    if positions > 0:
        # RoBERTa counts positions from after its padding index.
        table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        unused: int | None = getattr(table, "padding_idx", None)
        return positions if unused is None else positions - unused - 1
    stated: int = tokenizer.model_max_length  # astronomical when it is not known
    return stated if stated < 10**9 else UNSTATED_WINDOW
