"""SentEval's ten probing tasks (Conneau et al. 2018), derived from a treebank."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from features.corpora.derive import clauses, labels, perturbations
from features.corpora.derive.annotation import AnnotatedSentence
from features.corpora.derive.balance import MIN_CLASS_SIZE, Candidate, balanced
from features.corpora.derive.labels import LONGEST, SHORTEST
from features.corpora.records import BareWords, Example, Note, Sentence
from features.corpora.splits import SPLITS


class SentenceTask(NamedTuple):
    candidates: Callable[[Sequence[AnnotatedSentence]], Iterable[Candidate]]
    needs: str
    differs: str  # from the original
    longest: int = LONGEST


_PARSES = "dependencies or bracketed trees"
_BY_FORM = (
    "Target words are of any frequency, with a cap on each, and the splits are made by target "
    "form, not taken from the corpus."
)
TASKS = {
    "sentence_length": SentenceTask(
        labels.sentence_length,
        "sentences of varied length",
        "The bins are four words wide; SentEval's last two are 21-25 and 26-28.",
    ),
    "word_content": SentenceTask(
        labels.word_content,
        "content words that recur in every split",
        "The words are the most frequent that seldom share a sentence; SentEval has 1,000 of "
        "middle frequency.",
    ),
    "tree_depth": SentenceTask(
        labels.tree_depth,
        _PARSES,
        "Depth counts levels of phrases, or of dependencies in a corpus without bracketed trees. "
        "Every length has as many of each depth; SentEval has depths 5 to 12.",
    ),
    "top_constituents": SentenceTask(
        labels.top_constituents,
        _PARSES,
        "A class is the sequence of phrases under the top one, or in a corpus without bracketed "
        "trees that of the root's relations. OTHER holds those beyond the 19 commonest; "
        "SentEval has 20 classes.",
    ),
    "bigram_shift": SentenceTask(
        perturbations.bigram_shift,
        "sentences with adjacent words to swap",
        "Punctuation and the first word are never moved.",
    ),
    "past_present": SentenceTask(
        partial(labels.by_target_word, clauses.main_tense),
        "main verbs with Tense=Past or Pres in dependencies, or Penn tags in bracketed trees",
        f"The target is the main clause's finite word, also an auxiliary. {_BY_FORM}",
    ),
    "subj_number": SentenceTask(
        partial(labels.by_target_word, clauses.subject_number),
        "noun subjects with Number in dependencies, or Penn tags in bracketed trees",
        _BY_FORM,
    ),
    "obj_number": SentenceTask(
        partial(labels.by_target_word, clauses.object_number),
        "noun objects with Number in dependencies, or Penn tags in bracketed trees",
        _BY_FORM,
    ),
    "odd_man_out": SentenceTask(
        perturbations.odd_man_out,
        "nouns and verbs with universal or Penn tags",
        "A replacement has the same tags and features, but its bigrams are not matched for "
        "frequency as in SentEval, so this task is easier.",
    ),
    "coordination_inversion": SentenceTask(
        perturbations.coordination_inversion,
        f"sentences of two coordinated clauses, in {_PARSES}",
        "Such sentences are rare, so longer ones are taken than in SentEval.",
        longest=50,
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
        BareWords(forms),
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
        f"Derived from this corpus, so scores are not comparable with SentEval's: {len(chosen):,} "
        f"sentences of {SHORTEST} to {task.longest} words in {classes} equal classes, rarer "
        f"classes left out. {task.differs}"
    )


def _explain(task: SentenceTask, found: int) -> str:
    if not found:
        return f"Not derived: it needs {task.needs} ({SHORTEST} to {task.longest} words long)."
    sizes = ", ".join(f"{least} {split}" for split, least in MIN_CLASS_SIZE.items())
    return (
        f"Not derived: the {found:,} sentences that could serve do not fill two equal classes "
        f"with {sizes} examples each. It needs more {task.needs}."
    )
