"""BLiMP (Warstadt et al. 2020): a table of pairs, of which some say that they test agreement."""

import re
from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile
from features.corpora.readers import table, verbs
from features.corpora.readers.rows import BadRow, words_around
from features.corpora.records import Record, Sentence

_WORD = re.compile(r"\w+(?:['’-]\w+)*")


def fits(file: CorpusFile) -> bool:
    """With columns of the user's choice, it is a table like any other."""
    start = file.text(2000)
    has_fields = '"sentence_good":' in start and '"linguistics_term":' in start
    return has_fields and not file.options.named_columns()


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    return table.read(files, verbs.TASK, _add_verb)


def _add_verb(sentence: Sentence, row: dict[str, str]) -> None:
    if row.get("linguistics_term") != "subject_verb_agreement":
        raise BadRow("the pair does not test subject-verb agreement", malformed=False)
    good = sentence.text
    if subject := row.get("two_prefix_prefix_good"):
        verb, wrong = _verb_after(subject, good)
    elif row.get("two_prefix_method", "").lower() == "true":
        raise BadRow("the pair differs in its subject, which is not given", malformed=False)
    else:
        verb, wrong = _differing_word(good, row.get("sentence_bad", ""))
    forms, word_id, _ = words_around(good, *verb.span())
    sentence.examples.append(verbs.agreement(word_id, verb[0], wrong))
    sentence.forms = forms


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
