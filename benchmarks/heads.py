"""Patching each head of GPT-2, beside TransformerLens or else a batched loop with hooks."""

import importlib.util
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
import transformers as hf

from benchmarks.by_hand import DEVICE
from benchmarks.decoding import GPT2, computed
from benchmarks.timing import check_equal, race

HEADS, HEAD_DIM = 12, 64
PROMPTS = Path(__file__).parents[1] / "tests/cases/ioi.csv"  # for the task of Wang et al. (2023)


def run(folder: Path, count: int, layers: range, rounds: int) -> None:
    """Every prompt has the same number of tokens, so the peer needs no padding."""
    rows = pl.read_csv(PROMPTS).head(count)
    rows.write_csv(path := folder / "names.csv")
    options = {"corpus": path, "model": GPT2, "site": "head"}
    found: dict[str, np.ndarray] = {}

    def ours(top: str) -> None:
        layer = f"{layers[0]}-{layers[-1]}"
        result = computed(folder, "patch", **options, top=top, layer=layer)
        found[top] = result.metrics("recovery").sort("layer", "head")["value"].to_numpy()

    has_peer = importlib.util.find_spec("transformer_lens")
    if has_peer:
        importlib.import_module("transformer_lens.model_bridge")
    sweep = _with_transformer_lens if has_peer else _with_hooks
    computed(folder, "patch", **options, top=1, layer=12, limit=2)  # imports are no part of it
    contestants = {
        "layerprobe": partial(ours, "20"),
        "layerprobe --top all": partial(ours, "all"),
        "TransformerLens" if has_peer else "a loop with hooks": lambda: found.update(
            peer=sweep(rows, layers)
        ),
    }
    race(f"heads: GPT-2, {rows.height} prompts, {HEADS * len(layers)} heads", contestants, rounds)
    check_equal([found["all"], found["peer"]])


@torch.inference_mode()
def _with_transformer_lens(rows: pl.DataFrame, layers: range) -> np.ndarray:
    from transformer_lens import TransformerBridge

    model = TransformerBridge.boot_transformers(GPT2, device=DEVICE)
    texts, contrasts = (model.to_tokens(rows[name].to_list()) for name in ("text", "contrast"))
    theirs, cache = model.run_with_cache(contrasts, names_filter=lambda name: "hook_z" in name)

    def patched(layer: int, head: int) -> torch.Tensor:
        def put(z: torch.Tensor, hook: Any) -> torch.Tensor:
            z[:, -1, head] = cache[name][:, -1, head]
            return z

        name = f"blocks.{layer - 1}.attn.hook_z"
        return model.run_with_hooks(texts, fwd_hooks=[(name, put)], logits_to_keep=1)

    return _recoveries(rows, layers, model(texts, logits_to_keep=1), theirs, patched)


@torch.inference_mode()
def _with_hooks(rows: pl.DataFrame, layers: range) -> np.ndarray:
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2)
    model = hf.AutoModelForCausalLM.from_pretrained(GPT2, use_cache=False).to(DEVICE)
    projections = [block.attn.c_proj for block in model.transformer.h]
    texts, contrasts = (
        tokenizer(list(tokenizer.bos_token + rows[name]), return_tensors="pt").input_ids.to(DEVICE)
        for name in ("text", "contrast")
    )
    kept: list[torch.Tensor] = []
    hooks = [p.register_forward_pre_hook(lambda _, z: kept.append(z[0])) for p in projections]
    theirs = model(contrasts, logits_to_keep=1).logits
    for hook in hooks:
        hook.remove()

    def patched(layer: int, head: int) -> torch.Tensor:
        def put(_: Any, inputs: tuple[torch.Tensor]) -> None:
            columns = slice(head * HEAD_DIM, (head + 1) * HEAD_DIM)
            inputs[0][:, -1, columns] = kept[layer - 1][:, -1, columns]

        with projections[layer - 1].register_forward_pre_hook(put):
            return model(texts, logits_to_keep=1).logits

    return _recoveries(rows, layers, model(texts, logits_to_keep=1).logits, theirs, patched)


def _recoveries(
    rows: pl.DataFrame,
    layers: range,
    own: torch.Tensor,
    theirs: torch.Tensor,
    patched: Callable[[int, int], torch.Tensor],
) -> np.ndarray:
    """From the logits of the texts, of the contrasts, and of each patch."""
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2)
    answers = rows["answer", "contrast_answer"].rows()
    forms = torch.tensor([tokenizer.encode(f" {a} {b}") for a, b in answers], device=DEVICE)

    def lead(logits: torch.Tensor) -> float:
        return logits[:, -1].gather(1, forms).diff().mean().item()

    leads = np.array([lead(patched(*each)) for each in product(layers, range(HEADS))])
    return (leads - lead(own)) / (lead(theirs) - lead(own))
