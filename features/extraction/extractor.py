"""Text in, arrays out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain
from math import inf
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from features.errors import UserError
from features.extraction.alignment import Aligner
from features.extraction.attribution import AttributionGatherer
from features.extraction.batching import Batch, ByLength, ByPrefix
from features.extraction.describing import describe, ignores_padding
from features.extraction.devices import check_precision, is_out_of_memory, resolve_device
from features.extraction.diagnostics import quietly
from features.extraction.editing import Editor
from features.extraction.fast import fast_pass
from features.extraction.feed import Feed
from features.extraction.forward import ForwardPass, Pass
from features.extraction.gathering import Gatherer, MapGatherer, Part
from features.extraction.general import GeneralPass
from features.extraction.generating import Generator
from features.extraction.head import HEAD_ROWS
from features.extraction.inputs import Input
from features.extraction.jobs import Job, Plan, plan_job
from features.extraction.loading import load
from features.extraction.prefixes import prefix_pass
from features.extraction.products import quicken_linears
from features.extraction.requests import Extracted, Layer, ModelSpec, Request
from features.extraction.score_gathering import ScoreGatherer
from features.extraction.sites import SITES
from features.extraction.tokenizing import Tokenizer
from features.messages import tell

__all__ = ["Extractor", "Job"]

# Tokens in a batch, padding included. On a CPU, padding soon costs more than size gains.
PADDED_CPU_TOKENS = 512
PACKED_CPU_TOKENS = 3072
GPU_TOKENS = 16384
GRADIENT_TOKENS = 1024  # at most: a backward pass keeps the states of all layers
# Nodes in a tree of prefixes. Its attention costs their square.
CPU_NODES, GPU_NODES = 384, 2048
EDITED_TOKENS = 8  # for each node
# Blocks of the store in one job. Each that a CPU takes on is work that a kill can lose.
CPU_BLOCKS, GPU_BLOCKS = 1, 16

T = TypeVar("T")


class Extractor:
    """A loaded model. With `fast=False`, every input runs whole through transformers."""

    def __init__(
        self,
        spec: ModelSpec,
        device: str = "auto",
        batch_tokens: int | None = None,
        fast: bool = True,
    ) -> None:
        self.device = resolve_device(device)
        check_precision(spec.precision, self.device)
        with quietly(), torch.no_grad():
            self._model = load(spec, self.device)
            (self._model.language_model or self._model.encoder).requires_grad_(False)
            self.tokenizer = Tokenizer(self._model.tokenizer)
            self.general = GeneralPass(self._model.encoder, self._model.tokenizer)
            self.info, self.head = describe(spec.name, self._model, self.general, self.tokenizer)
            packed = fast_pass(self.general) if fast and len(self.devices) == 1 else None
            if fast and not packed and self.devices == ["cpu"] and spec.precision == "float32":
                quicken_linears(self._model.language_model or self._model.encoder)
            self.shared = prefix_pass(self.general, self.info) if fast else None
            mixes_lengths = bool(packed) or ignores_padding(self.general, self.info)
        self._aligner = lru_cache(1)(partial(Aligner, self.tokenizer, self.info))
        self.fast = packed is not None
        self.forward: ForwardPass = packed or self.general
        on_cpu = self.device.type == "cpu"
        tokens = (PACKED_CPU_TOKENS if self.fast else PADDED_CPU_TOKENS) if on_cpu else GPU_TOKENS
        self._by_length = ByLength(
            batch_tokens or tokens, mixes_lengths, self.general.long_rope_from
        )
        self._for_gradients = replace(
            self._by_length, size=min(self._by_length.size, GRADIENT_TOKENS)
        )
        self._by_prefix = ByPrefix(batch_tokens or (CPU_NODES if on_cpu else GPU_NODES))
        self.blocks_a_job = CPU_BLOCKS if on_cpu else GPU_BLOCKS

    @property
    def devices(self) -> list[str]:
        """Those that hold the model's layers."""
        return sorted({str(weight.device) for weight in self._model.encoder.parameters()})

    def prepare(
        self, inputs: Sequence[Input], requests: Sequence[Request], feed: Feed | None = None
    ) -> Job:
        """Tokenise, align and decide what is skipped. Safe in a thread beside `run`."""
        job = plan_job(inputs, requests, self._aligner(feed or Feed()))
        if self.head and self.head.rounds and any(SITES[r.site].is_score for r in requests):
            raise UserError(
                "This model's output head cannot run in float32 apart from its layers, and rounded "
                "logits would make close scores tie. Leave out --precision."
            )
        if self._model.unembedded:
            self._check_embedded(job)
        longest = max(map(len, (*job.sequences.values(), *job.sources.values())), default=0)
        has_maps = any(request.site == "attention" for request in requests)
        fits = self.shared and longest <= self.shared.longest and not has_maps
        return job.for_causal_tree() if fits else job

    def work(self, job: Job) -> float:
        """How many tokens go through the model. An edited one counts by its share of layers."""
        forward, batcher = self._way(job)
        editor = Editor(forward, batcher, self.info)
        attributed = (place for plan in job.plans for place in plan.places if place.source)
        tokens = sum(3.0 * len(place.text.tokens) for place in attributed)  # two forward, one back
        for batch in batcher.batches(job.sequences):
            tokens += batcher.work(batch)
            tokens += sum(editor.work(*part) for part in editor.parts(job, batch))
        return tokens

    def run(
        self, job: Job, advance: Callable[[float], None] = lambda tokens: None
    ) -> list[Extracted]:
        """One result for each request. `advance` gets the number of tokens after each batch."""
        if any(plan.request.site == "reply" for plan in job.plans):
            return self._replies(job, advance)
        gatherers = [self._gatherer(plan) for plan in job.plans]
        forward, batcher = self._way(job)

        def read(batch: Batch) -> list[tuple[Gatherer, dict[Layer, Part]]]:
            parts = _read(forward, batch, partial(Pass, list(batch.values())), gatherers)
            for part, pass_of in Editor(forward, batcher, self.info).passes(job, batch):
                parts += _read(forward, part, pass_of, gatherers)
            return parts

        with quietly():
            for gatherer in gatherers:
                if isinstance(gatherer, AttributionGatherer):
                    self._attribute(gatherer)
                elif not gatherer.taps:
                    table = self._model.encoder.get_input_embeddings().weight
                    gatherer.add(gatherer.look_up(table))
            with torch.inference_mode():
                for batch, parts in self._in_batches(batcher, job.sequences, read):
                    for gatherer, part in parts:
                        gatherer.add(part)
                    advance(sum(map(len, batch.values())))
        return [gatherer.finish(self.tokenizer.spelling) for gatherer in gatherers]

    def _attribute(self, gatherer: AttributionGatherer) -> None:
        editor = Editor(self.forward, self._by_length, self.info)
        attribute = partial(gatherer.attribute, editor=editor)
        for _, parts in self._in_batches(self._for_gradients, gatherer.inputs, attribute):
            gatherer.add(parts)

    def _in_batches(
        self, batcher: ByLength | ByPrefix, sequences: Batch, work: Callable[[Batch], T]
    ) -> Iterator[tuple[Batch, T]]:
        """Each batch with its result. Where memory runs out, the batches get smaller."""
        waiting = dict(sequences)
        batches = batcher.batches(waiting)
        while batch := next(batches, None):
            try:
                result = work(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._halve(batcher, batch)
                batches = batcher.batches(waiting)
                continue
            yield batch, result
            for number in batch:
                del waiting[number]

    def _check_embedded(self, job: Job) -> None:
        places = [place for plan in job.plans for place in plan.places]
        fed = {*job.sequences.values(), *job.sources.values(), *(p.text.tokens for p in places)}
        ids = chain(*(tokens.ids for tokens in fed), *(place.form_ids for place in places))
        if unembedded := self._model.unembedded.intersection(ids):
            token = self.tokenizer.spelling(min(unembedded))
            raise UserError(
                f"The input has the token {token}, for which the model has no embedding. Take it "
                "out, or name the model's own tokenizer with --tokenizer."
            )

    def _replies(self, job: Job, advance: Callable[[float], None]) -> list[Extracted]:
        share = job.tokens / sum(len(plan.request.readings) for plan in job.plans)
        with quietly(), torch.inference_mode():
            return [
                self._generator.replies(plan, self._in_batches, lambda done: advance(done * share))
                for plan in job.plans
            ]

    @cached_property
    def _generator(self) -> Generator:
        model = self._model
        return Generator(model.language_model, self.general, self.info, model.tokenizer)

    def _way(self, job: Job) -> tuple[ForwardPass, ByLength | ByPrefix]:
        if not (job.shares_prefixes and self.shared):
            return self.forward, self._by_length
        # An edit has a state for every token of its batch, shared or not.
        self._by_prefix.most_tokens = EDITED_TOKENS * self._by_prefix.size if job.edited else inf
        return self.shared, self._by_prefix

    def _gatherer(self, plan: Plan) -> Gatherer:
        if plan.request.site == "attention":
            return MapGatherer(plan, self.info)
        if SITES[plan.request.site].is_attribution:
            assert self.head is not None  # or the request would have been refused
            return AttributionGatherer(plan, self.info, self.general, self.head)
        if plan.request.site == "scores":
            assert self.head is not None  # likewise
            return ScoreGatherer(plan, self.info, self.head, self.tokenizer)
        on_top = {"pooler": self._pooled, "logits": self._form_scores, "lens": self._form_scores}
        return Gatherer(plan, self.info, on_top.get(plan.request.site))

    def _pooled(self, hidden: Tensor, forms: Tensor, layer: Layer) -> Tensor:
        assert self._model.pooler is not None  # likewise
        pooled: Tensor = self._model.pooler(hidden[:, None].to(self.device))
        return pooled

    def _form_scores(self, hidden: Tensor, forms: Tensor, layer: Layer) -> Tensor:
        assert self.head is not None  # likewise
        parts = zip(hidden.split(HEAD_ROWS), forms.split(HEAD_ROWS), strict=True)
        return torch.cat([self.head.form_logits(rows, ids, layer) for rows, ids in parts])

    def _halve(self, batcher: ByLength | ByPrefix, batch: Batch) -> None:
        if len(batch) == 1 and batcher.size <= batcher.work(batch):  # so its edits ran singly too
            raise UserError(
                f"The device {self.device} runs out of memory on one input of "
                f"{batcher.work(batch):,} tokens. Ask for fewer layers, or use half precision or "
                "another --device."
            )
        batcher.halve(batch)
        tell(f"Out of memory: going on with batches of {batcher.size:,} tokens.", level="status")


def _read(
    forward: ForwardPass, batch: Batch, pass_of: Callable[..., Pass], gatherers: list[Gatherer]
) -> list[tuple[Gatherer, dict[Layer, Part]]]:
    starts = dict(zip(batch, accumulate(map(len, batch.values()), initial=0), strict=False))
    wanted = {each: at for each in gatherers if (at := each.positions(starts)) is not None}
    if not wanted:
        return []
    kept = np.unique(np.concatenate(list(wanted.values())))
    taps = {tap for gatherer in wanted for tap in gatherer.taps.values()}
    states = forward(pass_of(taps, torch.from_numpy(kept)))
    return [(gatherer, gatherer.read(states, starts, kept)) for gatherer in wanted]
