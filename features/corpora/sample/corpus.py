"""The built-in corpus: sentences from a small seeded grammar, annotated as they are made."""

from collections.abc import Callable, Iterator
from functools import partial

from features.corpora.derive.labels import LONGEST
from features.corpora.derive.tasks import with_derived_tasks
from features.corpora.records import Note, Record, Word
from features.corpora.sample.clauses import Clauses, adverbial
from features.corpora.sample.lexicon import Agreement, finite, lexicon, plain
from features.corpora.sample.nouns import NUMBERS, Nominal, SeededRandom, as_subject, pronoun
from features.corpora.sample.phrases import HEAD, NEXT, Part, Phrase, leaves, phrase, to_sentence

SOURCE = "sample"
SYNTHETIC = (
    "This corpus is synthetic: a small grammar made its sentences. It shows how a probe works; "
    "scores on it say little about real language, so use a real corpus for findings."
)
_SEED = 0
_PUNCTUATION_TAGS = {",": ",", "“": "``", "”": "''"}


def sample_records() -> Iterator[Record]:
    """The sample corpus, with its derived tasks."""
    yield Note(SYNTHETIC)
    yield from with_derived_tasks(_sentences())


def _sentences() -> Iterator[Record]:
    rng = SeededRandom(_SEED)
    waiting = [make for make, count in _RECIPE for _ in range(count)]
    seen: set[str] = set()
    while waiting:
        make = waiting.pop(rng.pick(range(len(waiting))))
        sentence = to_sentence(make(Clauses(rng)), SOURCE, len(seen) + 1)
        if sentence.text in seen:
            waiting.append(make)
        else:
            seen.add(sentence.text)
            yield sentence


def _mark(form: str) -> Part:
    return "punct", plain(form, "PUNCT", _PUNCTUATION_TAGS.get(form, "."))


def _statement(clause: Phrase, *before: Part) -> Phrase:
    return phrase("S", *before, *clause.parts, _mark("."))


def _simple(clauses: Clauses) -> Phrase:
    return _statement(clauses.any())


def _with_attractors(count: int, number: str, clauses: Clauses) -> Phrase:
    """`count` nouns of the other number stand between the subject and its verb."""
    other = "Plur" if number == "Sing" else "Sing"
    kind = clauses.rng.pick((clauses.scene.people, *clauses.scene.things))
    subject = Nominal(clauses.nouns.chain(kind, [number, *[other] * count]), Agreement(number))
    return _statement(clauses.about(subject, kind, adjuncts=0.2, marked=True))


def _after_time(clauses: Clauses) -> Phrase:
    time = clauses.time()
    return _statement(clauses.any(), ("obl", time), _mark(","))


def _after_adverb(clauses: Clauses) -> Phrase:
    opener = adverbial(clauses.rng.pick(lexicon().lists["openers"]).lower())
    return _statement(clauses.any(), ("advmod", opener), _mark(","))


def _subordinate(clauses: Clauses, *conjunctions: str) -> Phrase:
    conjunction = plain(clauses.rng.pick(conjunctions), "SCONJ", "IN")
    return phrase("SBAR", ("mark", conjunction), (HEAD, clauses.any()))


def _after_clause(clauses: Clauses) -> Phrase:
    condition = _subordinate(clauses, "although", "because", "while", "since")
    return _statement(clauses.any(), ("advcl", condition), _mark(","))


def _long(clauses: Clauses) -> Phrase:
    """A sentence of the longest class of sentence_length, which the other kinds seldom reach."""
    while True:
        people, rng = clauses.scene.people, clauses.rng
        numbers = [rng.pick(NUMBERS) for _ in range(rng.pick((2, 3)))]
        subject = Nominal(clauses.nouns.chain(people, numbers), Agreement(numbers[0]))
        condition = _subordinate(clauses, "although", "because", "while")
        main = clauses.about(subject, people, adjuncts=0.8)
        sentence = _statement(main, ("advcl", condition), _mark(","))
        if LONGEST - 4 < len(list(leaves(sentence))) <= LONGEST:
            return sentence
        clauses = Clauses(rng)


