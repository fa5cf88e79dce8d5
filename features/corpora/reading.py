"""From paths to a corpus: find the files, tell their format, read them, check the result."""

import gc
import hashlib
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from features.corpora.decoding import CorpusFile
from features.corpora.derive.tasks import with_derived_tasks
from features.corpora.formats import FORMATS, detect
from features.corpora.labelling import with_labels
from features.corpora.options import ReadOptions, option_for
from features.corpora.pairs import table_pairs
from features.corpora.records import TABLE, Note, Record
from features.corpora.tables import Tables
from features.corpora.tabulate import tabulate
from features.corpora.unpacking import is_data, members
from features.errors import UserError
from features.messages import counted
from features.options import flag

SHOWN_ROWS = 5


def corpus_files(paths: Sequence[Path], format: str | None = None) -> list[Path]:
    """Every file whose bytes decide the corpus, in reading order. None is opened."""
    formats = [FORMATS[format]] if format else FORMATS.values()
    files = []
    for file in (file for path in paths for file in _walk(path)):
        files += sorted([file, *(other for each in formats for other in each.companions(file))])
    return list({file.resolve(): file for file in files}.values())


def read_corpus(paths: Sequence[Path], options: ReadOptions = ReadOptions()) -> Tables:  # noqa: B008
    """Read files and folders of one format, which is detected unless `options` names it."""
    _check_options(options)
    where = ", ".join(map(str, paths))
    files, notes = _files_with_data(corpus_files(paths, options.corpus_format), options)
    if not files:
        raise UserError(f"There is no text in {where}. Give a file or folder with sentences.")
    format = TABLE if options.alternating else options.corpus_format or detect(files)
    for name in [*map(option_for, options.named_columns()), "join_by"]:
        if format != TABLE and getattr(options, name):
            raise UserError(
                f"{flag(name)} is for tables, but {where} is read as {format}. "
                "Leave it out, or give --corpus-format table."
            )
    if options.sheet and not any(file.container == "workbook" for file in files):
        raise UserError(f"--sheet is for Excel workbooks, and {where} is not one. Leave it out.")
    on_encodings = (note for file in files for note in file.notes())
    records: Iterable[Record] = chain(notes, FORMATS[format].read(files), on_encodings)
    if FORMATS[format].is_annotated:
        with _collector_paused():
            tables = tabulate(with_derived_tasks(records), format)
    else:
        tables = tabulate(records, format)
    _refuse_bad_corpus(tables, where)
    if layout := tables.layout:
        if "bad" in layout.roles or options.alternating:
            tables = replace(tables, pairs=table_pairs(tables, layout, options.alternating))
        tables = with_labels(tables, layout) if format == TABLE else replace(tables, layout=None)
    if options.strict:
        refuse_malformed(tables.left_out)
    return tables


def corpora_in(folder: Path) -> dict[tuple[str, Path], list[Path]]:
    """The files of each corpus under a folder, by its format and its own folder."""
    corpora = defaultdict(list)
    for path in corpus_files([folder]):
        with suppress(UserError):  # a file of no clear format belongs to no corpus
            if files := _files_with_data([path], ReadOptions())[0]:
                format = detect(files)
                corpora[format, path.parents[FORMATS[format].folders_below_root]].append(path)
    return corpora


def _walk(path: Path) -> list[Path]:
    try:
        if path.is_file():
            return [path]
        if not path.is_dir():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise UserError(f"{path} {problem}. Give the path of a corpus file or folder.")
        inside = [child for child in sorted(path.iterdir()) if is_data(Path(child.name))]
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    above = {folder.resolve() for folder in (path, *path.parents)}  # a link may lead back up
    return [file for child in inside if child.resolve() not in above for file in _walk(child)]


def _check_options(options: ReadOptions) -> None:
    if options.corpus_format not in (None, *FORMATS):
        raise UserError(
            f"--corpus-format takes one of {', '.join(sorted(FORMATS))}; "
            f"got {options.corpus_format!r}."
        )
    if options.alternating and (options.good_column or options.bad_column):
        raise UserError(
            "--alternating reads both sentences of a pair from one column. Name it with "
            "--text-column, and leave out --good-column and --bad-column."
        )
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding or "utf-8")
    except LookupError as error:
        raise UserError(
            f"--encoding takes a name such as utf-8, latin-2 or shift_jis; "
            f"got {options.encoding!r}."
        ) from error


