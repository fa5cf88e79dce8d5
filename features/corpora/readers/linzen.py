"""Linzen et al. (2016): a table of Wikipedia sentences, each with a subject and its verb."""

import re
from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile
from features.corpora.readers import verbs
from features.corpora.readers.cells import column_key
from features.corpora.readers.delimited import delimited
from features.corpora.readers.rows import BadRow, sentence_of, whole_number
from features.corpora.records import Example, Record, Sentence

_COLUMNS = ("orig_sentence", "verb_index", "verb_pos", "n_intervening", "n_diff_intervening")
_COUNTS = ("verb_index", "n_intervening", "n_diff_intervening", "subj_index")
_LABELS = {"VBZ": "Sing", "VBP": "Plur"}


def fits(file: CorpusFile) -> bool:
    keys = [column_key(line) for line in file.head[:20]]
    return any("orig_sentence" in key and "verb_index" in key for key in keys)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    for file in files:
        table = delimited(file, [_COLUMNS[:1]])
        for name in _COLUMNS:
            table.require(name, "Linzen's table has it; restore it")
        yield from table.read(_sentence, verbs.TASK)


def _sentence(file: CorpusFile, line: int, row: dict[str, str]) -> Sentence:
    # The indices count what plain spaces part; a word may hold another kind.
    forms = re.findall(r"[^ \t\n]+", row["orig_sentence"].strip())
    counts = {name: whole_number(row[name].strip(), name) for name in _COUNTS if name in row}
    word_id, tag = counts["verb_index"], row["verb_pos"].strip().upper()
    if tag not in _LABELS:
        raise BadRow("verb_pos is neither VBZ nor VBP")
    if not 1 <= word_id <= len(forms):
        raise BadRow("verb_index is outside the sentence")
    verb = forms[word_id - 1]
    named = row["verb"].strip() if "verb" in row else verb
    if named.lower() not in (verb.lower(), tag.lower()):  # a rare verb is its tag
        raise BadRow("the word at verb_index is not the verb")
    number = verbs.number_of(verb)
    if number not in (None, _LABELS[tag]):
        raise BadRow("the verb's form contradicts its tag", malformed=False)
    example = Example(
        verbs.TASK,
        _LABELS[tag],
        word_id,
        attractors=counts["n_diff_intervening"],
        intervening=counts["n_intervening"],
        distance=abs(word_id - counts["subj_index"]) if "subj_index" in counts else None,
        right_form=verb,
        wrong_form=verbs.other_number(verb) if number else None,
    )
    return sentence_of(file, line, forms, example)
