"""Reading vectors, starting a command, and querying a large store. The vectors are synthetic."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.commands import probe, python
from benchmarks.timing import race
from features import Workspace
from features.building.passes import store_block
from features.building.provide import missing, provide
from features.extraction.requests import Extracted
from features.settings import Settings
from features.study import Study
from features.whole_corpus import whole_corpus_need


def reading(folder: Path, count: int, rounds: int) -> None:
    workspace = _synthetic(folder, count, words=20, layer="8")
    vectors = workspace.vectors(corpus="lines", layer=8)
    matrix = vectors.matrix(8)
    np.save(folder / "matrix.npy", matrix)
    contestants = {
        "numpy.load": partial(np.load, folder / "matrix.npy"),
        "layerprobe, checksums included": partial(vectors.matrix, 8),
    }
    race(f"One layer of {count:,} vectors into NumPy", contestants, 3 * rounds)
    size = workspace.sql("select bytes from feature_sets").item()
    print(f"  the files are {size / matrix.nbytes - 1:.2%} larger than the raw numbers")


def starting(folder: Path, rounds: int) -> None:
    _synthetic(folder, 2000, words=20, layer="0-12")
    query = "select layer, count(*) from activations group by 1"
    contestants = {
        "import duckdb, polars": partial(python, folder, "-c", "import duckdb, polars"),
        "probe --help": partial(probe, folder, "--help"),
        "probe sql, a small query": partial(probe, folder, "sql", query),
    }
    race("Starting a command", contestants, 3 * rounds)


def many_shards(folder: Path, shards: int, rounds: int) -> None:
    # Long sentences make many blocks of few vectors: here it is the files that count.
    workspace = _synthetic(folder, -(-shards // 13) * 16, words=256, layer="0-12")
    stored = workspace.sql("select shards from feature_sets").item()
    query = "select avg(vector[1]) from activations where layer = 8"
    contestants = {
        "probe features list": partial(probe, folder, "features", "list"),
        "probe sql, one layer's vectors": partial(probe, folder, "sql", query),
        "probe features build, nothing to do": partial(
            probe, folder, "features", "build", "--corpus", "lines"
        ),
    }
    race(f"A store of {stored:,} shards", contestants, rounds)


def scaling(folder: Path, corpus: str, count: int) -> None:
    """Real BERT, every word at every layer, on a corpus and on one ten times its size."""
    lines = Workspace(folder).corpus(corpus).select_sentences(10 * count).sort("sort_key")["text"]
    print("\nTen times the corpus, as whole commands")
    for sentences in (lines.gather_every(10), lines):
        (path := folder / f"lines-{sentences.len()}.txt").write_text("\n".join(sentences), "utf-8")
        started = os.times().elapsed
        peak = probe(folder, "features", "build", "--corpus", str(path), "--unit", "word")
        seconds, words = os.times().elapsed - started, len(path.read_text("utf-8").split())
        size = f"{sentences.len():6,} sentences, {words:7,} words"
        print(f"  {size}: {seconds:6.1f} s, peak {peak / 1e9:.2f} GB", flush=True)
        probe(folder, "features", "rm", "--all")


def _synthetic(folder: Path, sentences: int, words: int, layer: str) -> Workspace:
    """A workspace with random [CLS] vectors for the corpus `lines`."""
    folder.mkdir(exist_ok=True)
    text = "".join(f"{number}{' word' * (words - 1)}\n" for number in range(sentences))
    (folder / "lines.txt").write_text(text)
    workspace = Workspace(folder)
    study = Study(workspace.store, Settings(corpus=str(folder / "lines.txt"), layer=layer))
    need, random = whole_corpus_need(study, "hidden", "cls"), np.random.default_rng(0)
    for block in missing(workspace.store, [need]):
        (part,) = block.parts
        shape = len(part.items), need.model.info.dim
        vectors = {layer: random.random(shape, np.float32) for layer in need.layers}
        readings = np.arange(len(part.items), dtype=np.int32)
        store_block(part, list(part.items.values()), Extracted(readings, vectors))
    provide(workspace.store, [need], "cpu")  # as a build ends
    return workspace
