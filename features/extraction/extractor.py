"""Text in, arrays out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from features.errors import UserError
from features.extraction.aligned import Tokens
from features.extraction.alignment import Aligner
from features.extraction.changes import Change
from features.extraction.describing import describe, ignores_padding
from features.extraction.devices import check_precision, is_out_of_memory, resolve_device
from features.extraction.editing import Batch, Editor
from features.extraction.fast import fast_pass
from features.extraction.feed import Feed
from features.extraction.forward import ForwardPass, Pass
from features.extraction.gathering import Gatherer, MapGatherer, Part
from features.extraction.general import GeneralPass
from features.extraction.head import HEAD_ROWS
from features.extraction.jobs import Job, Plan, plan_job
from features.extraction.loading import load, quietly
from features.extraction.requests import Extracted, Input, Layer, ModelSpec, Request
from features.extraction.score_gathering import ScoreGatherer
from features.extraction.tokenizing import Tokenizer
from features.messages import notice

__all__ = ["Extractor", "Job"]

# Tokens in a batch, padding included. On a CPU, padding soon costs more than size gains.
PADDED_CPU_TOKENS = 512
PACKED_CPU_TOKENS = 3072
GPU_TOKENS = 16384
# Blocks of the store in one job. Each that a CPU takes on is work that a kill can lose.
CPU_BLOCKS, GPU_BLOCKS = 1, 16

_Read = tuple[Gatherer, dict[Layer, Part]]


class Extractor:
    """A loaded model. With `fast=False`, every architecture runs through transformers."""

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
            self.tokenizer = Tokenizer(self._model.tokenizer)
            self.general = GeneralPass(self._model.encoder, self._model.tokenizer)
            self.info, self.head = describe(spec.name, self._model, self.general, self.tokenizer)
            packed = fast_pass(self.general) if fast and len(self.devices) == 1 else None
            self._mixes_lengths = bool(packed) or ignores_padding(self.general, self.info)
        self.fast = packed is not None
        self.forward: ForwardPass = packed or self.general
        on_cpu = PACKED_CPU_TOKENS if self.fast else PADDED_CPU_TOKENS
        self.batch_tokens = batch_tokens or (on_cpu if self.device.type == "cpu" else GPU_TOKENS)
        self.blocks_a_job = CPU_BLOCKS if self.device.type == "cpu" else GPU_BLOCKS

    @property
    def devices(self) -> list[str]:
        """Those that hold the model's layers."""
        return sorted({str(weight.device) for weight in self._model.encoder.parameters()})

    def prepare(
        self, inputs: Sequence[Input], requests: Sequence[Request], feed: Feed | None = None
    ) -> Job:
        """Tokenise, align and decide what is skipped. Safe in a thread beside `run`."""
        return plan_job(inputs, requests, Aligner(self.tokenizer, self.info, feed or Feed()))

    def run(
        self, job: Job, advance: Callable[[float], None] = lambda tokens: None
    ) -> list[Extracted]:
        """One result for each request. `advance` gets the number of tokens after each batch."""
        gatherers = [self._gatherer(plan) for plan in job.plans]
        waiting = list(job.sequences.items())
        with quietly(), torch.inference_mode():
            for gatherer in gatherers:
                if not gatherer.taps:
                    gatherer.add(
                        gatherer.look_up(self._model.encoder.get_input_embeddings().weight)
                    )
            while waiting:
                batch = self._next_batch(waiting)
                try:
                    parts = list(self._run_batch(job, batch, gatherers))
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._halve(list(batch.values()))
                    continue
                for gatherer, part in parts:
                    gatherer.add(part)
                del waiting[: len(batch)]
                advance(sum(map(len, batch.values())))
        return [gatherer.finish(self.tokenizer.spelling) for gatherer in gatherers]

    def _gatherer(self, plan: Plan) -> Gatherer:
        if plan.request.site == "attention":
            return MapGatherer(plan, self.info)
        if plan.request.site == "scores":
            assert self.head is not None  # or the request would have been refused
            return ScoreGatherer(plan, self.info, self.head, self.tokenizer)
        on_top = {"pooler": self._pooled, "logits": self._form_scores, "lens": self._form_scores}
        return Gatherer(plan, self.info, on_top.get(plan.request.site))

    def _pooled(self, hidden: Tensor, forms: Tensor, layer: Layer) -> Tensor:
        assert self._model.pooler is not None  # likewise
        pooled: Tensor = self._model.pooler(hidden[:, None].to(self.device))
        return pooled

    def _form_scores(self, hidden: Tensor, forms: Tensor, layer: Layer) -> Tensor:
        assert self.head is not None  # likewise
        scores = []
        for rows, ids in zip(hidden.split(HEAD_ROWS), forms.split(HEAD_ROWS), strict=True):
            logits = self.head.logits(rows, layer)
            scores.append(logits.gather(1, ids.to(logits.device)))
        return torch.cat(scores)

    def _next_batch(self, waiting: list[tuple[int, Tokens]]) -> dict[int, Tokens]:
        longest = len(waiting[0][1])
        batch = waiting[: max(1, self.batch_tokens // longest)]
        return {n: tokens for n, tokens in batch if self._mixes_lengths or len(tokens) == longest}

    def _batches(self, sequences: Batch) -> Iterator[Batch]:
        waiting = sorted(sequences.items(), key=lambda entry: -len(entry[1]))
        while waiting:
            yield (batch := self._next_batch(waiting))
            del waiting[: len(batch)]

    def _run_batch(self, job: Job, batch: Batch, gatherers: list[Gatherer]) -> Iterator[_Read]:
        changes = [plan.request.change for plan in job.plans]

        def after(change: Change | None) -> list[Gatherer]:
            return [each for each, its in zip(gatherers, changes, strict=True) if its == change]

        yield from self._read(batch, partial(Pass, list(batch.values())), after(None))
        for change, part, pass_of in Editor(self.forward, self._batches).passes(job, batch):
            yield from self._read(part, pass_of, after(change))

    def _read(
        self, batch: Batch, pass_of: Callable[..., Pass], gatherers: list[Gatherer]
    ) -> list[_Read]:
        starts = dict(zip(batch, accumulate(map(len, batch.values()), initial=0), strict=False))
        wanted = {each: at for each in gatherers if (at := each.positions(starts)) is not None}
        if not wanted:
            return []
        kept = np.unique(np.concatenate(list(wanted.values())))
        taps = {tap for gatherer in wanted for tap in gatherer.taps.values()}
        states = self.forward(pass_of(taps, torch.from_numpy(kept)))
        return [(gatherer, gatherer.read(states, starts, kept)) for gatherer in wanted]

    def _halve(self, batch: list[Tokens]) -> None:
        if len(batch) == 1:
            raise UserError(
                f"The device {self.device} runs out of memory on one input of {len(batch[0]):,} "
                "tokens. Ask for fewer layers, or use half precision or another --device."
            )
        self.batch_tokens = len(batch) // 2 * len(batch[0])
        notice(f"Out of memory: going on with batches of {self.batch_tokens:,} tokens.")
