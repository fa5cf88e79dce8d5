"""What a command costs to start, and as corpora and runs grow."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import corpora
from benchmarks.commands import probe, race_with_memory
from benchmarks.timing import race
from features import Workspace
from features.store.runs import new_run_id, stored_runs, writing_run


def small_run(folder: Path, rounds: int) -> None:
    run = partial(probe, folder, "run", "agreement", "--layer", "8")
    run()
    race("With the features built", {"probe run agreement --layer 8": run}, 3 * rounds)


def importing(folder: Path, rows: int, sentences: int, rounds: int) -> None:
    def add(file: Path) -> int:
        shutil.rmtree(folder / "home", ignore_errors=True)
        return probe(folder / "home", "data", "add", "large", file)

    for title, file in {
        f"Linzen's table, {rows:,} rows": corpora.write_linzen(folder / "a.tsv.gz", rows),
        f"CoNLL-U, {sentences:,} sentences": corpora.write_treebank(folder / "b.conllu", sentences),
    }.items():
        race_with_memory(f"Import {title}", {"probe data add": partial(add, file)}, rounds)


def limited(folder: Path, rows: int, limit: int, rounds: int) -> None:
    for name, write, ending in (
        ("agreement", corpora.write_linzen, "tsv.gz"),
        ("classify", corpora.write_labelled, "csv"),
    ):
        contestants = {}
        for size in (rows // 100, rows):
            home = folder / f"{name}-{size}"
            probe(home, "data", "add", "table", write(folder / f"table.{ending}", size))
            command = "run", name, "--corpus", "table", "--limit", limit
            contestants[f"{size:,} rows"] = partial(probe, home, *command)
        race_with_memory(f"{name} --limit {limit}: the first run", contestants, 1)
        race_with_memory(f"{name} --limit {limit}: with the features built", contestants, rounds)


def many_runs(folder: Path, count: int, rounds: int) -> None:
    probe(folder / "one", "run", "agreement", "--limit", 100)
    query = "select run_id, max(value) from results where metric = 'accuracy' group by 1"
    contestants = {}
    for runs in (count // 10, count):
        store = Workspace(shutil.copytree(folder / "one", folder / str(runs))).store
        (first,) = stored_runs(store)
        for _ in range(runs - 1):
            with writing_run(store, replace(first, run_id=new_run_id())) as draft:
                shutil.copytree(first.folder(store) / "views", draft / "views")
        contestants[f"{runs} runs"] = partial(probe, folder / str(runs), "sql", query)
    race("probe sql over the results", contestants, 3 * rounds)
