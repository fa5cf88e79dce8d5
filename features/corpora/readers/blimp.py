"""BLiMP's minimal pairs (Warstadt et al. 2020).

Every row is a pair. Those that test subject-verb agreement are also sentences with an example;
in files that have no such row, the good sentences are the corpus's sentences.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from features.corpora.decoding import CorpusFile
from features.corpora.readers import verbs
from features.corpora.readers.rows import (
    BadRow,
    json_object,
    json_strings,
    mostly,
    sentence_of,
    words_around,
)
from features.corpora.records import MinimalPair, Note, Record, Sentence

_TERM = "subject_verb_agreement"
_WORD = re.compile(r"\w+(?:['’-]\w+)*")


def fits(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: '"sentence_good"' in line and '"sentence_bad"' in line)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    rows = [(file, line, text) for file in files for line, text in file.rows()]
    records = [record for row in rows for record in _records(*row, _sentence, verbs.TASK)]
    if not any(isinstance(record, Sentence) for record in records):
        yield Note("None of its pairs tests a verb's agreement with its subject.", verbs.TASK)
        records = [record for row in rows for record in _records(*row, _good_sentence, None)]
    yield from records


def _records(
    file: CorpusFile,
    line: int,
    text: str,
    parse: Callable[[CorpusFile, int, str], Sentence],
    task: str | None,
) -> Iterator[Record]:
    try:
        record: Record = parse(file, line, text)
    except BadRow as problem:
        record = problem.left_out(file, line, text, task)
    yield record
    with suppress(BadRow):  # it was left out above, for the same reason
        row, (good, bad) = json_object(text), json_strings(text, "sentence_good", "sentence_bad")
        paradigm, term = str(row.get("UID") or file.stem), row.get("linguistics_term")
        phenomenon = None if term is None else str(term)
        yield MinimalPair(good, bad, paradigm, phenomenon, isinstance(record, Sentence))


def _good_sentence(file: CorpusFile, line: int, text: str) -> Sentence:
    good, _ = json_strings(text, "sentence_good", "sentence_bad")
    return sentence_of(file, line, good.split())


def _sentence(file: CorpusFile, line: int, text: str) -> Sentence:
    good, bad = json_strings(text, "sentence_good", "sentence_bad")
    row = json_object(text)
    if row.get("linguistics_term", _TERM) != _TERM:
        raise BadRow("the pair does not test subject-verb agreement", malformed=False)
    subject = row.get("two_prefix_prefix_good")
    if isinstance(subject, str) and subject:
        verb, wrong = _verb_after(subject, good)
    else:
        verb, wrong = _differing_word(good, bad)
    forms, word_id, _ = words_around(good, *verb.span())
    sentence = sentence_of(file, line, forms, verbs.agreement(word_id, verb[0], wrong))
    sentence.text = " ".join(good.split())
    return sentence


def _differing_word(good: str, bad: str) -> tuple[re.Match[str], str]:
    """The verb and its wrong form, in a pair that differs in the verb."""
    ours, theirs = list(_WORD.finditer(good)), _WORD.findall(bad)
    differing = [(one, other) for one, other in zip(ours, theirs, strict=False) if one[0] != other]
    if len(ours) != len(theirs) or len(differing) != 1:
        raise BadRow("the sentences do not differ in exactly one word", malformed=False)
    return differing[0]


def _verb_after(subject: str, good: str) -> tuple[re.Match[str], str]:
    """The verb and its wrong form, in a pair that differs in the subject."""
    verb = _WORD.search(good, len(subject))
    if not good.startswith(subject) or verb is None:
        raise BadRow("the sentence does not go on from its prefix")
    if verbs.number_of(verb[0]) is None:
        raise BadRow("the word after the subject shows no number", malformed=False)
    return verb, verbs.other_number(verb[0])
