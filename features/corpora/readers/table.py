"""A user's own table of texts and labels: CSV, TSV, JSON Lines, Parquet or xlsx."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial

from features.corpora.decoding import PARQUET_MAGIC, CorpusFile, split_named
from features.corpora.readers import cells, delimited, table_files, targets
from features.corpora.readers.cells import TableFile, column_key
from features.corpora.readers.rows import BadRow, mostly, sentence_of, words_around
from features.corpora.records import Example, Note, Record, RestatedColumn, Sentence
from features.errors import UserError

TASK = "labels"
MESSAGES = "messages"  # a conversation, in a table that has no text
_USUAL_ROLES = ("text", "label", "split")  # a column of such a name needs no flag

_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(\s\d{3})+|\d{1,3}(\.\d{3})+(?=,))(,\d+)?([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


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
    records: list[Record] = []
    spellings: dict[str, str] = {}  # of each column's name: that of the first file to have it
    for file in files:
        table = _open_table(file, file.options.text_column or "text")
        if not (file.options.text_column or table.has("text")):
            conversations = _open_table(file, MESSAGES)
            table = conversations if conversations.has(MESSAGES) else table
        names = {key: spellings.setdefault(key, name) for key, name in table.names.items() if name}
        if names.get("sentence_id", "").lower() == "sentence_id":  # that name is ours
            names["sentence_id"] += "_2"
        columns = _columns(table)
        yield from (RestatedColumn(names[key]) for key in _USUAL_ROLES if columns.get(key) == key)
        if "label" not in columns:
            yield Note(
                f"{file.name} has no column 'label'. Its columns: {cells.listed(table.header)}. "
                "Name the one with the labels with --label-column.",
                TASK,
            )
        task = TASK if "label" in columns else None
        records += table.read(partial(_sentence, columns, names), task)
    examples = [
        one for record in records if isinstance(record, Sentence) for one in record.examples
    ]
    yield from _mend_decimal_commas(examples)
    yield from _spellings(examples)
    yield from records


def _is_json(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: re.fullmatch(r'\s*\{\s*".*\}\s*', line))


def _open_table(file: CorpusFile, column: str) -> TableFile:
    if file.member.start(4) == PARQUET_MAGIC:
        return table_files.parquet(file)
    if file.is_binary:
        return table_files.workbook(file, column)
    return table_files.json_lines(file) if _is_json(file) else delimited.delimited(file, column)


def _columns(table: TableFile) -> dict[str, str]:
    """The key of the column in each role: text or messages, label, split, target, pair, group."""
    usual = {role: role for role in _USUAL_ROLES if table.has(role)}
    columns = usual | table.file.options.named_columns()
    if "text" not in columns:
        role = MESSAGES if table.has(MESSAGES) else "text"
        columns = {role: role} | columns
    for role, name in columns.items():
        way_out = f"Name the right one with --{role}-column"
        if role == "text":
            way_out += (
                ". If that line is no header, give columns by number, as in "
                "--no-header --text-column 2 --label-column 1"
            )
        columns[role] = table.require(name, way_out)
    return columns


def _sentence(
    columns: dict[str, str], names: dict[str, str], file: CorpusFile, line: int, row: dict[str, str]
) -> Sentence:
    written = {role: table_files.flat(row[key]) for role, key in columns.items()}
    if MESSAGES in columns:
        written["text"] = _last_user_message(row[MESSAGES])
    cell = {role: value.strip() for role, value in written.items()}
    if cell["text"] in ("Total", "TOTAL", "Grand Total") and cell.get("label", "")[-1:].isdigit():
        raise BadRow("a spreadsheet's row of totals", malformed=False)
    for role in ("text", "pair", "label", "group"):
        if cell.get(role) == "":
            raise BadRow(f"the {role} is empty")
    text = written["text"]
    forms, second = text.split(), cell.get("pair", "").split()
    example = Example(TASK, cell.get("label", ""), group=cell.get("group"))
    if "target" in cell:
        if targets.counts_from_zero(cell["target"], text):
            raise UserError(
                f"{file}, line {line}: the target is {cell['target']}, but positions count from 1. "
                "If the file counts from 0, every target would be the wrong word: add 1 to each."
            )
        forms, first, last = words_around(text, *targets.locate(cell["target"], text))
        example.word_id, example.end_word_id = first, last if last > first else None
    sentence = sentence_of(file, line, forms + second, *([example] if "label" in cell else []))
    sentence.text = f"{text} {written['pair']}" if second else text
    sentence.cells = {name: row[key] for key, name in names.items()}
    if second:
        sentence.pair_start, sentence.pair_char_start = len(forms) + 1, len(text) + 1
    if cell.get("split"):
        sentence.split = split_named(cell["split"])
        if sentence.split is None:
            raise BadRow("the split is not train, dev or test")
    return sentence


def _last_user_message(cell: str) -> str:
    try:
        turns = [(turn["role"], turn["content"]) for turn in json.loads(cell, strict=False)]
        json.dumps(turns, ensure_ascii=False).encode()  # fails on half of a surrogate pair
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise BadRow(
            "the messages are not a JSON list of {role, content}; name a text with --text-column"
        ) from error
    content = next((content for role, content in reversed(turns) if role == "user"), None)
    if not isinstance(content, str):
        raise BadRow("the messages have no text from the user")
    return content


def _mend_decimal_commas(examples: list[Example]) -> Iterator[Note]:
    commas = [example.label for example in examples if "," in example.label]
    if not commas or not all(_NUMBER.fullmatch(example.label) for example in examples):
        return
    if all(map(_THOUSANDS.fullmatch, commas)):
        yield Note(
            f"The comma in labels such as {commas[0]} may mark decimals or thousands, so they "
            "stay as typed. To make them numbers, write them with a point or with no mark.",
            TASK,
        )
        return
    for example in examples:
        example.label = re.sub(r"[.\s]", "", example.label).replace(",", ".")
    yield Note(f"Labels such as {commas[0]} were read as numbers with a decimal comma.", TASK)


def _spellings(examples: list[Example]) -> Iterator[Note]:
    seen: dict[str, str] = {}
    for label in dict.fromkeys(example.label for example in examples):
        if (other := seen.setdefault(label.lower(), label)) != label:
            yield Note(f"The labels {other!r} and {label!r} count as two classes.", TASK)
            return
