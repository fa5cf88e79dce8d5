"""Every word's vector at every layer, from loading BERT to the file on disk."""

import contextlib
import importlib.util
import io
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

from benchmarks.by_hand import DEVICE, save_words
from benchmarks.timing import quickest, race
from features import Workspace
from features.extraction.devices import resolve_device
from features.extraction.products import default_linear, onednn_linear
from features.settings import DEFAULT_MODEL

Sentences = list[list[str]]
with_transformers = partial(save_words, DEFAULT_MODEL)
BATCH_SIZES = (256, 512, 1024, 2048, 8192, 32768)  # tokens


def run(folder: Path, corpus: str, count: int, rounds: int, slow_peers: bool) -> None:
    workspace = Workspace(folder)
    stored = workspace.corpus(corpus)
    words = stored.words.join(stored.select_sentences(count)[["sentence_id"]], on="sentence_id")
    sentences = (
        words.sort("sentence_id", "word_id")
        .group_by("sentence_id", maintain_order=True)
        .agg("form")["form"]
        .to_list()
    )

    def ours(limit: int = count) -> None:
        shutil.rmtree(folder / "store" / "features", ignore_errors=True)
        workspace.vectors(corpus=stored.name, unit="word", feed="words", limit=limit)

    ours(5)  # imports and downloads are no part of the race
    best = _best_batch_size(sentences, folder)
    rates: list[float] = []
    contestants: dict[str, Callable[[], object]] = {
        "layerprobe": ours,
        f"transformers, {best} tokens a batch": partial(with_transformers, sentences, best, folder),
    }
    if DEVICE == "cpu":
        contestants["(the matrix-product trial)"] = lambda: rates.append(fastest_product())
    if slow_peers:
        contestants["transformers, one at a time"] = partial(
            with_transformers, sentences, 1, folder
        )
        if importlib.util.find_spec("neurox"):
            contestants["NeuroX"] = partial(with_neurox, sentences, folder)
    tokens, operations = _work(sentences)
    title = f"Build {len(sentences):,} sentences of {stored.name} ({tokens:,} subwords), 13 layers"
    times = race(title, contestants, rounds)["layerprobe"]
    print(f"  layerprobe: {tokens / statistics.median(times):.0f} subwords/s")
    if rates:
        shares = [operations / seconds / rate for seconds, rate in zip(times, rates, strict=True)]
        print(
            f"  that is {statistics.median(shares):.0%} of the fastest plain matrix product, "
            f"which does {statistics.median(rates) / 1e9:.0f} GFLOP/s"
        )


def with_neurox(sentences: Sentences, folder: Path) -> None:
    from neurox.data.extraction.transformers_extractor import extract_representations

    (folder / "sentences.txt").write_text("\n".join(map(" ".join, sentences)), encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()):
        extract_representations(
            DEFAULT_MODEL,
            str(folder / "sentences.txt"),
            str(folder / "neurox.hdf5"),
            device=str(resolve_device("auto")),
            aggregation="first",
            output_type="hdf5",
        )


def fastest_product() -> float:
    """FLOP/s of the best float32 back end, each sustained for two seconds."""
    rows, weight, bias = torch.randn(2048, 768), torch.randn(3072, 768), torch.zeros(3072)
    out = torch.empty(2048, 3072)
    products: list[Callable[[], object]] = [
        partial(torch.mm, rows, weight.T, out=out),
        partial(default_linear(weight, bias, False), rows),
        partial(np.matmul, rows.numpy(), weight.numpy().T, out=out.numpy()),
    ]
    if torch.backends.mkldnn.is_available():
        products.insert(0, partial(onednn_linear(weight, bias, False), rows))
    rates = []
    for product in products:
        product()
        start, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < 2:
            product()
            calls += 1
        rates.append(2 * rows.numel() * len(weight) * calls / seconds)
    return max(rates)


def _best_batch_size(sentences: Sentences, folder: Path) -> int:
    """Tried on neighbours in length, which pad as little as they will in the whole corpus."""
    middle = sorted(sentences, key=len)[len(sentences) // 2 :][:150]

    with_transformers(middle[:2], 64, folder)
    return quickest(BATCH_SIZES, lambda size: with_transformers(middle, size, folder))


def _work(sentences: Sentences) -> tuple[int, float]:
    """The tokens, and the operations that layerprobe really does on them: each distinct sentence
    once, and the last layer's queries and feed-forward part only at the words' first subwords."""
    tokenizer, dim, depth = AutoTokenizer.from_pretrained(DEFAULT_MODEL), 768, 12
    encoded = tokenizer(sentences, is_split_into_words=True).input_ids
    distinct = {tuple(ids): len(words) for ids, words in zip(encoded, sentences, strict=True)}
    operations = sum(
        depth * (24 * dim**2 * len(ids) + 4 * dim * len(ids) ** 2)
        - 18 * dim**2 * (len(ids) - words)
        for ids, words in distinct.items()
    )
    return sum(map(len, encoded)), operations
