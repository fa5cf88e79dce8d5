"""The forward pass of the BERT family, on tokens laid end to end without padding."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from features.extraction.aligned import Tokens
from features.extraction.forward import Pass, Start, States, agree
from features.extraction.general import GeneralPass
from features.extraction.places import PLACES
from features.extraction.products import quickest_linear
from features.messages import tell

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


class _Projection:
    """One of a block's two output projections, with the places on either side of it."""

    def __init__(self, block: Any, name: str) -> None:
        module = block.get_submodule(name)
        self._linear = quickest_linear(module.weight, module.bias, False)
        self._places = {place.side: each for each, place in PLACES.items() if name in place.modules}

    def __call__(self, state: Tensor, layer: int, wanted: Pass, states: States) -> Tensor:
        if before := self._places.get("input"):
            state = states.through(wanted, (before, layer), state)
        state = self._linear(state)
        if after := self._places.get("output"):
            state = states.through(wanted, (after, layer), state)
        return state


class _Block:
    def __init__(self, block: Any, names: Sequence[str]) -> None:
        *qkv_names, out, middle_norm, up_name, down, last_norm = names
        *qkv, up = map(block.get_submodule, (*qkv_names, up_name))
        weight, bias = torch.cat([p.weight for p in qkv]), torch.cat([p.bias for p in qkv])
        self.qkv = quickest_linear(weight, bias, False)
        self.up = quickest_linear(up.weight, up.bias, True)
        self.out, self.down = _Projection(block, out), _Projection(block, down)
        self.middle_norm, self.last_norm = map(block.get_submodule, (middle_norm, last_norm))


class FastPass:
    def __init__(self, general: GeneralPass) -> None:
        encoder = general.encoder
        names = _PARTS[encoder.config.model_type]
        self._blocks = [_Block(block, names) for block in general.blocks]
        self._embeddings = encoder.embeddings
        self._inputs = general.inputs
        self._heads = encoder.config.num_attention_heads

    def __call__(self, wanted: Pass) -> States:
        groups = [list(group) for _, group in groupby(wanted.batch, key=len)]
        shapes = [(len(group), len(group[0])) for group in groups]
        first, states = 0 if wanted.start is None else wanted.start.layer, States()
        hidden = wanted.start.hidden if wanted.start else torch.cat(list(map(self._embed, groups)))
        hidden = states.through(wanted, ("hidden", first), hidden)

        for layer, block in enumerate(self._blocks[first : wanted.deepest], first + 1):
            mapped = ("attention", layer) in wanted.taps
            maps = states.attention.setdefault(layer, []) if mapped else None
            context = self._attend(block.qkv(hidden), shapes, maps)
            # From here on no token looks at another, so only those that are read go on.
            is_edited = any(at == layer for _, at in wanted.edits)
            if layer == wanted.deepest and wanted.kept is not None and not is_edited:
                if not len(kept := wanted.kept.to(hidden.device)):
                    break
                hidden, context, wanted = hidden[kept], context[kept], replace(wanted, kept=None)
            hidden = block.middle_norm(block.out(context, layer, wanted, states).add_(hidden))
            ff = block.down(block.up(hidden), layer, wanted, states)
            hidden = states.through(wanted, ("hidden", layer), block.last_norm(hidden.add_(ff)))
        return states

    def _embed(self, group: list[Tokens]) -> Tensor:
        inputs = self._inputs(group)
        del inputs["attention_mask"]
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


def fast_pass(general: GeneralPass) -> FastPass | None:
    """The fast pass, if it suits the model and equals the general pass in a trial."""
    config = general.encoder.config
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    usual = activation == "gelu" and not getattr(config, "is_decoder", False)
    native = type(general.encoder).__module__.startswith("transformers.")
    if config.model_type not in _PARTS or not (usual and native and general.blocks):
        return None
    fast = FastPass(general)
    if not _equal(fast, general):
        tell(
            "The fast forward pass differs from transformers' on this model, so it is not used.",
            level="status",
        )
        return None
    return fast


def _equal(fast: FastPass, general: GeneralPass) -> bool:
    """Each layer starts from transformers' state, so that rounding does not add up."""
    depth = len(general.blocks)
    batch = [replace(general.trial(0, 1, 2, 3), types=(0, 0, 1, 1)), general.trial(4, 5)]
    taps = {at: [(place, at) for place in PLACES] for at in range(1, depth + 1)}
    theirs = general(Pass(batch, [("hidden", 0), *chain(*taps.values())]))
    pairs = [(fast(Pass(batch, [("hidden", 0)])).vectors["hidden", 0], theirs.vectors["hidden", 0])]
    for layer, wanted in taps.items():
        ours = fast(
            Pass(batch, wanted, start=Start(layer - 1, theirs.vectors["hidden", layer - 1]))
        )
        read = theirs.vectors.keys() & wanted
        pairs += [(ours.vectors[tap], theirs.vectors[tap]) for tap in read]
        pairs += zip(ours.attention[layer], theirs.attention[layer], strict=True)
    return all(agree(*pair) for pair in pairs)
