"""Subject-verb agreement examples from a Universal Dependencies treebank."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from features.corpora.derive.annotation import (
    AnnotatedSentence,
    capitalised_like,
    is_finite,
    pairs,
    relation,
)
from features.corpora.derive.paradigms import Paradigms, cell_of
from features.corpora.records import Example, LeftOut, Note, Word

TASKS = {"Number": "agreement", "Person": "agreement_person", "Gender": "agreement_gender"}
NO_FINITE_WORD = "the clause has no word that is marked as finite"
_NOUNS = ("NOUN", "PROPN")


class Clause(NamedTuple):
    sentence: AnnotatedSentence
    subject: int
    verb: int
    flaw: str | None  # why it serves for no feature
    finite: Word  # the verb, with the features that its annotation leaves to the subject


def add_agreement(sentences: Sequence[AnnotatedSentence]) -> Iterator[LeftOut | Note]:
    """Give each finite word that shows agreement with its subject an example per feature."""
    found = [clause for sentence in sentences for clause in _clauses(sentence)]
    clauses = _completed([clause for clause in found if clause.flaw != NO_FINITE_WORD])
    others = [clause for clause in found if clause.flaw == NO_FINITE_WORD]
    paradigms = Paradigms(_trusted_verbs(sentences, clauses))
    for feature, task in TASKS.items():
        if not any(_value(clause.finite, feature) for clause in clauses):
            yield Note(
                "Not derived: it needs Universal Dependencies annotation, with nsubj relations "
                f"and finite words that have the feature {feature}. Of {len(found):,} clauses with "
                f"a subject, {len(others):,} have no word that is marked as finite (VerbForm=Fin, "
                "Mood, Tense or Person), and the others lack the feature.",
                task,
            )
            continue
        yield from (_left_out(clause, NO_FINITE_WORD, task) for clause in others)
        kept = 0
        for clause in clauses:
            outcome = _example(clause, feature, paradigms)
            if isinstance(outcome, Example):
                clause.sentence.sentence.examples.append(outcome)
                kept += 1
            else:
                yield _left_out(clause, outcome, task)
        yield Note(
            f"{'Derived from the treebank' if kept else 'Not derived'}: of {len(clauses):,} finite "
            f"verbs with a subject, {kept:,} agree with it in {feature} and have a form that shows "
            "it. The forms are judged by the treebank's own lemmas and paradigms.",
            task,
        )


def _clauses(sentence: AnnotatedSentence) -> Iterator[Clause]:
    heads = {word.head for word in sentence.words if word.head and "nsubj" in (word.deprel or "")}
    for head in sorted(heads):
        subjects = sentence.dependents(head, "nsubj")
        verbs = sentence.finite_words(head) if subjects else []
        if subjects and not verbs:
            yield Clause(sentence, subjects[0], head, NO_FINITE_WORD, sentence[head])
        for verb in verbs:
            flaw = None
            if len(verbs) > 1 or len(sentence.dependents(head, "nsubj", "csubj")) > 1:
                flaw = "the clause has several subjects or finite words"
            elif sentence.dependents(subjects[0], "conj"):
                flaw = "the subject is coordinated"
            elif _is_misspelt(sentence[verb]) or _is_misspelt(sentence[subjects[0]]):
                flaw = "the subject or the finite word is marked as a typo"
            elif _is_ergative(sentence, subjects[0]):
                flaw = "the subject is ergative or oblique, so the verb need not follow it"
            yield Clause(sentence, subjects[0], verb, flaw, sentence[verb])


def _is_ergative(sentence: AnnotatedSentence, subject: int) -> bool:
    cases = pairs(sentence[subject].feats).get("Case", "").split(",")
    # A postposition follows its phrase directly; a stranded preposition does not.
    after = range(subject + 1, len(sentence) + 1)
    phrase = (sentence[i] for i in takewhile(lambda i: sentence[i].head == subject, after))
    is_oblique = cases != ["Nom"] and any((w.upos, relation(w)) == ("ADP", "case") for w in phrase)
    return "Erg" in cases or is_oblique or {"Acc", "Dat"} <= set(cases)


def _completed(clauses: list[Clause]) -> list[Clause]:
    """Give a verb its subject's value where other verbs of its tense and mood have that feature.

    Some treebanks mark "is" and not "are". Whether the form shows it, the paradigms then tell.
    """
    marked = {
        (cell_of(clause.finite).frame, feature)
        for clause in clauses
        for feature in TASKS
        if feature in pairs(clause.finite.feats)
    }

    def completed(clause: Clause) -> Clause:
        verb, subject = clause.finite, clause.sentence[clause.subject]
        unmarked = (feature for feature in TASKS if feature not in pairs(verb.feats))
        implied = [
            f"{feature}={value}"
            for feature in unmarked
            if (value := _value(subject, feature)) and (cell_of(verb).frame, feature) in marked
        ]
        # A verb with Number lacks the others for a reason: Russian plurals have no Gender.
        if clause.flaw or not implied or "Number" in pairs(verb.feats):
            return clause
        return clause._replace(finite=replace(verb, feats="|".join([verb.feats or "", *implied])))

    return list(map(completed, clauses))


def _trusted_verbs(
    sentences: Sequence[AnnotatedSentence], clauses: Sequence[Clause]
) -> Iterator[Word]:
    """The finite words, but for those whose subject fails to confirm their annotation."""
    doubtful = {(clause.sentence, clause.verb) for clause in clauses if not _confirms(clause)}
    completed = {(clause.sentence, clause.verb): clause.finite for clause in clauses}
    for sentence in sentences:
        for word_id, word in enumerate(sentence.words, 1):
            if is_finite(word) and not _is_misspelt(word) and (sentence, word_id) not in doubtful:
                yield completed.get((sentence, word_id), word)


def _confirms(clause: Clause) -> bool:
    subject, verb = clause.sentence[clause.subject], clause.sentence[clause.verb]
    feature = "Number" if _value(subject, "Number") else "Person"  # "you" may have no number
    return not clause.flaw and _value(verb, feature) in (None, _value(subject, feature))


def _example(clause: Clause, feature: str, paradigms: Paradigms) -> Example | str:
    """The clause's example, or the reason why it has none."""
    sentence, subject, verb, flaw, finite = clause
    if flaw:
        return flaw
    label, wanted = _value(finite, feature), _value(sentence[subject], feature)
    if label and not wanted:
        return "the subject is not marked for the feature"
    if label and label != wanted:
        return "the subject and the finite word disagree"
    shown, wrong_form = paradigms.contrast(finite, feature)
    if label is None or shown is False:
        return "the form does not show the feature"
    if shown is None:
        return "the treebank does not tell whether the form shows the feature"
    between = sentence.words[min(subject, verb) : max(subject, verb) - 1]
    # The later words of a name are not further nouns.
    nouns = [word for word in between if word.upos in _NOUNS and relation(word) != "flat"]
    form = sentence[verb].form
    return Example(
        TASKS[feature],
        label,
        word_id=verb,
        attractors=sum(_value(noun, feature) not in (None, label) for noun in nouns),
        intervening=len(nouns),
        distance=abs(verb - subject),
        right_form=form,
        wrong_form=wrong_form and capitalised_like(wrong_form, form),
    )


def _value(word: Word, feature: str) -> str | None:
    """The one value with which a word takes part in agreement."""
    value = pairs(word.feats).get(feature)
    if value is None:
        return "3" if feature == "Person" and word.upos in _NOUNS else None
    if value == "Ptan":  # plural only, as "clothes"
        return "Plur"
    return None if "," in value else value


def _is_misspelt(word: Word) -> bool:
    return "Typo" in pairs(word.feats)


def _left_out(clause: Clause, reason: str, task: str) -> LeftOut:
    sentence, subject, verb, *_ = clause
    row = sentence.sentence
    text = f"{sentence[subject].form} … {sentence[verb].form} (word {verb}): {row.text}"
    return LeftOut(reason, row.source, row.line, text, task, malformed=False)
