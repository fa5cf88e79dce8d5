"""A label for each sentence, in the layouts of SentEval and of X-Probe.

SentEval (Conneau et al. 2018) has split, label, …, sentence, and a file for each task. X-Probe
(Ravishankar et al. 2019) has sentence and label, in `<task>/{tr,va,te}.txt`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from features.corpora.decoding import CorpusFile, split_named
from features.corpora.readers.rows import (
    BadRow,
    check_not_totals,
    each_row,
    mostly,
    sentence_of,
    tab_fields,
)
from features.corpora.records import Example, LeftOut, Note, Record, Sentence, Split
from features.corpora.splits import SPLITS, fraction
from features.errors import UserError

COPY_SHARE = 0.9  # two splits are copies if each has this share of its sentences in the other

Row = tuple[Split | None, str, str]  # split, label, text
Parse = Callable[[CorpusFile, list[str]], Row]


def fits_senteval(file: CorpusFile) -> bool:
    if not split_named(file.head[0].split("\t")[0]) and len(tab_fields(file.head[0])) > 2:
        return False  # a header: this is a table whose first column is the split
    return mostly(file.head, lambda row: row.count("\t") > 1 and split_named(row.split("\t")[0]))


def fits_xprobe(file: CorpusFile) -> bool:
    # Under any other name, the first row might be a table's header.
    is_named = file.stem.lower() in ("tr", "va", "te")
    return is_named and mostly(file.head, lambda row: len(tab_fields(row)) == 2)


def read_senteval(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return _read_tasks(files, lambda file: file.stem, _senteval_row)


def read_xprobe(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return _read_tasks(files, _xprobe_task, _xprobe_row)


def _senteval_row(_: CorpusFile, fields: list[str]) -> Row:
    if len(fields) < 3:
        raise BadRow("not split, label and sentence with tabs between them")
    if not (split := split_named(fields[0])):
        raise BadRow("the split is not tr, va or te")
    return split, fields[1], fields[-1]


def _xprobe_row(file: CorpusFile, fields: list[str]) -> Row:
    if len(fields) != 2:
        raise BadRow("not sentence and label with a tab between them")
    return file.split, fields[1], fields[0]


def _xprobe_task(file: CorpusFile) -> str:
    return file.folder.resolve().name.removesuffix(".zip") if split_named(file.stem) else file.stem


def _read_tasks(
    files: Sequence[CorpusFile], name_of: Callable[[CorpusFile], str], parse: Parse
) -> Iterator[Record]:
    """The records of one task after another."""
    tasks: dict[str, list[CorpusFile]] = defaultdict(list)
    for file in files:
        tasks[re.sub(r"\W+", "_", name_of(file).lower()).strip("_") or "labels"].append(file)
    for task, its_files in tasks.items():
        if other := next((f for f in its_files if f.folder != its_files[0].folder), None):
            raise UserError(
                f"{its_files[0]} and {other} both give the task {task}. Give one of their "
                "folders (one language, say), or rename a task."
            )
        yield from _read_task(task, its_files, parse)


def _read_task(task: str, files: list[CorpusFile], parse: Parse) -> Iterator[Record]:
    def labelled(file: CorpusFile, line: int, row: str) -> Sentence:
        fields = tab_fields(row)
        check_not_totals(fields[0], fields[1:])
        split, label, text = parse(file, fields)
        if not label:
            raise BadRow("the label is empty")
        sentence = sentence_of(file, line, text.split(), Example(task, label))
        sentence.split = split
        return sentence

    records = list(each_row(files, labelled, task))
    texts: dict[Split | None, set[str]] = defaultdict(set)
    for record in records:
        if isinstance(record, Sentence):
            texts[record.split].add(record.text)
    copies = _copies(texts)
    if copies:
        names = " and ".join(copies)
        text = f"The {names} splits are copies: they were merged and split anew."
        yield Note(text, task, about_splits=True)
    yield from _merged(records, task, copies, only_copies=len(copies) == len(texts))


def _copies(texts: dict[Split | None, set[str]]) -> list[Split]:
    copied: set[Split | None] = set()
    for (one, these), (other, those) in combinations(texts.items(), 2):
        if len(these & those) >= COPY_SHARE * max(len(these), len(those)):
            copied |= {one, other}
    return [split for split in SPLITS if split in copied]


def _merged(
    records: list[Record], task: str, copies: list[Split], only_copies: bool
) -> Iterator[Record]:
    homes: dict[str, Split | None] = {}
    for record in records:
        if isinstance(record, Sentence) and record.split in copies:
            if homes.setdefault(record.text, record.split) != record.split:
                reason = "repeats a row of the split that this one is a copy of"
                yield LeftOut(reason, record.source, record.line, record.text, task, False)
                continue
            record.split = None if only_copies else _new_split(record.text, copies)
        yield record


def _new_split(text: str, copies: list[Split]) -> Split:
    """Beside a split that is sound. If train was copied, the other is carved from it later."""
    if "train" in copies:
        return "train"
    return "dev" if fraction(text, "split") < 0.5 else "test"
