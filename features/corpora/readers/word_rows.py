"""A table with a word in each row, as reading times are published, made into one of texts."""

from collections import defaultdict
from dataclasses import replace

from features.corpora.readers.cells import Row, TableFile, as_cell, flat
from features.corpora.readers.rows import BadRow
from features.errors import UserError


def joined(table: TableFile, word: str) -> tuple[TableFile, str]:
    """A row for each text, and the key of a new column with its words' lines.

    A column that varies within a text, as `word` does, becomes a list with an item for each row.
    """
    file = table.file
    names = (file.options.join_by or "").split(",")
    by = [table.require(name, "Name the right one with --join-by") for name in names]
    texts: dict[tuple[str, ...], list[tuple[int, dict[str, str]]]] = defaultdict(list)
    for line, _, row in table.by_key():
        if isinstance(row, dict) and all(text := tuple(row[key].strip() for key in by)):
            texts[text].append((line, row))
        elif isinstance(row, dict) or row.malformed:
            reason = row.reason if isinstance(row, BadRow) else "its cell for --join-by is empty"
            raise UserError(
                f"{file}, line {line}: {reason}. Fix this row: leaving it out would drop a word "
                "from its text."
            )
    _refuse_repeats(table, [[row[word] for _, row in rows] for rows in texts.values()])
    lists = {word} | {
        key
        for rows in texts.values()
        for _, row in rows
        for key, cell in row.items()
        if cell != rows[0][1][key] or cell.startswith("[")  # which would pass for such a list
    }

    def as_row(rows: list[tuple[int, dict[str, str]]]) -> Row:
        line, first = rows[0]
        cells = [
            as_cell([row[key] for _, row in rows]) if key in lists else first[key] for key in first
        ]
        text = flat(cells[list(first).index(word)])
        return line, text, [*cells, as_cell([line for line, _ in rows])]

    header = [*table.names.values(), "lines"]
    table = replace(table, header=header, rows=map(as_row, texts.values()))
    return table, list(table.names)[-1]


def _refuse_repeats(table: TableFile, texts: list[list[str]]) -> None:
    """With a row for each reader, a text comes several times, or each of its words does."""
    repeats = 0
    for words in texts:
        triples = list(zip(words, words[1:], words[2:], strict=False))
        repeats += max(len(triples) - len(set(triples)), sum(map(str.__eq__, words, words[1:])))
    if 4 * repeats > sum(map(len, texts)):
        raise UserError(
            f"When the rows of {table.file} are joined by {table.file.options.join_by}, the texts "
            "repeat their words. If each participant has a row for each word, name that column "
            "too, as in --join-by subject,item."
        )
