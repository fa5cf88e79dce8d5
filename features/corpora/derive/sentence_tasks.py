"""SentEval's ten probing tasks (Conneau et al. 2018), derived from a treebank."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from features.corpora.derive import clauses, labels, perturbations
from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.balance import MIN_CLASS_SIZE, Candidate, balanced
from features.corpora.derive.labels import LONGEST, SHORTEST
from features.corpora.records import Example, Note, Sentence
from features.corpora.splits import SPLITS


class SentenceTask(NamedTuple):
    candidates: Callable[[Sequence[AnnotatedSentence]], Iterable[Candidate]]
    needs: str
    longest: int = LONGEST


_PARSES = "dependencies or bracketed trees"
_OR_PENN = "in dependencies, or Penn tags in bracketed trees"
TASKS = {
    "sentence_length": SentenceTask(labels.sentence_length, "sentences of varied length"),
    "word_content": SentenceTask(labels.word_content, "content words that recur in every split"),
    "tree_depth": SentenceTask(labels.tree_depth, _PARSES),
    "top_constituents": SentenceTask(labels.top_constituents, _PARSES),
    "bigram_shift": SentenceTask(
        perturbations.bigram_shift, "sentences with adjacent words to swap"
    ),
    "past_present": SentenceTask(
        partial(labels.by_target_word, clauses.main_tense),
        f"main verbs with Tense=Past or Pres {_OR_PENN}",
    ),
    "subj_number": SentenceTask(
        partial(labels.by_target_word, clauses.subject_number),
        f"noun subjects with Number {_OR_PENN}",
    ),
    "obj_number": SentenceTask(
        partial(labels.by_target_word, clauses.object_number),
        f"noun objects with Number {_OR_PENN}",
    ),
    "odd_man_out": SentenceTask(
        perturbations.odd_man_out, "nouns and verbs with universal or Penn tags"
    ),
    "coordination_inversion": SentenceTask(
        perturbations.coordination_inversion,
        f"sentences of two coordinated clauses, in {_PARSES}",
        longest=50,  # such sentences are rare
    ),
}


def add_sentence_tasks(sentences: Sequence[AnnotatedSentence]) -> Iterator[Sentence | Note]:
    """Label the sentences, and yield the perturbed ones with a note on each task."""
    distinct: dict[str, AnnotatedSentence] = {}
    # A repeated sentence counts once, so that it cannot stand in two splits.
    for sentence in sorted(sentences, key=lambda sentence: SPLITS.index(sentence.split)):
        distinct.setdefault(sentence.key, sentence)
    for name, task in TASKS.items():
        fitting = [s for s in distinct.values() if SHORTEST <= len(s.words) <= task.longest]
        candidates = [
            candidate
            for candidate in task.candidates(fitting)
            if not candidate.perturbed or "\0".join(candidate.perturbed) not in distinct
        ]
        chosen = balanced(candidates, name)
        for candidate in sorted(chosen, key=lambda candidate: candidate.sentence.key):
            example = Example(name, candidate.label, split=candidate.split, group=candidate.group)
            if candidate.perturbed:
                yield _perturbed(candidate.sentence.sentence, candidate.perturbed, example)
            else:
                candidate.sentence.sentence.examples.append(example)
        yield Note(_describe(task, chosen) if chosen else _explain(task, len(candidates)), name)


def _perturbed(origin: Sentence, forms: list[str], example: Example) -> Sentence:
    return Sentence(
        forms,
        " ".join(forms),
        origin.source,
        origin.line,
        origin.split,
        document=origin.document,
        genre=origin.genre,
        origin=origin,
        examples=[example],
    )


def _describe(task: SentenceTask, chosen: Sequence[Candidate]) -> str:
    classes = len({candidate.label for candidate in chosen})
    return (
        "Derived from this corpus, so scores are not comparable with SentEval's. It has "
        f"{len(chosen):,} sentences of {SHORTEST} to {task.longest} words, in {classes} classes of "
        "equal size. Rarer classes are left out."
    )


def _explain(task: SentenceTask, found: int) -> str:
    if not found:
        return f"Not derived: it needs {task.needs} ({SHORTEST} to {task.longest} words long)."
    sizes = ", ".join(f"{least} {split}" for split, least in MIN_CLASS_SIZE.items())
    return (
        f"Not derived: {found:,} sentences are suitable, which is too few for two classes with "
        f"{sizes} examples each. It needs more {task.needs}."
    )