@contextmanager
def _collector_paused() -> Iterator[None]:
    """An annotated corpus is held whole, and Python would search it for cycles again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _files_with_data(
    paths: list[Path], options: ReadOptions
) -> tuple[list[CorpusFile], list[Note]]:
    """Without empty files and copies, such as the `.txt` that SNLI and UD ship beside the data."""
    found = [CorpusFile(member, options) for path in paths for member in members(path)]
    real = {(f.folder, f.stem): f.name for f in found if f.suffix in (".jsonl", ".conllu")}
    files, notes = [], []
    namesakes: dict[str, list[CorpusFile]] = defaultdict(list)
    for file in sorted(found, key=lambda file: file.member.entry is not None):
        namesakes[file.stem + file.suffix].append(file)
    copies = {copy: first for same in namesakes.values() for copy, first in _copies(same)}
    for file in found:
        if file.suffix == ".txt" and (twin := real.get((file.folder, file.stem))):
            notes.append(Note(f"{file.name} was skipped, as a copy of {twin}."))
        elif first := copies.get(file):
            copy, original = _name_in_archive(file), _name_in_archive(first)
            notes.append(Note(f"{copy} was skipped, as a copy of {original}."))
        elif file.name == "state.json" and '"_data_files"' in file.text(200):
            continue  # of `save_to_disk`
        elif file.container or file.head:
            files.append(file)
        else:
            notes.append(Note(f"{file.name} is empty."))
    return files, notes


def _copies(namesakes: list[CorpusFile]) -> Iterator[tuple[CorpusFile, CorpusFile]]:
    """A download left beside what was unpacked from it would double every row."""
    firsts: dict[bytes, CorpusFile] = {}
    for file in namesakes if len(namesakes) > 1 else ():
        with file.member.open() as stream:
            content = hashlib.file_digest(stream, "sha256").digest()
        first = firsts.setdefault(content, file)
        # Equal files in different folders may serve different tasks.
        if first is not file and (first.folder == file.folder or _is_unpacked(first, file)):
            yield file, first


def _is_unpacked(loose: CorpusFile, packed: CorpusFile) -> bool:
    return loose.member.entry is None and packed.member.entry is not None


def _name_in_archive(file: CorpusFile) -> str:
    return f"{file.name} in {file.member.path.name}" if file.member.entry else file.name


def _refuse_bad_corpus(tables: Tables, where: str) -> None:
    usable, lost = tables.sentences["origin_id"].null_count(), tables.left_out
    if FORMATS[tables.format].is_annotated:  # a derived task loses no row of the file
        lost = lost.filter(pl.col("task").is_null())
    malformed = lost.filter("malformed")
    if usable and 2 * malformed.height <= usable + lost.height:
        return
    problem = "mostly malformed rows" if usable else "no usable sentence"
    first = _described(malformed.vstack(lost).head(1))
    example = f" The first: {first[0]}." if first else ""
    raise UserError(
        f"Read as {tables.format}, {where} has {problem}.{example} "
        "Fix the file, or name its format with --corpus-format."
    )


def refuse_malformed(left_out: pl.DataFrame) -> None:
    bad = left_out.filter(pl.col("malformed"))
    if bad.height:
        lines = [f"  {row}" for row in _described(bad.head(SHOWN_ROWS))]
        if bad.height > SHOWN_ROWS:
            lines.append(f"  and {bad.height - SHOWN_ROWS:,} more")
        raise UserError(
            f"The corpus has {counted(bad.height, 'malformed row')}:\n" + "\n".join(lines) + "\n"
            "Fix them, or leave out --strict to read the rest."
        )


def _described(left_out: pl.DataFrame) -> list[str]:
    lines = []
    for task, _, reason, source, line, text in left_out.rows():
        shown = repr(text[:80]) + ("…" if len(text) > 80 else "")
        of_task = f" (task {task})" if task else ""  # X-Probe's files share their names
        lines.append(f"{source}, line {line}: {reason}: {shown}{of_task}")
    return lines
