"""From a corpus's name or path to its stored tables, reading files only when they changed."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import count
from os.path import commonpath
from pathlib import Path
from typing import Any

from features.corpora.options import ReadOptions, options_naming
from features.corpora.reading import corpus_files, read_corpus, refuse_malformed
from features.corpora.sources import SOURCES
from features.corpora.tables import Tables
from features.corpora.tabulate import tabulate
from features.errors import UserError
from features.messages import counted, tell
from features.store.choices import CHOSEN, choose, layout_for, without_choice
from features.store.corpus import SAMPLE, Corpus
from features.store.corpus_versions import (
    CorpusEntry,
    content_of,
    corpus_entries,
    has_content,
    hash_for,
    write_version,
)
from features.store.files import digest, digest_files
from features.store.layout import Store

# Raise this when the same files, or the sample's grammar, give other tables.
READING_VERSION = 4

_NAME = re.compile(r"\w[\w.-]{0,63}")
_CORPUS_OBJECT = re.compile(rf"({_NAME.pattern})@([0-9a-f]{{16}})(?:@([0-9a-f]{{16}}))?")


def open_corpus(store: Store, name_or_path: str, options: ReadOptions) -> Corpus:
    if given := _CORPUS_OBJECT.fullmatch(name_or_path):
        return _of_object(store, given[1], given[2], given[3], options)
    if name_or_path == SAMPLE:
        return _sample(store)
    entries, path = corpus_entries(store), Path(name_or_path).expanduser()
    if entry := entries.get(name_or_path):
        if path.exists() and entry.paths != _stored_paths(store, [path]):
            tell(
                f"Using the stored corpus {entry.name}. For the file or folder of that name, write "
                f"./{entry.name}",
                level="status",
            )
        return _reopen(store, entry, options)
    if name_or_path and path.exists():
        host = _host_of(store, path, _given_options(options))
        return (
            _choosing(store, host, [path], options)
            if host
            else import_files(store, [path], options)
        )
    if name_or_path in SOURCES:
        raise UserError(
            f"The corpus {name_or_path} is not in this workspace ({store.home}). Download it with "
            f"`probe data fetch {name_or_path}`."
        )
    raise UserError(
        f"No corpus, file or folder is called {name_or_path!r}. The workspace {store.home} has: "
        f"{', '.join(sorted({SAMPLE, *entries}))}. Give one of these, or a path."
    )


def _of_object(
    store: Store, name: str, content: str, choice: str | None, options: ReadOptions
) -> Corpus:
    """From what `str` makes of a `Corpus`."""
    entry = corpus_entries(store).get(name)
    if not entry or entry.hash != content:
        raise UserError(
            f"This Corpus object is not the corpus {name} of the workspace {store.home}. Either "
            "the corpus has changed, or the object comes from another workspace. Open it again "
            "with workspace.corpus(), or pass its own workspace."
        )
    layout = choice and Corpus(name, entry.folder(store), choice).layout
    roles = layout.roles if layout else {}
    chosen: dict[str, Any] = options_naming({role: roles[role] for role in CHOSEN if role in roles})
    wanted = ReadOptions(**chosen | _given_options(options), strict=options.strict)
    return open_corpus(store, name, wanted)


def add_corpus(store: Store, name: str, paths: Sequence[Path], options: ReadOptions) -> Corpus:
    check_name(name)
    return import_files(store, paths, options, name)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name.lower() == SAMPLE:
        raise UserError(
            f"A corpus cannot be called {name!r}. Choose up to 64 letters, digits, '_', '-' and "
            f"'.', starting with a letter or digit, other than {SAMPLE!r}."
        )


def as_name(text: str) -> str:
    """As a corpus's name."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:56] or "corpus"


def is_corpus_file(store: Store, path: Path) -> bool:
    """Whether a stored corpus follows this file, or a folder that holds it."""
    places = set(_stored_paths(store, [path, *path.resolve().parents]))
    entries = corpus_entries(store).values()
    return path.exists() and any(places.intersection(entry.paths) for entry in entries)