def _before_clause(clauses: Clauses) -> Phrase:
    main = clauses.any(adjuncts=0.2)
    reason = _subordinate(clauses, "because", "while", "although")
    return _statement(phrase("S", *main.parts, ("advcl", reason)))


def _coordinated(clauses: Clauses) -> Phrase:
    people = clauses.scene.people
    subject = clauses.nouns.any(people, extended=0.35)
    first = clauses.about(subject, people, adjuncts=0.5)
    if clauses.rng.chance(0.4):
        is_plural = subject.agreement.number == "Plur"
        same = pronoun("they" if is_plural else clauses.rng.pick(("he", "she")))
        second = clauses.about(same, people, adjuncts=0.5)
    else:
        second = clauses.any(adjuncts=0.5)
    conjunction = ("cc", plain(clauses.rng.pick(("and", "and", "but")), "CCONJ", "CC"))
    # In the tree the comma and conjunction stand between the clauses; their head is the second.
    joint = [(f"{relation}{NEXT}", word) for relation, word in (_mark(","), conjunction)]
    return phrase("S", (HEAD, first), *joint, ("conj", second), _mark("."))


def _reported(clauses: Clauses) -> Phrase:
    speaker = clauses.nouns.person()
    verb = finite(clauses.rng.pick(lexicon().lists["saying"]), clauses.tense, speaker.agreement)
    predicate = phrase("VP", (HEAD, verb), ("ccomp", _subordinate(clauses, "that")))
    return _statement(phrase("S", ("nsubj", as_subject(speaker.phrase)), (HEAD, predicate)))


def _quoted(clauses: Clauses) -> Phrase:
    speaker = clauses.nouns.person()
    lemma = clauses.rng.pick(("say", "explain", "whisper", "reply", "shout", "add"))
    predicate = phrase("VP", (HEAD, finite(lemma, "Past", speaker.agreement)))
    frame = phrase("S", ("nsubj", as_subject(speaker.phrase)), (HEAD, predicate))
    return _statement(frame, _mark("“"), ("ccomp", clauses.any()), _mark(","), _mark("”"))


def _inverted(clauses: Clauses) -> Phrase:
    subject = clauses.nouns.person()
    return phrase(
        "SQ",
        ("aux", finite("do", clauses.tense, subject.agreement, "AUX")),
        ("nsubj", as_subject(subject.phrase)),
        (HEAD, clauses.action(adjuncts=0.3).in_form("VB")),
    )


def _yes_no_question(clauses: Clauses) -> Phrase:
    return phrase("SQ", *_inverted(clauses).parts, _mark("?"))


def _open_question(clauses: Clauses) -> Phrase:
    why = phrase("WHADVP", (HEAD, plain("why", "ADV", "WRB", "PronType=Int")))
    return phrase("SBARQ", ("advmod", why), (HEAD, _inverted(clauses)), _mark("?"))


def _command(clauses: Clauses) -> Phrase:
    action = clauses.transitive(adjuncts=0.8)
    verb = Word(action.lemma, action.lemma, "VERB", "VB", "Mood=Imp|VerbForm=Fin")
    return phrase("S", (HEAD, action.headed_by(verb)), _mark(clauses.rng.pick(".!")))


# The counts keep the masked agreement examples, which the default build runs, to a few minutes.
_RECIPE: list[tuple[Callable[[Clauses], Phrase], int]] = [
    (_simple, 520),
    *[
        (partial(_with_attractors, attractors, number), count)
        for attractors, count in {1: 120, 2: 58, 3: 58, 4: 58}.items()
        for number in NUMBERS
    ],
    (_long, 130),
    (_after_time, 110),
    (_after_adverb, 110),
    (_after_clause, 160),
    (_before_clause, 120),
    (_coordinated, 440),
    (_reported, 120),
    (_quoted, 100),
    (_yes_no_question, 90),
    (_open_question, 90),
    (_command, 90),
]
