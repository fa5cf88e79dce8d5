"""Find out what a model offers, by trying it: configurations do not say it in any one way."""

from typing import Any

import torch
from torch import Tensor, nn

from features.errors import UserError
from features.extraction.alignment import Aligner, Tokens
from features.extraction.general import GeneralPass, head_scores
from features.extraction.loading import Checkpoint
from features.extraction.requests import ModelInfo

UNSTATED_WINDOW = 512


def describe(
    name: str, checkpoint: Checkpoint, general: GeneralPass, aligner: Aligner
) -> ModelInfo:
    encoder = checkpoint.encoder
    hidden, attention = _try_out(name, general)
    # The two inputs differ in their last token, which a causal model's first token cannot see.
    causal = torch.allclose(hidden[-1][0, 0], hidden[-1][1, 0], atol=1e-6)

    missing = {}
    if checkpoint.pooler is None:
        missing["pooler"] = "its checkpoint has no trained pooler"
    if not general.projections:
        missing["ff"] = "the feed-forward projection of its architecture is not known"
    square = all(maps is not None and maps.shape[2:] == (3, 3) for maps in attention)
    if len(attention) != len(hidden) - 1 or not square:
        missing["attention"] = "it does not give a token-to-token map for each layer"
    if checkpoint.language_model is None:
        missing["logits"] = "it has no trained output head on top of these layers"
    elif not _head_stands_alone(checkpoint.language_model, hidden[-1][:, 0]):
        missing["logits"] = "its output head cannot be run apart from its layers"

    tables = [each.weight for each in encoder.modules() if isinstance(each, nn.Embedding)]
    return ModelInfo(
        revision=checkpoint.revision,
        tokenizer_revision=checkpoint.tokenizer_revision,
        architecture=encoder.config.model_type,
        depth=len(hidden) - 1,
        heads=0 if "attention" in missing else attention[0].shape[1],
        dim=hidden[0].shape[-1],
        input_dim=encoder.get_input_embeddings().weight.shape[1],
        parameters=sum(map(torch.numel, encoder.parameters())) - sum(map(torch.numel, tables)),
        window=_window(encoder, checkpoint.tokenizer),
        causal=causal,
        has_cls=aligner.starts_with_cls and not causal,
        has_mask=aligner.mask is not None and not causal,
        missing_sites=missing,
    )


def ignores_padding(general: GeneralPass, depth: int) -> bool:
    """Convolutions and Fourier transforms mix padding into the words, whatever the mask says."""
    short, tap = _trial_input(general, 0, 1, 2), ("hidden", depth)
    kept = torch.arange(len(short), device=general.encoder.device)
    padded = general([short, _trial_input(general, *range(6))], [tap], kept)
    return agree(padded.vectors[tap], general([short], [tap], kept).vectors[tap])


def agree(ours: Tensor, reference: Tensor) -> bool:
    """Whether each vector differs from its reference by no more than rounding explains."""
    tolerance = max(1e-4, 32 * torch.finfo(reference.dtype).eps)
    error = (ours.float() - reference.float()).norm(dim=-1)
    return bool((error <= tolerance * reference.float().norm(dim=-1)).all())


def _trial_input(general: GeneralPass, *steps: int) -> Tokens:
    middle = general.encoder.config.vocab_size // 2  # far from the special tokens
    return Tokens(tuple(middle + step for step in steps), (0,) * len(steps))


def _try_out(name: str, general: GeneralPass) -> tuple[list[Tensor], list[Any]]:
    """Hidden states (2, 3, dim) and attention maps (2, heads, 3, 3), by layer."""
    batch = [_trial_input(general, 0, 1, last) for last in (2, 3)]
    try:
        output, _ = general.run(batch, attention=True)
        hidden = list(output.hidden_states)
    except Exception as error:
        raise UserError(
            f"The model {name} cannot be run on text alone ({error}). Choose a text model."
        ) from error
    if any(state.shape != (2, 3, hidden[0].shape[-1]) for state in hidden):
        raise UserError(
            f"The model {name} does not give one vector of one width for each token in each "
            "layer. Choose another model."
        )
    first = general(batch, [("hidden", 1)], torch.arange(6, device=general.encoder.device))
    if not agree(first.vectors["hidden", 1], hidden[1].flatten(0, 1)):
        raise UserError(
            f"The hidden states of the model {name} do not begin with its embeddings, so its "
            "layers would be numbered wrongly. Choose another model."
        )
    return hidden, list(getattr(output, "attentions", None) or ())


def _head_stands_alone(language_model: Any, hidden: Tensor) -> bool:
    """A model that goes round its encoder's `forward` ignores the state that it is given."""
    try:
        given, zero = (head_scores(language_model, state) for state in (hidden, 0 * hidden))
    except (AttributeError, TypeError, RuntimeError, IndexError):
        return False
    return not torch.equal(given, zero)


def _window(encoder: Any, tokenizer: Any) -> int:
    positions: int = getattr(encoder.config, "max_position_embeddings", None) or 0
    if positions > 0:
        # RoBERTa counts positions from after its padding index.
        table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        unused: int | None = getattr(table, "padding_idx", None)
        return positions if unused is None else positions - unused - 1
    stated: int = tokenizer.model_max_length  # astronomical when it is not known
    return stated if stated < 10**9 else UNSTATED_WINDOW
