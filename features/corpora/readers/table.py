"""A user's own table of texts, conversations or minimal pairs: which column plays which role."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from features.corpora.decoding import CorpusFile, split_named
from features.corpora.label_values import as_list
from features.corpora.options import ReadOptions, option_for
from features.corpora.readers import conversations, delimited, targets, word_rows
from features.corpora.readers.cells import (
    EMPTY_GROUP,
    EMPTY_LABEL,
    TABLE_TASK,
    TITLE_ROWS,
    Nested,
    TableFile,
    Wanted,
    column_key,
    flat,
)
from features.corpora.readers.conversations import MESSAGES
from features.corpora.readers.rows import BadRow, check_not_totals, words_around
from features.corpora.readers.table_files import is_json_lines, tables_in
from features.corpora.records import Layout, Note, Record, Sentence
from features.corpora.unspaced import as_written
from features.errors import UserError
from features.options import flag
from features.turns import text_of

# The names by which a column has a role without a flag. Of pairs, the good one is the text.
_TEXTS = ("text", *conversations.COLUMNS)
_PAIRS = (("good", "bad"), ("sentence_good", "sentence_bad"))
_BESIDE_TEXTS = {"label": ("label",), "split": ("split",)}
_BESIDE_PAIRS = {
    "task": ("task", "paradigm", "UID"),
    "phenomenon": ("phenomenon", "linguistics_term"),
}
_SHARD = re.compile(r"-\d+-of-\d+.*")

Annotate = Callable[[Sentence, dict[str, str]], None]


def names_its_text(file: CorpusFile) -> bool:
    """Whether the first line is a header with the text column and others."""
    column = column_key(file.options.text_column or "text")
    rows = (delimited.split_cells(file.head[0], each) for each in delimited.DELIMITERS)
    return any(len(row) > 1 and column in map(column_key, row) for row in rows)


def fits(file: CorpusFile) -> bool:
    if file.container or file.suffix in (".csv", ".tsv") or is_json_lines(file):
        return True
    is_asked = file.options.named_columns() or file.options.join_by
    return bool(is_asked) or delimited.has_columns(file, _wanted(file.options))


def read(
    files: Sequence[CorpusFile], task: str = TABLE_TASK, annotate: Annotate | None = None
) -> Iterator[Record]:
    """The rows as sentences, and at last the layout from which their examples or pairs follow."""
    spellings: dict[str, str] = {}  # of each column's name: that of the first file to have it
    header: list[str] = []
    roles: dict[str, str] = {}
    tables = [table for file in files for table in _open(file)]
    for table, own_task in zip(tables, _tasks_by_file(tables), strict=True):
        columns = _columns(table, tables)
        is_pairs = "bad" in columns or table.file.options.alternating
        if table.file.options.join_by:
            table, columns["rows"] = word_rows.joined(table, columns["text"])
        names = {key: spellings.setdefault(key, name) for key, name in table.names.items() if name}
        if names.get("sentence_id", "").lower() == "sentence_id":  # that name is ours
            names["sentence_id"] += "_2"
        own = [names.get(key, "") for key in table.names]
        header += [name for name in own if name not in header] if header else own
        for role, key in columns.items():
            if roles.setdefault(role, names[key]) != names[key]:
                raise UserError(
                    f"The {role} is the column {names[key]!r} in {table.file}, and {roles[role]!r} "
                    "in an earlier file. Give the files the same header."
                )
        if "label" not in columns and len(tables) > 1 and not is_pairs:
            yield Note(f"{table.file.name} has no column of labels.", TABLE_TASK)
        added = {}
        if is_pairs and own_task and "task" not in columns:
            added[roles.setdefault("task", "task")] = own_task
        check = annotate if is_pairs else partial(_check, columns)
        concerns = task if annotate or "label" in columns else None
        yield from table.read(partial(_sentence, columns, names, added), concerns, check)
    yield Layout(header, roles)


def _wanted(options: ReadOptions) -> Wanted:
    named = options.text_column or options.good_column or options.bad_column
    return [(named,)] if named else [*((name,) for name in _TEXTS), *_PAIRS]


def _open(file: CorpusFile) -> list[TableFile]:
    options = file.options
    if options.alternating and (options.corpus_format == "text" or not fits(file)):
        return [TableFile(file, ["text"], ((n, line, [line.rstrip()]) for n, line in file.rows()))]
    return tables_in(file, _wanted(options))


def _tasks_by_file(tables: list[TableFile]) -> list[str]:
    """What tells each from the others: its folder, name or sheet. A split names no task."""
    files = (table.file for table in tables)
    places = [(file.folder.name, _SHARD.sub("", file.stem), file.sheet) for file in files]
    levels = [["" if split_named(n) else n for n in level] for level in zip(*places, strict=True)]
    telling = [level for level in levels if len(set(level)) > 1]
    return ["/".join(level[at] for level in telling).strip("/") for at in range(len(tables))]


def _columns(table: TableFile, tables: list[TableFile]) -> dict[str, str]:
    """The key of the column in each role."""
    options = table.file.options
    named = options.named_columns()
    label = named.get("label", "")
    if label and not table.has(label) and any(other.has(label) for other in tables):
        del named["label"]  # a test file that comes without its labels
    text = named.get("text") or table.first(_TEXTS[::-1] if options.turn else _TEXTS)
    pair = next((pair for pair in _PAIRS if all(map(table.has, pair))), None)
    if "good" in named or "bad" in named or (pair and not text):
        usual = dict(zip(("good", "bad"), pair or _PAIRS[0], strict=True))
    else:
        usual = {"text": text or "text"}
    beside = _BESIDE_PAIRS if "bad" in usual or options.alternating else _BESIDE_TEXTS
    usual |= {role: name for role, names in beside.items() if (name := table.first(names))}
    if len({table.has(name) for name in named.values() if name.isdigit()}) > 1:
        raise UserError(
            f"The header of {table.file} has numbers as column names. Some of the numbers that you "
            "gave are such names, and others can only be positions. Give every column by its name "
            "in the header."
        )
    columns = {role: table.require(name, _way_out(role)) for role, name in (usual | named).items()}
    if "good" in columns:
        columns["text"] = columns.pop("good")
    return columns


def _way_out(role: str) -> str:
    if role != "text":
        return f"Name the right one with {flag(option_for(role))}"
    return (
        "Name the right one with --text-column (for minimal pairs, --good-column and "
        f"--bad-column). A header must be within the first {TITLE_ROWS} lines; without one, give "
        "columns by number, as in --no-header --text-column 2. For plain text, give "
        "--corpus-format text"
    )


def _sentence(
    columns: dict[str, str],
    names: dict[str, str],
    added: dict[str, str],
    file: CorpusFile,
    line: int,
    row: dict[str, str],
) -> Sentence:
    cells = {name: row[key] for key, name in names.items()} | added
    written = _written(columns, row, file.options.turn)
    cell = {role: value.strip() for role, value in written.items()}
    figures = [cell["label"]] if "label" in cell else map(str.strip, row.values())
    check_not_totals(cell["text"], figures)
    # A conversation may end in a tool call, which has no words.
    for role, what in (("text", "text"), ("pair", "pair"), ("bad", "bad sentence")):
        if cell.get(role) == "" and not (role == "text" and MESSAGES in written):
            raise BadRow(f"the {what} is empty")
        if isinstance(written.get(role), Nested):
            raise BadRow(f"the {what} is JSON, and neither words nor a conversation")
    text = written["text"]
    forms, second = text.split(), cell.get("pair", "").split()
    if targets.is_cut_loose(cell):
        with suppress(BadRow):  # which `_check` reports
            forms = words_around(text, *targets.locate(cell["target"], text))[0]
    text = as_written(forms) if "rows" in columns else text
    sentence = Sentence(forms + second, text, file.name, line, file.split, cells=cells)
    if "bad" in columns:
        cells[names[columns["bad"]]] = written["bad"]
    if MESSAGES in written:
        if columns["text"] != MESSAGES and MESSAGES in cells:
            cells[f"{MESSAGES}_2"] = cells[MESSAGES]
        cells[MESSAGES] = written[MESSAGES]
    if second:
        sentence.pair_start, sentence.pair_char_start = len(forms) + 1, len(sentence.text) + 1
        sentence.text += f" {written['pair']}"
    if cell.get("split"):
        sentence.split = split_named(cell["split"])
        if sentence.split is None:
            raise BadRow("the split is not train, dev or test")
    return sentence


def _written(columns: dict[str, str], row: dict[str, str], turn: str | None) -> dict[str, str]:
    """Each role's cell, with a conversation or a list of words as its text."""
    written = {role: flat(row[key]) for role, key in columns.items()}
    if conversations.is_meant(columns["text"], written["text"]):
        messages = conversations.up_to_turn(conversations.messages_in(written["text"]), turn)
        written["text"] = text_of(messages[-1])
        written[MESSAGES] = json.dumps(messages, ensure_ascii=False)
    for role in ("text", "pair"):
        if written.get(role, "").startswith("[") and (tokens := as_list(written[role])):
            # A CSV has no lists. Only a parallel one shows that this is more than a text.
            lengths = [len(as_list(cell) or ()) for cell in row.values()]
            if lengths.count(len(tokens)) > 1 and not isinstance(written[role], Nested):
                written[role] = " ".join(tokens).strip()
    return written


def _check(columns: dict[str, str], sentence: Sentence, row: dict[str, str]) -> None:
    for role, reason in (("label", EMPTY_LABEL), ("group", EMPTY_GROUP)):
        if role in columns and not flat(row[columns[role]]).strip():
            raise BadRow(reason)
    if "target" in columns:
        text = sentence.text[: sentence.pair_char_start and sentence.pair_char_start - 1]
        targets.locate(flat(row[columns["target"]]).strip(), text)
