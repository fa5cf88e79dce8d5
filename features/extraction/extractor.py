"""Words in, arrays out."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from features.errors import UserError
from features.extraction.alignment import Aligner, Tokens
from features.extraction.describing import describe, ignores_padding
from features.extraction.devices import check_precision, resolve_device
from features.extraction.fast import take_over
from features.extraction.gathering import Share, Sheet
from features.extraction.general import ForwardPass, GeneralPass
from features.extraction.jobs import Job, plan_job
from features.extraction.loading import load, quietly
from features.extraction.requests import Extracted, Input, Layer, ModelSpec, Request
from features.extraction.streams import TwoStreams
from features.messages import notice

__all__ = ["Extractor", "Job"]

# Tokens in a batch, padding included. On a CPU, padding soon costs more than size gains.
PADDED_CPU_TOKENS = 512
PACKED_CPU_TOKENS = 3072
GPU_TOKENS = 16384

# A sheet, some of its places, and their values on the way to the CPU.
_Delivery = tuple[Sheet, Sequence[int], dict[Layer, Tensor]]


class Extractor:
    """A loaded model. With `fast=False`, every architecture runs through transformers."""

    def __init__(
        self,
        spec: ModelSpec,
        device: str = "auto",
        batch_tokens: int | None = None,
        fast: bool = True,
    ) -> None:
        if batch_tokens is not None and batch_tokens < 1:
            raise UserError(f"A batch needs at least 1 token, not {batch_tokens}.")
        self.device = resolve_device(device)
        check_precision(spec.precision, self.device)
        with quietly(), torch.no_grad():
            self._model = load(spec, self.device)
            self._aligner = Aligner(self._model.tokenizer)
            general = GeneralPass(self._model.encoder, self._model.tokenizer)
            self.info = describe(spec.name, self._model, general, self._aligner)
            packed = take_over(general, self._examples()) if fast else None
            self._mixes_lengths = packed is not None or ignores_padding(general, self.info.depth)
        self.fast = packed is not None
        self._forward: ForwardPass = packed or general
        if packed and self.device.type == "cpu":
            self._forward = TwoStreams(packed)
        on_cpu = PACKED_CPU_TOKENS if self.fast else PADDED_CPU_TOKENS
        self.batch_tokens = batch_tokens or (on_cpu if self.device.type == "cpu" else GPU_TOKENS)

    def prepare(self, inputs: Sequence[Input], requests: Sequence[Request]) -> Job:
        """Tokenise, align and decide what is skipped. Safe in a thread beside `run`."""
        return plan_job(inputs, requests, self._aligner, self.info)

    def run(
        self, job: Job, advance: Callable[[float], None] = lambda tokens: None
    ) -> list[Extracted]:
        """One result for each request. `advance` gets the number of tokens after each batch."""
        sheets = [Sheet(plan, self.info) for plan in job.plans]
        with quietly(), torch.inference_mode():
            deliveries = self._look_up_inputs(job, sheets)
            done = 0
            while done < len(job.sequences):
                batch = self._batch(job.sequences, done)
                try:
                    deliveries += self._run_batch(batch, job, sheets)
                except (RuntimeError, MemoryError) as error:
                    if not _is_out_of_memory(error):
                        raise
                    self._halve(batch)
                    continue
                done += len(batch)
                advance(sum(map(len, batch)))
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)  # the copies were not waited for
        for sheet, places, values in deliveries:
            sheet.fill(places, values)
        return [sheet.finish() for sheet in sheets]

    def _batch(self, sequences: list[Tokens], start: int) -> list[Tokens]:
        longest = len(sequences[start])
        batch = sequences[start : start + max(1, self.batch_tokens // longest)]
        return [tokens for tokens in batch if self._mixes_lengths or len(tokens) == longest]

    def _run_batch(self, batch: list[Tokens], job: Job, sheets: list[Sheet]) -> list[_Delivery]:
        shares = {
            sheet: share
            for sheet, plan in zip(sheets, job.plans, strict=True)
            if plan.request.site != "input"
            and (share := Share(plan, batch, self.info.depth)).indices
        }
        taps = {tap for share in shares.values() for tap in share.taps.values()}
        read = {position for share in shares.values() for row in share.rows for position in row}
        kept = torch.tensor(sorted(read), dtype=torch.long, device=self.device)
        states = self._forward(batch, taps, kept)
        return [
            (sheet, share.indices, self._to_cpu(share.read(states, kept, self._model)))
            for sheet, share in shares.items()
        ]

    def _look_up_inputs(self, job: Job, sheets: list[Sheet]) -> list[_Delivery]:
        table = self._model.encoder.get_input_embeddings().weight
        deliveries: list[_Delivery] = []
        for sheet, plan in zip(sheets, job.plans, strict=True):
            if plan.request.site == "input":
                rows = table[torch.tensor(plan.columns["token_id"], device=self.device).long()]
                values = self._to_cpu(dict.fromkeys(plan.request.layers, rows))
                deliveries.append((sheet, range(len(plan.places)), values))
        return deliveries

    def _to_cpu(self, values: dict[Layer, Tensor]) -> dict[Layer, Tensor]:
        later = self.device.type == "cuda"
        return {layer: each.float().to("cpu", non_blocking=later) for layer, each in values.items()}

    def _halve(self, batch: list[Tokens]) -> None:
        if len(batch) == 1:
            raise UserError(
                f"The device {self.device} runs out of memory on one input of {len(batch[0]):,} "
                "tokens. Ask for fewer layers, or use half precision or another --device."
            )
        self.batch_tokens = len(batch) // 2 * len(batch[0])
        notice(f"Out of memory: going on with batches of {self.batch_tokens:,} tokens.")

    def _examples(self) -> list[Tokens]:
        """A few short inputs, one of them a pair, on which to compare two forward passes."""
        inputs = [Input(("the", "dogs", "are", "here"), pair_start=2), Input(("no", "."))]
        pieces = self._aligner.split(word for given in inputs for word in given.words)
        aligned = [self._aligner.align(given, pieces, masked=False) for given in inputs]
        return [each.tokens for each in aligned if len(each.tokens) <= self.info.window]


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an error class for it.
    phrases = ("out of memory", "can't allocate memory")
    by_class = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return by_class or any(phrase in str(error) for phrase in phrases)
