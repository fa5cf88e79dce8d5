"""A user's own table of minimal pairs. Its good sentences are the corpus's sentences."""

from collections.abc import Iterator

from features.corpora.decoding import CorpusFile
from features.corpora.readers.cells import TableFile
from features.corpora.readers.rows import BadRow, sentence_of
from features.corpora.readers.table_files import flat
from features.corpora.records import MinimalPair, Record, Sentence

TASK = "pairs"  # of a table that names none


def holds_pairs(table: TableFile) -> bool:
    options = table.file.options
    if options.good_column or options.bad_column:
        return True
    has_text = options.text_column or table.has("text")
    return not has_text and table.has("good") and table.has("bad")


def read(table: TableFile, names: dict[str, str]) -> Iterator[Record]:
    """`names` spells each column's key."""
    named = table.file.options.named_columns()
    usual = {"task": "task" if table.has("task") else "paradigm", "phenomenon": "phenomenon"}
    roles = {role: name for role, name in usual.items() if table.has(name)}
    roles |= {"good": "good", "bad": "bad"} | named
    keys = {
        role: table.require(name, f"Name the right one with --{role}-column")
        for role, name in roles.items()
    }
    pairs: dict[Sentence, MinimalPair] = {}

    def parse(file: CorpusFile, line: int, row: dict[str, str]) -> Sentence:
        cell = {role: flat(row[key]) for role, key in keys.items()}
        for role in ("good", "bad"):
            if not cell[role].strip():
                raise BadRow(f"the {role} sentence is empty")
        sentence = sentence_of(file, line, cell["good"].split())
        sentence.text, sentence.cells = cell["good"], {names[key]: row[key] for key in names}
        task, phenomenon = (cell.get(role, "").strip() or None for role in ("task", "phenomenon"))
        pairs[sentence] = MinimalPair(cell["good"], cell["bad"], task or TASK, phenomenon)
        return sentence

    for record in table.read(parse, None):
        yield record
        if isinstance(record, Sentence):
            yield pairs.pop(record)
