"""Other columns of a stored table as its labels, groups or targets. It stays one corpus."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from features.corpora.labelling import Labelling, label_rows
from features.corpora.options import columns_by_role, option_for
from features.corpora.readers import targets
from features.corpora.readers.cells import find_column
from features.corpora.records import Layout
from features.corpora.splits import stable_hash
from features.corpora.tables import PLACE
from features.options import flag
from features.store.corpus import Corpus
from features.store.corpus_versions import task_sizes
from features.store.files import atomically, digest, write_manifest
from features.store.frames import write_frame
from features.store.layout import Store

CHOSEN = ("label", "group", *targets.ROLES)  # the roles that decide no sentence


def without_choice(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that decide the sentences."""
    choosing = set(map(option_for, CHOSEN))
    return {name: value for name, value in options.items() if name not in choosing}


def layout_for(corpus: Corpus, first: Layout, options: Mapping[str, Any]) -> Layout:
    roles = {role: name for role, name in first.roles.items() if role not in CHOSEN}
    if usual := find_column(first.header, "label"):
        roles["label"] = usual
    for role, given in columns_by_role(options).items():
        if role in CHOSEN:
            roles[role] = corpus.column_named(given, flag(option_for(role)))
    return replace(first, roles=roles)


def choose(store: Store, corpus: Corpus, first: Layout, layout: Layout, version: int) -> Corpus:
    """The corpus, which was read with `first`, with the examples that `layout` gives."""
    if layout == first:
        return corpus
    chosen = replace(corpus, choice=digest(version, layout.roles))
    if chosen.labels_folder.exists():
        return chosen
    found = label_rows(corpus.sentences, corpus.scan("words"), corpus.columns, layout, first)
    place = ["source", "line"]
    lost = corpus.left_out.join(corpus.sentences, on=place, how="anti", maintain_order="left")
    with store.lock("corpora"):
        if not chosen.labels_folder.exists():
            found = _with_free_ids(found, corpus.in_sql(), layout)
            _write(chosen, replace(found, left_out=pl.concat([lost, found.left_out])), layout)
    return chosen


def _with_free_ids(found: Labelling, shown: Corpus, layout: Layout) -> Labelling:
    """In SQL an `example_id` must not lead to another sentence, or another word of it."""
    both = pl.concat([found.examples, found.unlabelled]).join(shown.targets, on="example_id")
    place = [*PLACE, *(f"second_{name}" for name in PLACE)]
    elsewhere = pl.any_horizontal(pl.col(c).ne_missing(pl.col(f"{c}_right")) for c in place)
    elsewhere &= pl.col("word_id").is_not_null() & pl.col("word_id_right").is_not_null()
    if both.filter(elsewhere | (pl.col("sentence_id") != pl.col("sentence_id_right"))).is_empty():
        return found
    aims = [layout.roles[role] for role in targets.ROLES if role in layout.roles]
    column = "\0".join(aims) or layout.roles.get("label", "")
    moved = pl.col("example_id") + 10**9 * (1 + stable_hash(column, "ids") % 10**6)
    examples, unlabelled = (each.with_columns(moved) for each in (found.examples, found.unlabelled))
    return replace(found, examples=examples, unlabelled=unlabelled)


def _write(chosen: Corpus, found: Labelling, layout: Layout) -> None:
    first = replace(chosen, choice=None)
    notes = [note for note in first.stored_notes() if note.task is None] + found.notes
    about = {
        "number": len(first.choices()) + 1,
        "layout": asdict(layout),
        "published_splits": found.published_splits,
        "tasks": task_sizes(found.examples),
        "notes": list(map(asdict, notes)),
    }
    with atomically(chosen.labels_folder) as draft:
        for name in ("examples", "unlabelled", "left_out", "rows"):
            write_frame(getattr(found, name), draft / f"{name}.parquet")
        write_manifest(draft / "manifest.json", about)
