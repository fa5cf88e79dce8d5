"""A model's replies, by transformers' own `generate`. Only the choice of each token is ours."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers as hf
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from features.errors import UserError
from features.extraction.aligned import Tokens
from features.extraction.batching import Batch, ByLength
from features.extraction.changes import Change
from features.extraction.editing import changed_vectors
from features.extraction.forward import MISFITS, agree
from features.extraction.general import GeneralPass
from features.extraction.inputs import key_of
from features.extraction.jobs import Plan
from features.extraction.products import WRITING, quicken_linears
from features.extraction.requests import TOO_LONG, Decoding, Extracted, ModelInfo

# In a batch, with the tokens to come. A step reads all the weights once, however many rows it has.
CPU_TOKENS, GPU_TOKENS = 8192, 65536
# In a batch of prompts. Their padding costs as much as their text, so these batches are small.
CPU_PROMPT_TOKENS, GPU_PROMPT_TOKENS = 256, 8192

Prompts = Sequence[tuple[int, ...]]
Reply = NDArray[np.float64]  # a row for each token: its id, log-probability, and whether it ends
InBatches = Callable[[ByLength, Batch, Callable[[Batch], Any]], Iterator[tuple[Batch, Any]]]


class _Chooser(hf.LogitsProcessor):
    """Each row draws from a generator of its own, so that no reply depends on its batch."""

    def __init__(self, temperature: float, generators: Sequence[torch.Generator]) -> None:
        self._temperature, self._generators = temperature, generators
        self.log_probabilities: list[Tensor] = []  # of the chosen tokens, at temperature 1

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        logs = scores.log_softmax(-1)
        if self._temperature:  # the highest of the logits plus Gumbel noise is a sample
            noise = torch.empty_like(scores)
            for row, generator in zip(noise, self._generators, strict=True):
                row.exponential_(generator=generator)
            scores = logs - self._temperature * noise.log()
        self.log_probabilities.append(logs.gather(1, scores.argmax(-1, keepdim=True)))
        return scores


class Generator:
    def __init__(self, model: Any, general: GeneralPass, info: ModelInfo, tokenizer: Any) -> None:
        self._model, self._general, self._info = model, general, info
        self._on_cpu = general.device.type == "cpu"
        if model.dtype == torch.float32 and (head := model.get_output_embeddings()):
            quicken_linears(head, WRITING)
        named = model.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])}
        self._ends = sorted(ends - {None})
        # Or the checkpoint's penalties and beams would fill in whatever we leave unset.
        model.generation_config = hf.GenerationConfig()

    def replies(
        self, plan: Plan, in_batches: InBatches, advance: Callable[[int], None]
    ) -> Extracted:
        """`advance` gets the number of replies after each batch."""
        request, decoding = plan.request, plan.request.decoding
        prompts = {place.reading: place.text.tokens.ids for place in plan.places}
        sizes = {at: len(ids) + decoding.max_new_tokens for at, ids in prompts.items()}
        too_long = {at: TOO_LONG for at, size in sizes.items() if size > self._info.window}
        room = {at: Tokens((0,) * size, ()) for at, size in sizes.items() if at not in too_long}

        def write(batch: Batch) -> list[Reply]:
            samples = [request.readings[at].sample for at in batch]
            return self._write([prompts[at] for at in batch], samples, decoding, request.change)

        found: dict[int, Reply] = {}
        for batch, replies in in_batches(self._batcher, room, write):
            found |= zip(batch, replies, strict=True)
            advance(len(batch))
        return _extracted(found, prompts, plan.skipped | too_long)

    def _write(
        self,
        prompts: Prompts,
        samples: Sequence[int | None],
        decoding: Decoding,
        change: Change | None,
    ) -> list[Reply]:
        generators = [
            torch.Generator(self._general.device).manual_seed(
                key_of({"seed": decoding.sampling_seed, "sample": sample, "prompt": prompt})
            )
            for prompt, sample in zip(prompts, samples, strict=True)
        ]
        chooser = _Chooser(decoding.temperature, generators)
        cache = self._cache_of(prompts) if self._joins_caches else None
        with self._editing(change) if change else nullcontext():
            output = self._generate(prompts, decoding.max_new_tokens, chooser, cache=cache)
        ids = output.sequences[:, max(map(len, prompts)) :].cpu().numpy()
        logs = torch.cat(chooser.log_probabilities, 1)[:, : ids.shape[1]].cpu().numpy()
        ends = np.isin(ids, self._ends)
        lengths = np.where(ends.any(axis=1), ends.argmax(axis=1) + 1, ids.shape[1])
        steps = np.stack([ids, logs, ends], axis=-1)
        return [reply[:length] for reply, length in zip(steps, lengths, strict=True)]

    @contextmanager
    def _editing(self, change: Change) -> Iterator[None]:
        """At the prompt's last token, and then at each new one: the cache holds the others."""
        if change.place != "hidden":
            raise UserError("A reply can be edited only at the site hidden.")
        is_reached = False

        def edit(state: Tensor) -> Tensor:
            nonlocal is_reached
            is_reached = True
            last = changed_vectors(change, change.layer, state[:, -1].float(), None)
            return torch.cat([state[:, :-1], last[:, None].to(state.dtype)], dim=1)

        with self._general.changing((change.place, change.layer), edit):
            yield
        if not is_reached:
            raise UserError(
                f"This model's replies cannot be edited at layer {change.layer}. Choose a lower "
                "--layer."
            )

    def _cache_of(self, prompts: Prompts) -> Any:
        """Of all but each prompt's last token. The samples of one prompt share its reading."""
        starts = list(dict.fromkeys(prompt[:-1] for prompt in prompts))
        if not all(starts):
            return None
        size = CPU_PROMPT_TOKENS if self._on_cpu else GPU_PROMPT_TOKENS
        numbered = {at: Tokens(start, ()) for at, start in enumerate(starts)}
        batches = [[starts[at] for at in each] for each in ByLength(size, True).batches(numbered)]
        cache = _joined([self._generate(batch, 1).cache for batch in batches])
        row_of = {start: row for row, start in enumerate(chain(*batches))}
        cache.batch_select_indices([row_of[prompt[:-1]] for prompt in prompts])
        return cache

    def _generate(
        self, prompts: Prompts, steps: int, *choosers: Any, cache: Any = None, **settings: Any
    ) -> Any:
        longest, filler = max(map(len, prompts)), min(self._ends, default=0)
        ids = [(filler,) * (longest - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        config = hf.GenerationConfig(
            max_new_tokens=steps,
            do_sample=False,
            use_cache=True,
            pad_token_id=filler,
            return_dict_in_generate=True,
            **{"eos_token_id": self._ends or None} | settings,
        )
        self._general.use_attention(self._general.attention)
        return self._model.generate(
            input_ids=torch.tensor(ids, device=self._general.device),
            attention_mask=torch.tensor(mask, device=self._general.device),
            generation_config=config,
            **({} if cache is None else {"cache": cache}),
            logits_processor=hf.LogitsProcessorList(choosers),
        )

    @cached_property
    def _batcher(self) -> ByLength:
        size = CPU_TOKENS if self._on_cpu else GPU_TOKENS
        return ByLength(size, mixes_lengths=self._joins_caches or self._ignores_padding())

    @cached_property
    def _joins_caches(self) -> bool:
        try:
            return self._ignores_padding(with_cache=True)
        except MISFITS:
            return False

    def _ignores_padding(self, with_cache: bool = False) -> bool:
        """Some models count the padding before a prompt among its positions."""
        if self._info.long_rope:  # it takes its frequencies from the longest text of the batch
            return False
        both = self._general.trial(0, 1, 2).ids, self._general.trial(*range(7)).ids
        trial = partial(self._generate, steps=2, output_logits=True, eos_token_id=None)
        padded = trial(both, cache=self._cache_of(both) if with_cache else None)
        ours, alone = (torch.stack(each.logits)[:, 0] for each in (padded, trial(both[:1])))
        return agree(ours.to(self._model.dtype), alone.to(self._model.dtype))


def _joined(caches: Sequence[Any]) -> Any:
    """The rows of them all, padded on the left to the length of the first."""
    for first, *others in zip(*(cache.layers for cache in caches), strict=True):
        if type(first) is not hf.DynamicLayer:  # a sliding window, or a recurrent state
            raise TypeError("This layer does not keep each token's key and value.")
        for name in ("keys", "values"):
            parts = [getattr(layer, name) for layer in (first, *others)]
            padded = [pad(each, (0, 0, parts[0].shape[-2] - each.shape[-2], 0)) for each in parts]
            setattr(first, name, torch.cat(padded))
    return caches[0]


def _extracted(
    replies: Mapping[int, Reply], prompts: Mapping[int, Sequence[int]], skipped: dict[int, str]
) -> Extracted:
    order = sorted(replies)
    rows = np.concatenate([np.empty((0, 3)), *(replies[at] for at in order)])
    labels = [(at, len(prompts[at]) + step) for at in order for step in range(len(replies[at]))]
    readings, positions = np.array(labels, np.int32).reshape(-1, 2).T.copy()
    ids = rows[:, 0].astype(np.int32)
    columns = {"word_id": np.zeros_like(ids), "token_id": ids, "position": positions}
    return Extracted(readings, {None: rows[:, 1:].astype(np.float32)}, columns, skipped=skipped)