def _sample(store: Store) -> Corpus:
    from features.corpora.sample.corpus import sample_records

    digests, entry = _reading_digests(), corpus_entries(store).get(SAMPLE)
    if entry and entry.was_read_from(_up_to_date(digests, store), store):
        return Corpus(SAMPLE, entry.folder(store))
    content = content_of(tables := tabulate(sample_records(), SAMPLE))
    with store.lock("corpora"):
        entry = CorpusEntry(SAMPLE, hash_for(store.corpora / SAMPLE, content), digests=digests[:1])
        return save_corpus(store, entry, tables, content)


def _reading_digests(*inputs: object) -> list[str]:
    """Of reading these inputs now, and with each earlier READING_VERSION."""
    return [digest(version, *inputs) for version in range(READING_VERSION, 0, -1)]


def _up_to_date(digests: list[str], store: Store) -> list[str]:
    """A read-only store makes do with what was read earlier."""
    return digests[:1] if os.access(store.corpora, os.W_OK) else digests


def _reopen(store: Store, entry: CorpusEntry, options: ReadOptions) -> Corpus:
    """A named corpus follows its files, and outlives them."""
    paths = [store.home / path for path in entry.paths]
    wanted = {**entry.options, **_given_options(options)}
    options = ReadOptions(**wanted, strict=options.strict)
    corpus = Corpus(entry.name, entry.folder(store))
    only_chooses = corpus.is_table and without_choice(wanted) == without_choice(entry.options)
    if paths and all(path.exists() for path in paths):
        if wanted == entry.options:
            return import_files(store, paths, options, entry.name)
        others = corpus_entries(store).values()
        if only_chooses and not _earlier_name(others, replace(entry, options=wanted)):
            return _choosing(store, entry, paths, options)
        return import_files(store, paths, options)
    first = corpus.layout if only_chooses else None
    if first:
        corpus = choose(store, corpus, first, layout_for(corpus, first, wanted), READING_VERSION)
    if (wanted != entry.options and not first) or (options.strict and _has_malformed_rows(corpus)):
        raise UserError(
            f"The files of {entry.name} are gone ({', '.join(entry.paths)}), so it cannot be read "
            f"with these options. Add them again: probe data add {entry.name} PATH"
        )
    if gone := next((path for path in paths if not path.exists()), None):
        tell(f"{gone} is gone. Using the corpus {entry.name} as it was last read.", level="status")
    return corpus


def _host_of(store: Store, path: Path, given: dict[str, Any]) -> CorpusEntry | None:
    """The stored table among whose columns the options choose, unless they have their own."""
    stored_paths = _stored_paths(store, [path])
    alike = [
        entry
        for entry in corpus_entries(store).values()
        if without_choice(entry.options) == without_choice(given)
        and entry.folder(store).exists()
        and Corpus(entry.name, entry.folder(store)).is_table
    ]
    found = [entry for entry in alike if entry.paths == stored_paths]
    if not found and any(entry.options != given for entry in alike):  # the file may have moved
        content = _digest_of_files([path])
        found = [e for e in alike if e.was_read_from(_reading_digests(*content, e.options), store)]
    if any(entry.options == given for entry in found):
        return None
    return min(found, key=lambda entry: len(entry.options), default=None)


def _choosing(
    store: Store, host: CorpusEntry, paths: Sequence[Path], options: ReadOptions
) -> Corpus:
    """The table `host`, as its files are now, with the columns that `options` choose."""
    name = host.name if host.paths == _stored_paths(store, paths) else None
    try:
        corpus = import_files(store, paths, ReadOptions(**host.options), name)
    except UserError:  # the columns that it was first read with may be gone
        return import_files(store, paths, options, name)
    if not (first := corpus.layout):  # its columns were not stored, and it cannot be read anew
        return import_files(store, paths, options)
    layout = layout_for(corpus, first, _given_options(options))
    corpus = choose(store, corpus, first, layout, READING_VERSION)
    if options.strict:
        refuse_malformed(corpus.left_out)
    return corpus


def _digest_of_files(paths: Sequence[Path]) -> tuple[object, list[str]]:
    files = corpus_files(paths)
    # A folder's name can name a task, so it is part of what was read.
    return digest_files(files), [file.absolute().parent.name for file in files]


