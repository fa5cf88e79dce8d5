"""Subject-verb agreement examples from a Universal Dependencies treebank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from features.corpora.derive.annotation import (
    AnnotatedSentence,
    capitalised_like,
    is_finite,
    pairs,
    relation,
)
from features.corpora.derive.paradigms import Paradigms
from features.corpora.records import Example, LeftOut, Note, Word

TASKS = {"Number": "agreement", "Person": "agreement_person", "Gender": "agreement_gender"}
_NOUNS = ("NOUN", "PROPN")


class Clause(NamedTuple):
    sentence: AnnotatedSentence
    subject: int
    verb: int
    flaw: str | None  # why it serves for no feature


def add_agreement(sentences: Sequence[AnnotatedSentence]) -> Iterator[LeftOut | Note]:
    """Give each finite word that shows agreement with its subject an example per feature."""
    clauses = [clause for sentence in sentences for clause in _clauses(sentence)]
    paradigms = Paradigms(_trusted_verbs(sentences, clauses))
    for feature, task in TASKS.items():
        if not any(_value(sentence[verb], feature) for sentence, _, verb, _ in clauses):
            yield Note(
                f"Not derived: it needs Universal Dependencies annotation, with nsubj relations "
                f"and finite words (VerbForm=Fin) that have the feature {feature}.",
                task,
            )
            continue
        kept = 0
        for clause in clauses:
            outcome = _example(clause, feature, paradigms)
            if isinstance(outcome, Example):
                clause.sentence.sentence.examples.append(outcome)
                kept += 1
            else:
                yield _left_out(clause, outcome, task)
        yield Note(
            f"{'Derived from the treebank' if kept else 'Not derived'}: {kept:,} of "
            f"{len(clauses):,} finite words with a subject agree with it in {feature} and show "
            "that in their form, judging by the treebank's own lemmas and paradigms.",
            task,
        )


def _clauses(sentence: AnnotatedSentence) -> Iterator[Clause]:
    for head in range(1, len(sentence) + 1):
        subjects = sentence.dependents(head, "nsubj")
        verbs = sentence.finite_words(head) if subjects else []
        for verb in verbs:
            flaw = None
            if len(verbs) > 1 or len(sentence.dependents(head, "nsubj", "csubj")) > 1:
                flaw = "the clause has several subjects or finite words"
            elif sentence.dependents(subjects[0], "conj"):
                flaw = "the subject is coordinated"
            elif _is_misspelt(sentence[verb]) or _is_misspelt(sentence[subjects[0]]):
                flaw = "the subject or the finite word is marked as a typo"
            yield Clause(sentence, subjects[0], verb, flaw)


def _trusted_verbs(
    sentences: Sequence[AnnotatedSentence], clauses: Sequence[Clause]
) -> Iterator[Word]:
    """The finite words, but for those whose subject fails to confirm their annotation."""
    doubtful = {(clause.sentence, clause.verb) for clause in clauses if not _confirms(clause)}
    for sentence in sentences:
        for word_id, word in enumerate(sentence.words, 1):
            if is_finite(word) and not _is_misspelt(word) and (sentence, word_id) not in doubtful:
                yield word


def _confirms(clause: Clause) -> bool:
    subject, verb = clause.sentence[clause.subject], clause.sentence[clause.verb]
    feature = "Number" if _value(subject, "Number") else "Person"  # "you" may have no number
    return not clause.flaw and _value(verb, feature) in (None, _value(subject, feature))


def _example(clause: Clause, feature: str, paradigms: Paradigms) -> Example | str:
    """The clause's example, or the reason why it has none."""
    sentence, subject, verb, flaw = clause
    if flaw:
        return flaw
    label, wanted = _value(sentence[verb], feature), _value(sentence[subject], feature)
    if label and not wanted:
        return "the subject is not marked for the feature"
    if label and label != wanted:
        return "the subject and the finite word disagree"
    shown, wrong_form = paradigms.contrast(sentence[verb], feature)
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
    sentence, subject, verb, _ = clause
    row = sentence.sentence
    text = f"{sentence[subject].form} … {sentence[verb].form} (word {verb}): {row.text}"
    return LeftOut(reason, row.source, row.line, text, task, malformed=False)
