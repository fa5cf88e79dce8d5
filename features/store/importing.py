"""From a corpus's name or path to its stored tables, reading files only when they changed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import count
from os.path import commonpath
from pathlib import Path
from typing import Any

from features.corpora.options import ReadOptions
from features.corpora.reading import corpus_files, read_corpus
from features.corpora.records import Sentence, Word
from features.corpora.tables import Tables
from features.corpora.tabulate import tabulate
from features.errors import UserError
from features.messages import counted, notice
from features.store.corpus import SAMPLE, Corpus, content_hash, write_tables
from features.store.corpus_names import CorpusEntry, corpus_entries
from features.store.files import digest, digest_files
from features.store.layout import Store

# Raise this when the same files, or the sample's grammar, give other tables.
READING_VERSION = 1

_NAME = re.compile(r"\w[\w.-]{0,63}")


def open_corpus(store: Store, name_or_path: str, options: ReadOptions) -> Corpus:
    if name_or_path == SAMPLE:
        return _sample(store)
    entries, path = corpus_entries(store), Path(name_or_path).expanduser()
    if entry := entries.get(name_or_path):
        if path.exists() and entry.paths != _spelled(store, [path]):
            notice(f"Using the stored corpus {entry.name}. For the path, write ./{entry.name}")
        return _reopen(store, entry, options)
    if name_or_path and path.exists():
        return import_files(store, [path], options)
    raise UserError(
        f"No corpus is called {name_or_path!r}, and no file or folder either. Stored corpora: "
        f"{', '.join(sorted({SAMPLE, *entries}))}. Give a path, or see `probe data fetch --help`."
    )


def add_corpus(store: Store, name: str, paths: Sequence[Path], options: ReadOptions) -> Corpus:
    if not _NAME.fullmatch(name) or name.lower() == SAMPLE:
        raise UserError(
            f"A corpus cannot be called {name!r}. Choose up to 64 letters, digits, '_', '-' and "
            f"'.', starting with a letter or digit, other than {SAMPLE!r}."
        )
    return import_files(store, paths, options, name)


def corpus_of_text(store: Store, text: str) -> Corpus:
    """A corpus of one sentence, whose words are separated by white space."""
    words = [Word(form) for form in text.split()]
    if not words:
        raise UserError("The sentence is empty. Give at least one word.")
    tables = tabulate([Sentence(words, text, source="", line=1)], "text")
    content = content_hash(tables)
    with store.lock("corpora"):
        return _save(store, CorpusEntry(f"sentence-{content[:8]}", content), tables)


def _sample(store: Store) -> Corpus:
    from features.corpora.sample.corpus import sample_records

    version, entry = digest(READING_VERSION), corpus_entries(store).get(SAMPLE)
    if entry and version in entry.digests and entry.folder(store).exists():
        return Corpus(SAMPLE, entry.folder(store))
    tables = tabulate(sample_records(), SAMPLE)
    with store.lock("corpora"):
        return _save(store, CorpusEntry(SAMPLE, content_hash(tables), digests=[version]), tables)


def _reopen(store: Store, entry: CorpusEntry, options: ReadOptions) -> Corpus:
    """A named corpus follows its files, and outlives them."""
    paths = [store.home / path for path in entry.paths]
    wanted = {**entry.options, **_chosen(options)}
    if paths and all(path.exists() for path in paths):
        name = entry.name if wanted == entry.options else None
        return import_files(store, paths, ReadOptions(**wanted, strict=options.strict), name)
    corpus = Corpus(entry.name, entry.folder(store))
    if wanted != entry.options or (options.strict and _has_malformed_rows(corpus)):
        raise UserError(
            f"The files of {entry.name} are gone ({', '.join(entry.paths)}), so it cannot be read "
            f"with these options. Add them again: probe data add {entry.name} PATH"
        )
    if gone := next((path for path in paths if not path.exists()), None):
        notice(f"{gone} is gone. Using the corpus {entry.name} as it was last read.")
    return corpus


def import_files(
    store: Store, paths: Sequence[Path], options: ReadOptions, name: str | None = None
) -> Corpus:
    """Without a name, the corpus takes that of its earlier version, its twin, or its path."""
    files = corpus_files(paths)
    # A folder's name can name a task, so it is part of what was read.
    folders = [file.absolute().parent.name for file in files]
    seen = digest(READING_VERSION, digest_files(files), folders, _chosen(options))
    spelled = _spelled(store, paths)
    for entry in sorted(corpus_entries(store).values(), key=lambda each: each.paths != spelled):
        asked_for = name is None or (entry.name, entry.paths) == (name, spelled)
        if asked_for and seen in entry.digests and entry.folder(store).exists():
            corpus = Corpus(entry.name, entry.folder(store))
            if not (options.strict and _has_malformed_rows(corpus)):
                return _known_as(store, entry, spelled)

    tables = read_corpus(paths, options)
    entry = CorpusEntry(name or "", content_hash(tables), spelled, _chosen(options), [seen])
    with store.lock("corpora"):
        entries = corpus_entries(store)
        entry = replace(entry, name=name or _earlier_name(entries.values(), entry) or "")
        twin = next((other for other in entries.values() if other.hash == entry.hash), None)
        if twin and not entry.name and twin.folder(store).exists():
            replace(twin, digests=[*twin.digests, seen]).save(store)
            return _known_as(store, twin, spelled)
        entry = replace(
            entry,
            name=entry.name
            or _free_name(Path(commonpath([path.resolve() for path in paths])), entries),
        )
        if (earlier := entries.get(entry.name)) and earlier.hash != entry.hash:
            notice(
                f"The corpus {entry.name} has changed. In SQL, its earlier version and the runs "
                f"on it are now called {entry.name}@{earlier.hash[:8]}."
            )
        corpus = _save(store, entry, tables)
    sentences = counted(corpus.select_sentences().height, "sentence")
    notice(f"Read {sentences} ({tables.format} format) as the corpus {entry.name}.")
    return corpus


def _known_as(store: Store, entry: CorpusEntry, spelled: list[str]) -> Corpus:
    if entry.paths != spelled:
        notice(
            f"{', '.join(spelled)} has the same content as the stored corpus {entry.name}, "
            "so results carry that name, and notes cite its files."
        )
    return Corpus(entry.name, entry.folder(store))


def _save(store: Store, entry: CorpusEntry, tables: Tables) -> Corpus:
    write_tables(tables, entry.folder(store))
    entry.save(store)
    return Corpus(entry.name, entry.folder(store))


def _earlier_name(entries: Collection[CorpusEntry], new: CorpusEntry) -> str | None:
    same_source = (old for old in entries if (old.paths, old.options) == (new.paths, new.options))
    return next((old.name for old in same_source), None)


def _free_name(path: Path, taken: Collection[str]) -> str:
    stem = re.sub(r"[^\w-]+", "_", path.resolve().name.split(".")[0]).strip("_-")[:56] or "corpus"
    # Some file systems ignore letter case.
    folded = {name.casefold() for name in (SAMPLE, *taken)}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name.casefold() not in folded)


def _spelled(store: Store, paths: Sequence[Path]) -> list[str]:
    absolute = [path.resolve() for path in paths]
    return [
        str(path.relative_to(store.home) if path.is_relative_to(store.home) else path)
        for path in absolute
    ]


def _chosen(options: ReadOptions) -> dict[str, Any]:
    """The options that change what is read."""
    return {name: value for name, value in asdict(options).items() if value and name != "strict"}


def _has_malformed_rows(corpus: Corpus) -> bool:
    return bool(corpus.left_out["malformed"].any())
