"""Builds with BERT: again after a small change, and as a whole command."""

import shutil
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import by_hand
from benchmarks.commands import probe, python
from benchmarks.timing import check_equal, race, race_to_equal
from features import Workspace
from features.extraction.extractor import Extractor
from features.settings import DEFAULT_MODEL
from features.store.files import remove

BATCH_TOKENS = 1024 if by_hand.DEVICE == "cpu" else 16384


def lines_of(folder: Path, corpus: str, count: int) -> list[str]:
    """Distinct sentences, with one space between their words."""
    stored = Workspace(folder / "source").corpus(corpus)
    words = stored.words.join(stored.select_sentences()["sentence_id", "sort_key"], "sentence_id")
    forms = words.sort("sort_key", "sentence_id", "word_id").group_by(
        "sentence_id", maintain_order=True
    )
    return list(dict.fromkeys(map(" ".join, forms.agg("form")["form"])))[:count]


def without_features(home: Path) -> Workspace:
    for folder in ("features", "vectors"):
        shutil.rmtree(home / "store" / folder, ignore_errors=True)
    return Workspace(home)


def again(folder: Path, corpus: str, count: int, rounds: int) -> None:
    changed = max(1, count // 100)
    lines, half = lines_of(folder, corpus, count + changed), count // 2
    tables = {"before": lines[:count], "after": lines[changed:]}
    tables |= {"left": tables["after"][:half], "right": tables["after"][half:]}
    for name, rows in tables.items():
        (folder / f"{name}.txt").write_text("\n".join(rows), "utf-8")
    inputs: dict[str, int] = {}

    def build(home: Path, table: str) -> np.ndarray:
        return Workspace(home).vectors(corpus=folder / f"{table}.txt", unit="word").matrix(12)

    def after(name: str, *built: str) -> Callable[[], np.ndarray]:
        for table in built:
            build(folder / name, table)
        (store := folder / name / "store").mkdir(parents=True, exist_ok=True)
        kept = set(store.rglob("*"))

        def contestant() -> np.ndarray:
            for each in sorted(set(store.rglob("*")) - kept):
                remove(each)
            with patch.object(Extractor, "run", autospec=True, side_effect=Extractor.run) as run:
                matrix = build(folder / name, "after")
            inputs[name] = sum(len(call.args[1].sequences) for call in run.call_args_list)
            return matrix

        return contestant

    starts = {"after 1% changed": ["before"], "joined from two": ["left", "right"], "first": []}
    contestants = {name: after(name, *built) for name, built in starts.items()}
    race_to_equal(f"Build {count:,} sentences again: every word, 13 layers", contestants, rounds)
    print("  inputs that reached the model:", ", ".join(str(inputs[name]) for name in starts))


def whole_command(folder: Path, corpus: str, count: int, rounds: int) -> None:
    (path := folder / "lines.txt").write_text("\n".join(lines_of(folder, corpus, count)), "utf-8")
    home = folder / "home"

    def ours() -> None:
        shutil.rmtree(home, ignore_errors=True)
        probe(home, "features", "build", "--corpus", path, "--unit", "word")

    contestants = {
        "probe features build": ours,
        "the hand-batched script": lambda: python(
            home, by_hand.__file__, DEFAULT_MODEL, path, BATCH_TOKENS, folder
        ),
    }
    Workspace(folder / "source").vectors(corpus=path, limit=1)  # a download is no part of the race
    race(
        f"Build {count:,} sentences as a whole command: every word, 13 layers", contestants, rounds
    )
    order = np.lexsort(np.load(folder / "places.npy").T[::-1])
    stored = Workspace(home).vectors(corpus=path, unit="word").matrix(12)
    check_equal([stored, np.load(folder / "layer-12.npy")[order]])
