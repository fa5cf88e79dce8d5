"""Corpora keep their names and hashes. Format 1 lacked offsets, a table's columns, and pairs."""

from contextlib import suppress
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import polars as pl

from features.corpora.offsets import as_if_joined, find_words, note_on_replaced_texts
from features.corpora.options import ReadOptions
from features.corpora.reading import read_corpus
from features.corpora.records import Layout
from features.corpora.sample.corpus import sample_records
from features.corpora.splits import SPLITS, describe_completion
from features.corpora.tables import EXAMPLES, PAIRS, SCHEMAS, Tables, in_schema
from features.corpora.tabulate import tabulate
from features.errors import UserError
from features.messages import silence
from features.store.corpus import SAMPLE, Corpus
from features.store.corpus_versions import CONTENT, content_of, digest_content
from features.store.files import read_any_manifest, remove, write_manifest
from features.store.frames import read_frame, scan_frame, write_frame
from features.store.layout import Store
from features.store.migrations.manifests import old_manifests

_ON_SPLITS = {describe_completion(some) for size in range(3) for some in combinations(SPLITS, size)}
# What must be equal for files to be those that format 1 stored.
_OF_FORMAT_1 = {
    "sentences": ["sentence_id", "split", "text", "tree", "pair_start", "origin_id", "sort_key"],
    "words": ["sentence_id", "word_id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel"],
    "examples": ["task", "example_id", "sentence_id", "word_id", "end_word_id", "label", "split"],
}


def migrate(store: Store) -> None:
    for path, about in old_manifests(store.corpora, "*/[!.]*/manifest.json"):
        _migrate_version(store, path.parent, about)
    for pattern in ("*/*/choices/[!.]*/manifest.json", "*/manifest.json"):
        for path, content in old_manifests(store.corpora, pattern):
            write_manifest(path, content)


def _migrate_version(store: Store, folder: Path, about: dict[str, Any]) -> None:
    entry_path = folder.with_name("manifest.json")
    entry = read_any_manifest(entry_path)[1] if entry_path.exists() else {}
    is_current = entry.get("hash") == folder.name
    remove(folder / "cache")
    about["notes"] = [{"about_splits": n["text"] in _ON_SPLITS, **n} for n in about["notes"]]
    lacks_rows, lacks_columns = about.pop("lacks_spare_rows", False), "content" not in about
    if lacks_rows and is_current:
        write_manifest(entry_path, entry | {"digests": []})
    is_incomplete = lacks_rows or lacks_columns
    tables = _read_again(store, folder, entry) if is_current and is_incomplete else None
    if lacks_columns and tables and _can_take(tables, store, folder):
        _add_what_the_files_have(tables, folder)
        about["layout"] = tables.layout and asdict(tables.layout)
    elif lacks_columns:
        about["notes"] += _add_offsets(folder)
    _add_absent_tables(folder)
    # With the content of its files, it keeps its hash when its next use reads those.
    about["content"] = content_of(tables) if tables else _stored_content(folder, about)
    write_manifest(folder / "manifest.json", about)


def _stored_content(folder: Path, about: dict[str, Any]) -> str:
    layout = Layout(**about["layout"]) if about.get("layout") else None
    stored = {name: scan_frame(folder / f"{name}.parquet") for name in CONTENT}
    return digest_content(stored, about["published_splits"], layout)


def _can_take(tables: Tables, store: Store, version: Path) -> bool:
    """Not more rows, and not where 0.2 built vectors on offsets that it found in the text."""
    if tables.sentences.height != Corpus(version.parent.name, version).size:
        return False
    indexes = store.features.glob(f"*/corpora/{version.parent.name}@{version.name}.parquet")
    sets = (read_any_manifest(index.parents[1] / "manifest.json")[1] for index in indexes)
    return all(each["extraction_version"] == 1 for each in sets)


def _read_again(store: Store, folder: Path, entry: dict[str, Any]) -> Tables | None:
    """The files' tables, if the files are there and still give what is stored.

    They may give more: 0.1 dropped a table's rows without a label, which are now numbered last.
    """
    paths = [store.home / path for path in entry["paths"]]
    with suppress(UserError, OSError), silence():
        if entry["name"] == SAMPLE:
            tables = tabulate(sample_records(), SAMPLE)
        elif paths and all(path.exists() for path in paths):
            tables = read_corpus(paths, ReadOptions(**entry["options"]))
        else:
            return None
        for name, columns in _OF_FORMAT_1.items():
            stored = read_frame(folder / f"{name}.parquet")[columns]
            if not stored.equals(getattr(tables, name)[columns].head(stored.height)):
                return None
        return tables if tables.examples.height == stored.height else None
    return None


def _add_what_the_files_have(tables: Tables, folder: Path) -> None:
    write_frame(tables.scan_words(), folder / "words.parquet")
    for name in ("sentences", "examples", "unlabelled", "columns", "pairs"):
        write_frame(getattr(tables, name), folder / f"{name}.parquet")


def _add_offsets(folder: Path) -> list[dict[str, Any]]:
    """As they are found in the stored text. Returns a note on texts that lack their words."""
    sentences, words = (_in_full(folder, name) for name in ("sentences", "words"))
    forms = words.group_by("sentence_id", maintain_order=True).agg("form")["form"]
    joined = forms.list.join(" ")
    spaced = sentences.with_columns(forms).filter(sentences["text"] != joined)
    ranges = {id_: find_words(*row) for id_, *row in spaced["sentence_id", "text", "form"].rows()}
    found = [(id_, at, *ends) for id_ in ranges for at, ends in enumerate(ranges[id_] or (), 1)]
    ids, ends = ["sentence_id", "word_id"], ["char_start", "char_end"]
    offsets = pl.DataFrame(found, words[ids + ends].schema, orient="row")
    words = as_if_joined(words).update(offsets, on=ids)
    is_lost = pl.col("sentence_id").is_in([id_ for id_ in ranges if not ranges[id_]])
    if replaced := sentences.filter(is_lost)["source", "line"].rows():
        write_frame(sentences["sentence_id", "text"], folder / "texts-as-written.parquet")
        sentences = sentences.with_columns(text=pl.when(is_lost).then(joined).otherwise("text"))
    starts = words.select("sentence_id", pair_start="word_id", pair_char_start="char_start")
    sentences = sentences.drop("pair_char_start").join(
        starts, on=["sentence_id", "pair_start"], how="left", maintain_order="left"
    )
    for name, rows in (("words", words), ("sentences", sentences)):
        write_frame(rows, folder / f"{name}.parquet")
    write_frame(_in_full(folder, "examples"), folder / "examples.parquet")
    return list(map(asdict, note_on_replaced_texts(replaced)))


def _in_full(folder: Path, table: str) -> pl.DataFrame:
    """With today's columns."""
    return in_schema(read_frame(folder / f"{table}.parquet"), SCHEMAS[table])


def _add_absent_tables(folder: Path) -> None:
    ids = scan_frame(folder / "sentences.parquet").select("sentence_id").collect()
    empty = {"unlabelled": EXAMPLES.to_frame(), "pairs": PAIRS.to_frame(), "columns": ids}
    for name, rows in empty.items():
        if not (path := folder / f"{name}.parquet").exists():
            write_frame(rows, path)
