"""A user's own table of texts and labels: CSV, TSV, JSON Lines, Parquet or xlsx."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from features.corpora import conversations
from features.corpora.conversations import MESSAGES
from features.corpora.decoding import PARQUET_MAGIC, CorpusFile, split_named
from features.corpora.label_values import as_list
from features.corpora.options import option_for
from features.corpora.readers import cells, delimited, pair_tables, table_files, targets
from features.corpora.readers.cells import (
    EMPTY_GROUP,
    EMPTY_LABEL,
    TABLE_TASK,
    TableFile,
    column_key,
)
from features.corpora.readers.rows import BadRow, mostly, sentence_of, words_around
from features.corpora.records import Layout, Note, Record, Sentence
from features.errors import UserError
from features.options import flag

_USUAL_ROLES = ("text", "label", "split")  # a column of such a name needs no flag


def names_its_text(file: CorpusFile) -> bool:
    """Whether the first line is a header with the text column and others."""
    column = column_key(file.options.text_column or "text")
    rows = (delimited.split_cells(file.head[0], each) for each in delimited.DELIMITERS)
    return any(len(row) > 1 and column in map(column_key, row) for row in rows)


def fits(file: CorpusFile) -> bool:
    if file.suffix in (".csv", ".tsv") or file.options.named_columns() or _is_json(file):
        return True
    first = file.head[: cells.TITLE_ROWS]
    delimiter = delimited.delimiter_of(first, "text")
    rows = [delimited.split_cells(line, delimiter) for line in file.head]
    at = cells.find_header(rows[: cells.TITLE_ROWS], "text")
    if at is not None and len(rows[at]) > 1:
        return 2 * sum(len(row) == len(rows[at]) for row in rows[at + 1 :]) >= len(rows) - at - 1
    # Prose has a space after its commas, and not as many of them in every line.
    is_regular = len(rows) > 2 and {len(row) for row in rows} == {len(rows[0])} != {1}
    return first[0].strip() == "text" or (is_regular and f"{delimiter} " not in first[0])


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    """The rows as sentences, and at last the layout by which `labelling` makes their examples."""
    spellings: dict[str, str] = {}  # of each column's name: that of the first file to have it
    header: list[str] = []
    roles: dict[str, str] = {}
    tables = list(map(_open_with_text, files))
    for table in tables:
        names = {key: spellings.setdefault(key, name) for key, name in table.names.items() if name}
        if names.get("sentence_id", "").lower() == "sentence_id":  # that name is ours
            names["sentence_id"] += "_2"
        own = [names.get(key, "") for key in table.names]
        header += [name for name in own if name not in header] if header else own
        if pair_tables.holds_pairs(table):
            if group := table.file.options.group_column:
                roles["group"] = names[table.require(group, "Choose another --group-column")]
            yield from pair_tables.read(table, names)
            continue
        columns = _columns(table, tables)
        for role, key in columns.items():
            if roles.setdefault(role, names[key]) != names[key]:
                raise UserError(
                    f"The {role} is the column {names[key]!r} in {table.file}, and {roles[role]!r} "
                    "in an earlier file. Give the files the same header."
                )
        if "label" not in columns and len(files) > 1:
            yield Note(f"{table.file.name} has no column of labels.", TABLE_TASK)
        task = TABLE_TASK if "label" in columns else None
        yield from table.read(partial(_sentence, columns, names), task, partial(_check, columns))
    yield Layout(header, roles)


def _open_with_text(file: CorpusFile) -> TableFile:
    table = _open_table(file, file.options.text_column or file.options.good_column or "text")
    if file.options.text_column or table.has("text"):
        return table
    others = ((_open_table(file, name), name) for name in conversations.COLUMNS)
    return next((other for other, name in others if other.has(name)), table)


def _is_json(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: re.fullmatch(r'\s*\{\s*".*\}\s*', line))


def _open_table(file: CorpusFile, column: str) -> TableFile:
    if file.member.start(4) == PARQUET_MAGIC:
        return table_files.parquet(file)
    if file.is_binary:
        return table_files.workbook(file, column)
    return table_files.json_lines(file) if _is_json(file) else delimited.delimited(file, column)


def _columns(table: TableFile, tables: list[TableFile]) -> dict[str, str]:
    """The key of the column in each role: text or messages, label, split, target, pair, group."""
    usual = {role: role for role in _USUAL_ROLES if table.has(role)}
    columns = usual | table.file.options.named_columns()
    label = columns.get("label", "")
    if label and not table.has(label) and any(other.has(label) for other in tables):
        del columns["label"]  # a test file that comes without its labels
    if "text" not in columns:
        chat = next(filter(table.has, conversations.COLUMNS), None)
        columns = ({MESSAGES: chat} if chat else {"text": "text"}) | columns
    for role, name in columns.items():
        way_out = f"Name the right one with {flag(option_for(role))}"
        if role == "text":
            way_out += (
                " (for minimal pairs, --good-column and --bad-column). If that line is no header, "
                "give columns by number, as in "
                "--no-header --text-column 2 --label-column 1"
            )
        columns[role] = table.require(name, way_out)
    return columns


def _sentence(
    columns: dict[str, str], names: dict[str, str], file: CorpusFile, line: int, row: dict[str, str]
) -> Sentence:
    written = _written(columns, row)
    cell = {role: value.strip() for role, value in written.items()}
    figures = [cell["label"]] if "label" in cell else map(str.strip, row.values())
    if cell["text"] in ("Total", "TOTAL", "Grand Total") and any(f[-1:].isdigit() for f in figures):
        raise BadRow("a spreadsheet's row of totals", malformed=False)
    for role in ("text", "pair"):
        if cell.get(role) == "":
            raise BadRow(f"the {role} is empty")
    text = written["text"]
    forms, second = text.split(), cell.get("pair", "").split()
    if targets.is_cut_loose(cell):
        with suppress(BadRow):  # which `_check` reports
            forms = words_around(text, *targets.locate(cell["target"], text))[0]
    sentence = sentence_of(file, line, forms + second)
    sentence.text = f"{text} {written['pair']}" if second else text
    sentence.cells = {name: row[key] for key, name in names.items()}
    if MESSAGES in written:
        sentence.cells[MESSAGES] = written[MESSAGES]
    if second:
        sentence.pair_start, sentence.pair_char_start = len(forms) + 1, len(text) + 1
    if cell.get("split"):
        sentence.split = split_named(cell["split"])
        if sentence.split is None:
            raise BadRow("the split is not train, dev or test")
    return sentence


def _written(columns: dict[str, str], row: dict[str, str]) -> dict[str, str]:
    written = {role: table_files.flat(row[key]) for role, key in columns.items()}
    if MESSAGES in columns or conversations.is_conversation(written["text"]):
        messages = conversations.messages_in(row[columns.get(MESSAGES) or columns["text"]])
        written["text"] = conversations.row_text(messages)
        written[MESSAGES] = json.dumps(messages, ensure_ascii=False)
    for role in ("text", "pair"):
        if written.get(role, "").startswith("[") and (tokens := as_list(written[role])):
            # A CSV has no lists. Only a parallel one shows that this is more than a text.
            lengths = [len(as_list(cell) or ()) for cell in row.values()]
            if lengths.count(len(tokens)) > 1:
                written[role] = " ".join(tokens).strip()
    return written


def _check(columns: dict[str, str], row: dict[str, str]) -> None:
    for role, reason in (("label", EMPTY_LABEL), ("group", EMPTY_GROUP)):
        if role in columns and not table_files.flat(row[columns[role]]).strip():
            raise BadRow(reason)
    if "target" in columns:
        written = _written(columns, row)
        targets.locate(written["target"].strip(), written["text"])
