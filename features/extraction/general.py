"""The forward pass of any architecture: transformers' own, on a padded batch, with hooks."""

import inspect
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from features.errors import UserError
from features.extraction.aligned import Tokens
from features.extraction.forward import MISFITS, Pass, Start, StateHook, States, Tap, agree
from features.extraction.hooks import answering, changing_input, changing_output
from features.extraction.places import PLACES, untouched_layer

_HOOKS = {"input": changing_input, "output": changing_output}
_NO_BLOCKS = "This model's layers cannot be found among its modules, so none can be edited."


class _Done(Exception):
    """All that a pass wants is read, so the layers above need not run."""


class GeneralPass:
    def __init__(self, encoder: Any, tokenizer: Any) -> None:
        self.encoder = encoder
        self.device = encoder.get_input_embeddings().weight.device
        # DistilBERT, for one, has no token types and may come with a tokenizer that gives them.
        self.typed = (
            "token_type_ids" in tokenizer.model_input_names
            and "token_type_ids" in inspect.signature(encoder.forward).parameters
            and getattr(encoder.config, "type_vocab_size", None) != 1
        )
        self.blocks = _blocks(encoder)  # without them, states can be read but not edited
        # For each place, its module in each block; none where it is not found.
        self.modules = {name: _find(place.modules, self.blocks) for name, place in PLACES.items()}
        self.attention = "eager"  # the implementation to use when no maps are wanted
        self.long_rope_from = _long_rope_from(encoder.config)

    def __call__(self, wanted: Pass, arguments: Mapping[str, Tensor] = {}) -> States:
        """`arguments` go to the model, in place of its usual positions and mask."""
        if not self.blocks and (wanted.edits or wanted.start):
            raise UserError(_NO_BLOCKS)
        skipped = wanted.start.layer if wanted.start and self._can_skip_blocks else 0
        return self._run(wanted, skipped, arguments)

    def changing(self, tap: Tap, change: StateHook) -> AbstractContextManager[Any]:
        """In every call of the model, for the length of a `with` block. The state is padded."""
        if not self.blocks:
            raise UserError(_NO_BLOCKS)
        place, index = tap[0], untouched_layer(*tap)
        if index == len(self.blocks):
            return changing_output(self.encoder, change)
        return _HOOKS[PLACES[place].side](self.modules[place][index], change)

    def inputs(self, batch: Sequence[Tokens]) -> dict[str, Tensor]:
        """The model's arguments, padded on the right."""
        longest = max(map(len, batch))
        pad = getattr(self.encoder.config, "pad_token_id", None)
        pad = pad if isinstance(pad, int) and 0 <= pad < self.encoder.config.vocab_size else 0

        def padded(rows: list[tuple[int, ...]], filler: int) -> Tensor:
            filled = [row + (filler,) * (longest - len(row)) for row in rows]
            return torch.tensor(filled, device=self.device)

        inputs = {
            "input_ids": padded([tokens.ids for tokens in batch], pad),
            "attention_mask": padded([(1,) * len(tokens) for tokens in batch], 0),
        }
        if self.typed:
            inputs["token_type_ids"] = padded([tokens.types for tokens in batch], 0)
        return inputs

    def trial(self, *steps: int) -> Tokens:
        """An input for a check, far from the special tokens."""
        middle = self.encoder.config.vocab_size // 2
        return Tokens(tuple(middle + step for step in steps), (0,) * len(steps))

    def forget_blocks(self) -> None:
        """From now on, only transformers' own hidden states and maps are read."""
        self.blocks, self.modules = [], {name: [] for name in PLACES}

    def use_attention(self, implementation: str) -> None:
        if self.encoder.config._attn_implementation != implementation:
            self.encoder.set_attn_implementation(implementation)

    def _run(self, wanted: Pass, skipped: int, arguments: Mapping[str, Tensor] = {}) -> States:
        inputs, states = self.inputs(wanted.batch), States()
        real = inputs["attention_mask"].flatten().nonzero()[:, 0]
        inputs.update(arguments)
        mapped = [layer for place, layer in wanted.taps if place == "attention"]
        start = wanted.start

        def through(tap: Tap, padded: Tensor) -> Tensor:
            """`padded` is (sequences, positions, dim), or flat as in OPT's feed-forward."""
            starts_here = start is not None and tap == ("hidden", start.layer)
            flat, at = padded.reshape(-1, padded.shape[-1]), real.to(padded.device)
            if start and starts_here:
                state = start.hidden.to(flat)
            else:  # a long input has no padding, and its state is too large to copy for nothing
                state = flat if len(at) == len(flat) and tap not in wanted.edits else flat[at]
            state = states.through(wanted, tap, state)
            if len(states.vectors) == len(set(wanted.taps)):
                raise _Done
            if not (starts_here or tap in wanted.edits):
                return padded
            changed = flat.index_put((at,), state).view(padded.shape)  # MPS may lack `index_copy`
            # In place, for others that read the embeddings, as DeBERTa-v2's convolution does.
            return padded.copy_(changed) if tap == ("hidden", 0) else changed

        touched = {*wanted.taps, *wanted.edits, *([("hidden", start.layer)] if start else [])}
        self.use_attention("eager" if mapped else self.attention)
        with ExitStack() as hooks, suppress(_Done):
            for block in self.blocks[:skipped]:
                hooks.enter_context(answering(block, lambda hidden, *_, **__: hidden))
            for tap in touched:
                if untouched_layer(*tap) < len(self.modules[tap[0]]):
                    hooks.enter_context(self.changing(tap, partial(through, tap)))
            output = self.encoder(
                **inputs, output_hidden_states=not self.blocks, output_attentions=bool(mapped)
            )
            for layer in mapped:
                maps = zip(output.attentions[layer - 1], map(len, wanted.batch), strict=True)
                states.attention[layer] = [each[:, :length, :length] for each, length in maps]
            unhooked = {len(self.blocks): output.last_hidden_state}
            for layer, hidden in (
                unhooked.items() if self.blocks else enumerate(output.hidden_states)
            ):
                if ("hidden", layer) in touched:
                    through(("hidden", layer), hidden)
        return states

    @cached_property
    def _can_skip_blocks(self) -> bool:
        """Not where a block hands more than its hidden state on, as T5's first does."""
        batch, depth = [self.trial(0, 1, 2)], len(self.blocks)
        middle, last = ("hidden", depth - 1), ("hidden", depth)
        whole = self._run(Pass(batch, [middle, last]), 0).vectors
        try:
            rest = self._run(Pass(batch, [last], start=Start(depth - 1, whole[middle])), depth - 1)
        except MISFITS:
            return False
        return agree(rest.vectors[last], whole[last])


def _long_rope_from(config: Any) -> float:
    """LongRoPE gives a whole batch other frequencies if any input is longer than this."""
    stated = getattr(config, "rope_parameters", None) or {}
    for rope in (stated, *stated.values()):  # some have one for each kind of layer
        if isinstance(rope, dict) and rope.get("rope_type") == "longrope":
            return int(rope["original_max_position_embeddings"])
    return math.inf


def _blocks(encoder: Any) -> list[nn.Module]:
    """The layers, in order. Empty where they are not one list, as when they share weights."""
    depth = getattr(encoder.config, "num_hidden_layers", None)
    lists = [each for each in encoder.modules() if isinstance(each, nn.ModuleList)]
    candidates = [each for each in lists if len(each) == depth]
    holds_all = candidates and all(
        each is candidates[0] or each in set(candidates[0].modules()) for each in candidates
    )
    return list(candidates[0]) if holds_all else []


def _find(names: Sequence[str], blocks: list[nn.Module]) -> list[nn.Module]:
    """The modules with the first of these names that all blocks have."""
    parts = [dict(block.named_modules()) for block in blocks]
    for name in names:
        if all(name in part for part in parts):
            return [part[name] for part in parts]
    return []
