"""The forward pass of any architecture: transformers' own, on a padded batch."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from features.extraction.alignment import Tokens

Tap = tuple[str, int]  # hidden, ff or attention, and a layer

# The feed-forward output projection, by its name inside a block.
FF_PROJECTIONS = (
    "output.dense",  # BERT, RoBERTa, ELECTRA, DeBERTa
    "ffn.lin2",  # DistilBERT
    "mlp.c_proj",  # GPT-2
    "layer.1.DenseReluDense.wo",  # T5
    "mlp.down_proj",  # Llama
    "mlp.Wo",  # ModernBERT
    "mlp.dense_4h_to_h",  # GPT-NeoX
)


@dataclass
class States:
    """What a forward pass gives."""

    vectors: dict[Tap, Tensor] = field(default_factory=dict)  # (kept tokens, dim)
    # By layer, then sequence: (heads, length, length).
    attention: dict[int, list[Tensor]] = field(default_factory=dict)


# From sequences, the taps wanted, and the positions to keep in the sequences laid end to end.
ForwardPass = Callable[[Sequence[Tokens], Collection[Tap], Tensor], States]


class GeneralPass:
    def __init__(self, encoder: Any, tokenizer: Any) -> None:
        self.encoder = encoder
        # DistilBERT, for one, has no token types and may come with a tokenizer that gives them.
        self.typed = (
            "token_type_ids" in tokenizer.model_input_names
            and "token_type_ids" in inspect.signature(encoder.forward).parameters
            and getattr(encoder.config, "type_vocab_size", None) != 1
        )
        self.blocks = _blocks(encoder)
        self.projections = _projections(self.blocks)

    def __call__(self, batch: Sequence[Tokens], taps: Collection[Tap], kept: Tensor) -> States:
        layers = {site: [at for name, at in taps if name == site] for site in ("ff", "attention")}
        with ExitStack() as stack:
            stack.enter_context(self._stopping_after(max(layer for _, layer in taps)))
            ff = {
                at: stack.enter_context(_outputs(self.projections[at - 1])) for at in layers["ff"]
            }
            output, real = self.run(batch, attention=bool(layers["attention"]))

        states = States()
        sequence, position = real.nonzero()[kept].T
        for site, layer in taps:
            if site == "attention":
                maps = zip(output.attentions[layer - 1], map(len, batch), strict=True)
                states.attention[layer] = [each[:, :length, :length] for each, length in maps]
            else:
                padded = ff[layer][0] if site == "ff" else output.hidden_states[layer]
                states.vectors[site, layer] = padded[sequence, position]
        return states

    def run(self, batch: Sequence[Tokens], attention: bool) -> tuple[Any, Tensor]:
        """The model's output, and which of its (sequences, positions) are not padding."""
        longest = max(map(len, batch))
        pad = getattr(self.encoder.config, "pad_token_id", None)
        pad = pad if isinstance(pad, int) and 0 <= pad < self.encoder.config.vocab_size else 0

        def padded(rows: list[tuple[int, ...]], filler: int) -> Tensor:
            filled = [row + (filler,) * (longest - len(row)) for row in rows]
            return torch.tensor(filled, device=self.encoder.device)

        real = padded([(1,) * len(tokens) for tokens in batch], 0)
        extras: dict[str, Any] = {}
        if self.typed:
            extras["token_type_ids"] = padded([tokens.types for tokens in batch], 0)
        output = self.encoder(
            input_ids=padded([tokens.ids for tokens in batch], pad),
            attention_mask=real,
            output_hidden_states=True,
            output_attentions=attention,
            **extras,
        )
        return output, real

    @contextmanager
    def _stopping_after(self, layer: int) -> Iterator[None]:
        """Later blocks only repeat the last output. transformers still numbers the states."""
        running = max(layer, 1)
        with ExitStack() as stack:
            if running < len(self.blocks):
                last = stack.enter_context(_outputs(self.blocks[running - 1]))
                for block in self.blocks[running:]:
                    stack.enter_context(_answering(block, lambda: last[-1]))
            yield


def head_scores(language_model: Any, hidden: Tensor) -> Tensor:
    """From (rows, dim) in the last layer to (rows, vocabulary).

    Every architecture builds its head differently, so the whole model is called, with the
    encoder's answer given.
    """
    state: Any = hidden[:, None]
    answer = BaseModelOutputWithPoolingAndCrossAttentions(last_hidden_state=state)
    ids = torch.zeros(len(hidden), 1, dtype=torch.long, device=hidden.device)
    with _answering(language_model.base_model, lambda: answer):
        scores: Tensor = language_model(input_ids=ids).logits[:, 0]
    return scores


@contextmanager
def _outputs(module: nn.Module) -> Iterator[list[Any]]:
    seen: list[Any] = []

    def record(_module: nn.Module, _inputs: Any, output: Any) -> None:
        # Some blocks go on to add the residual in place.
        seen.append(output.clone() if isinstance(output, Tensor) else output)

    with module.register_forward_hook(record):
        yield seen


@contextmanager
def _answering(module: Any, answer: Callable[[], Any]) -> Iterator[None]:
    module.forward = lambda *_args, **_kwargs: answer()
    try:
        yield
    finally:
        del module.forward


def _blocks(encoder: Any) -> list[nn.Module]:
    """The layers, in order. Empty where they are not one list, as when they share weights."""
    depth = getattr(encoder.config, "num_hidden_layers", None)
    lists = [each for each in encoder.modules() if isinstance(each, nn.ModuleList)]
    candidates = [each for each in lists if len(each) == depth]
    holds_all = candidates and all(
        each is candidates[0] or each in set(candidates[0].modules()) for each in candidates
    )
    return list(candidates[0]) if holds_all else []


def _projections(blocks: list[nn.Module]) -> list[nn.Module]:
    parts = [dict(block.named_modules()) for block in blocks]
    for name in FF_PROJECTIONS:
        if all(name in part for part in parts):
            return [part[name] for part in parts]
    return []