def import_files(
    store: Store, paths: Sequence[Path], options: ReadOptions, name: str | None = None
) -> Corpus:
    """Without a name, the corpus takes that of its earlier version, its twin, or its path."""
    given, stored_paths = _given_options(options), _stored_paths(store, paths)
    digests = _reading_digests(*_digest_of_files(paths), given)
    known = [
        entry
        for entry in corpus_entries(store).values()
        if (name is None or (entry.name, entry.paths) == (name, stored_paths))
        and entry.was_read_from(digests, store)
        and not (options.strict and _has_malformed_rows(Corpus(entry.name, entry.folder(store))))
    ]
    known.sort(key=lambda entry: entry.paths != stored_paths)
    for entry in known:
        if entry.was_read_from(_up_to_date(digests, store), store):
            return _under_stored_name(store, entry, stored_paths)
    try:
        tables = read_corpus(paths, options)
    except UserError as error:
        if not known:
            raise
        tell(
            f"{error}\nUsing the corpus {known[0].name} as an earlier layerprobe read it.",
            level="status",
        )
        return _under_stored_name(store, known[0], stored_paths)
    content = content_of(tables)
    entry = CorpusEntry(name or "", content, stored_paths, given, digests[:1])
    with store.lock("corpora"):
        entries = corpus_entries(store)
        name = name or _earlier_name(entries.values(), entry)
        twins = (other for other in entries.values() if has_content(other.folder(store), content))
        if not name and (twin := next(twins, None)):
            replace(twin, digests=[*twin.digests, digests[0]]).save(store)
            return _under_stored_name(store, twin, stored_paths)
        name = name or _free_name(Path(commonpath([path.resolve() for path in paths])), entries)
        _check_own_folder(store, name, entries)
        entry = replace(entry, name=name, hash=hash_for(store.corpora / name, content))
        if (earlier := entries.get(name)) and earlier.hash != entry.hash:
            tell(
                f"The corpus {name} has changed. In SQL, its earlier version and the runs "
                f"on it are now called {name}@{earlier.hash[:8]}.",
                level="status",
            )
        corpus = save_corpus(store, entry, tables, content)
    sentences = counted(corpus.originals("sentence_id").height, "sentence")
    tell(f"Read {sentences} ({corpus.format} format) as the corpus {name}.", level="status")
    return corpus


def _check_own_folder(store: Store, name: str, taken: Collection[str]) -> None:
    if name not in taken and (store.corpora / name / "manifest.json").exists():
        raise UserError(
            f"On this file system, {name} is the same name as that of a stored corpus, which it "
            "would replace. Spell it as `probe data list` does, or choose another."
        )


def _under_stored_name(store: Store, entry: CorpusEntry, stored_paths: list[str]) -> Corpus:
    if entry.paths != stored_paths:
        tell(
            f"{', '.join(stored_paths)} has the same content as the stored corpus {entry.name}. "
            "That corpus is used, so results and messages show its name and its files.",
            level="status",
        )
    return Corpus(entry.name, entry.folder(store))


def save_corpus(store: Store, entry: CorpusEntry, tables: Tables, content: str) -> Corpus:
    write_version(tables, content, entry.folder(store))
    entry.save(store)
    return Corpus(entry.name, entry.folder(store))


def _earlier_name(entries: Collection[CorpusEntry], new: CorpusEntry) -> str | None:
    same_source = (old for old in entries if (old.paths, old.options) == (new.paths, new.options))
    return next((old.name for old in same_source), None)


def _free_name(path: Path, taken: Collection[str]) -> str:
    stem = as_name(path.resolve().name.split(".")[0])
    # Some file systems ignore letter case.
    folded = {name.casefold() for name in (SAMPLE, *taken)}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name.casefold() not in folded)


def _stored_paths(store: Store, paths: Sequence[Path]) -> list[str]:
    absolute = [path.resolve() for path in paths]
    return [
        str(path.relative_to(store.home) if path.is_relative_to(store.home) else path)
        for path in absolute
    ]


def _given_options(options: ReadOptions) -> dict[str, Any]:
    """The options that change what is read."""
    given = asdict(options).items()
    return {name: value for name, value in given if value not in (None, "") and name != "strict"}


def _has_malformed_rows(corpus: Corpus) -> bool:
    return bool(corpus.left_out["malformed"].any())
