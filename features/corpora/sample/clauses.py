"""The sample's clauses: a subject, and a predicate that suits it."""

from collections.abc import Callable
from typing import NamedTuple

from features.corpora.records import Word
from features.corpora.sample.lexicon import (
    Agreement,
    Scene,
    finite,
    lexicon,
    nonfinite,
    noun,
    plain,
)
from features.corpora.sample.nouns import (
    NUMBERS,
    Nominal,
    Nouns,
    SeededRandom,
    adjective,
    as_determiner,
    as_subject,
    prepositional,
)
from features.corpora.sample.phrases import HEAD, Part, Phrase, phrase

# Each auxiliary, with the form of the verb that follows it.
_AUXILIARIES = {"be": "VBG", "have": "VBN", "do": "VB"}
_MODALS = {"Pres": ("will", "can", "may", "must", "should"), "Past": ("would", "could", "might")}


class Action(NamedTuple):
    """A verb that is not yet inflected, and all that follows it."""

    lemma: str
    rest: list[Part]

    def headed_by(self, verb: Word) -> Phrase:
        return phrase("VP", (HEAD, verb), *self.rest)

    def in_form(self, xpos: str) -> Phrase:
        return self.headed_by(nonfinite(self.lemma, xpos))


class Clauses:
    """Makes the clauses of one sentence, all in one scene and tense."""

    def __init__(self, rng: SeededRandom) -> None:
        self.rng = rng
        self.scene: Scene = rng.pick(lexicon().scenes)
        self.tense = rng.pick(("Past", "Pres"))
        self.nouns = Nouns(rng, self.scene)
        self._has_time = False

    def any(self, adjuncts: float = 0.35) -> Phrase:
        """`adjuncts` is the chance of a phrase that says how, where or when."""
        if self.rng.chance(0.65):
            return self.about(self.nouns.person(), self.scene.people, adjuncts)
        kind = self.rng.pick(self.scene.things)
        return self.about(self.nouns.any(kind, extended=0.35), kind, adjuncts)

    def about(self, subject: Nominal, kind: str, adjuncts: float, marked: bool = False) -> Phrase:
        """A clause on a subject of this kind. If `marked`, its finite word shows the number."""
        relation = "nsubj"
        is_person = kind == self.scene.people
        if self.rng.chance(0.12 if is_person else 0.35):
            predicate = self._state(kind, subject.agreement)
        elif is_person:
            predicate = self._inflect(self.action(adjuncts), subject.agreement, marked)
        elif self.rng.chance(0.65):
            relation, predicate = "nsubj:pass", self._passive(kind, subject.agreement, adjuncts)
        else:
            lemma = self.nouns.fresh(lexicon().kinds[kind].does)
            action = Action(lemma, self._adjuncts(0.6, self._when))
            predicate = self._inflect(action, subject.agreement, marked, can_last=False)
        return phrase("S", (relation, as_subject(subject.phrase)), (HEAD, predicate))

    def action(self, adjuncts: float) -> Action:
        """Something that the scene's people do."""
        if self.rng.chance(0.15):
            lemma = self.nouns.fresh(lexicon().kinds[self.scene.people].does)
            return Action(lemma, self._adjuncts(max(adjuncts, 0.6), self._when, self._where))
        action = self.transitive(adjuncts)
        if self.rng.chance(0.88):
            return action
        infinitive = phrase("VP", ("mark", plain("to", "PART", "TO")), (HEAD, action.in_form("VB")))
        complement = ("xcomp", phrase("S", (HEAD, infinitive)))
        return Action(self.nouns.fresh(lexicon().lists["trying"]), [complement])

    def transitive(self, adjuncts: float) -> Action:
        kind = self.rng.pick(self.scene.things)
        lemma = self.nouns.fresh(lexicon().kinds[kind].undergoes)
        rest = self._adjuncts(adjuncts, self._when, self._where, self._how)
        return Action(lemma, [("obj", self.nouns.any(kind).phrase), *rest])

    def time(self) -> Phrase:
        self._has_time = True
        preposition, *articles, lemma = self.nouns.fresh(lexicon().lists["times"]).split()
        words = [*map(as_determiner, articles), (HEAD, noun(lemma, "Sing"))]
        return prepositional(preposition, phrase("NP", *words))

    def _adjuncts(self, probability: float, *makers: Callable[[], list[Part]]) -> list[Part]:
        return self.rng.pick(makers)() if self.rng.chance(probability) else []

    def _when(self) -> list[Part]:
        return [] if self._has_time else [("obl", self.time())]

    def _where(self) -> list[Part]:
        return [("obl", self.nouns.linked(self.scene.where, [self.rng.pick(NUMBERS)]))]

    def _how(self) -> list[Part]:
        return [("advmod", adverbial(self.nouns.fresh(lexicon().lists["adverbs"])))]

    def _state(self, kind: str, subject: Agreement) -> Phrase:
        degree = self.rng.pick(("rather", "quite", "still", "probably"))
        state = phrase(
            "ADJP",
            ("advmod", plain(degree, "ADV", "RB")) if self.rng.chance(0.3) else None,
            (HEAD, adjective(self.nouns.fresh(lexicon().kinds[kind].states))),
        )
        return phrase("VP", ("cop", finite("be", self.tense, subject, "AUX")), (HEAD, state))

    def _passive(self, kind: str, subject: Agreement, adjuncts: float) -> Phrase:
        rest = self._adjuncts(adjuncts, self._when, self._where, self._how)
        if not rest or self.rng.chance(0.3):
            agent = prepositional("by", self.nouns.any(self.scene.people).phrase)
            rest.append(("obl:agent", agent))
        action = Action(self.nouns.fresh(lexicon().kinds[kind].undergoes), rest)
        auxiliary = finite("be", self.tense, subject, "AUX")
        return phrase("VP", ("aux:pass", auxiliary), (HEAD, action.in_form("VBN")))

    def _inflect(
        self, action: Action, subject: Agreement, marked: bool, can_last: bool = True
    ) -> Phrase:
        """The action as a finite verb phrase, with or without an auxiliary."""
        tense = "Pres" if marked else self.tense
        if self.rng.chance(0.68):
            return action.headed_by(finite(action.lemma, tense, subject))
        if not marked and self.rng.chance(0.25):
            modal = plain(self.rng.pick(_MODALS[tense]), "AUX", "MD", "VerbForm=Fin")
            return phrase("VP", ("aux", modal), (HEAD, action.in_form("VB")))
        can_last = can_last and action.lemma not in lexicon().lists["trying"]
        lemma = self.rng.pick(("be", "be", "have", "do") if can_last else ("have", "do"))
        return phrase(
            "VP",
            ("aux", finite(lemma, tense, subject, "AUX")),
            ("advmod", plain("not", "PART", "RB", "Polarity=Neg")) if lemma == "do" else None,
            (HEAD, action.in_form(_AUXILIARIES[lemma])),
        )


def adverbial(form: str) -> Phrase:
    return phrase("ADVP", (HEAD, plain(form, "ADV", "RB")))
