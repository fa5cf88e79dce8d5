"""The forward pass of the BERT family, on tokens laid end to end without padding."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from features.extraction.alignment import Tokens
from features.extraction.describing import agree
from features.extraction.general import GeneralPass, States, Tap
from features.extraction.products import quickest_linear
from features.messages import notice

# A block's query, key, value, attention output, its norm, up, down, and the last norm.
_BERT = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm"),
    *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_PARTS = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "camembert": _BERT,
    "distilbert": _DISTILBERT,
}


class _Block:
    def __init__(self, block: Any, names: Sequence[str]) -> None:
        *qkv, out, self.middle_norm, up, down, self.last_norm = map(block.get_submodule, names)
        weight, bias = torch.cat([p.weight for p in qkv]), torch.cat([p.bias for p in qkv])
        self.qkv = quickest_linear(weight, bias, False)
        self.out = quickest_linear(out.weight, out.bias, False)
        self.up = quickest_linear(up.weight, up.bias, True)
        self.down = quickest_linear(down.weight, down.bias, False)


class FastPass:
    def __init__(self, general: GeneralPass) -> None:
        encoder = general.encoder
        names = _PARTS[encoder.config.model_type]
        self._blocks = [_Block(block, names) for block in general.blocks]
        self._embeddings = encoder.embeddings
        self._typed = general.typed
        self._heads = encoder.config.num_attention_heads

    def __call__(self, batch: Sequence[Tokens], taps: Collection[Tap], kept: Tensor) -> States:
        groups = [list(group) for _, group in groupby(batch, key=len)]
        shapes = [(len(group), len(group[0])) for group in groups]
        hidden = torch.cat([self._embed(group, kept.device) for group in groups])  # (tokens, dim)
        states = States()
        if ("hidden", 0) in taps:
            states.vectors["hidden", 0] = hidden[kept]

        deepest = max(layer for _, layer in taps)
        rows: Tensor | slice = kept
        for layer, block in enumerate(self._blocks[:deepest], 1):
            maps = states.attention.setdefault(layer, []) if ("attention", layer) in taps else None
            context = self._attend(block.qkv(hidden), shapes, maps)
            if layer == deepest:  # from here on, no token looks at another
                if not len(kept):
                    break
                hidden, context, rows = hidden[kept], context[kept], slice(None)
            hidden = block.middle_norm(block.out(context).add_(hidden))
            ff = block.down(block.up(hidden))
            hidden = block.last_norm(hidden.add_(ff))
            for site, vectors in (("ff", ff), ("hidden", hidden)):
                if (site, layer) in taps:
                    states.vectors[site, layer] = vectors[rows]
        return states

    def _embed(self, group: list[Tokens], device: torch.device) -> Tensor:
        inputs = {"input_ids": torch.tensor([tokens.ids for tokens in group], device=device)}
        if self._typed:
            inputs["token_type_ids"] = torch.tensor([each.types for each in group], device=device)
        embedded: Tensor = self._embeddings(**inputs)
        return embedded.flatten(0, 1)

    def _attend(
        self, qkv: Tensor, shapes: list[tuple[int, int]], maps: list[Tensor] | None
    ) -> Tensor:
        """From (tokens, 3 dim) to (tokens, dim). Sequences of one length need no mask."""
        contexts = []
        groups = qkv.split([count * length for count, length in shapes])
        for group, (count, length) in zip(groups, shapes, strict=True):
            query, key, value = group.view(count, length, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            if maps is None:
                context = functional.scaled_dot_product_attention(query, key, value)
            else:
                weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1)
                maps.extend(weights)
                context = weights @ value
            contexts.append(context.transpose(1, 2).reshape(count * length, -1))
        return torch.cat(contexts)


def take_over(general: GeneralPass, examples: Sequence[Tokens]) -> FastPass | None:
    """The fast pass, if it suits the model and equals the general pass on the examples.

    The general pass then loses its blocks, so that the weights are held once.
    """
    config = general.encoder.config
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    usual = activation == "gelu" and not getattr(config, "is_decoder", False)
    native = type(general.encoder).__module__.startswith("transformers.")
    if config.model_type not in _PARTS or not (usual and native and general.blocks):
        return None
    fast = FastPass(general)
    if not _equal(fast, general, examples):
        notice("The fast forward pass differs from transformers' on this model, so it is not used.")
        return None
    for block in general.blocks:
        for name, _ in list(block.named_children()):
            delattr(block, name)
    return fast


def _equal(fast: FastPass, general: GeneralPass, examples: Sequence[Tokens]) -> bool:
    depth = len(general.blocks)
    taps = [(site, layer) for site in ("hidden", "ff") for layer in range(1, depth + 1)]
    taps += [("hidden", 0), ("attention", depth)]
    kept = torch.arange(sum(map(len, examples)), device=general.encoder.device)
    ours, theirs = fast(examples, taps, kept), general(examples, taps, kept)
    pairs = [(ours.vectors[tap], vectors) for tap, vectors in theirs.vectors.items()]
    pairs += zip(ours.attention[depth], theirs.attention[depth], strict=True)
    return all(agree(*pair) for pair in pairs)
