"""The sample's noun phrases, with as many nouns after the head as are asked for."""

import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from features.corpora.records import Word
from features.corpora.sample.lexicon import Agreement, Scene, finite, lexicon, noun, plain
from features.corpora.sample.phrases import HEAD, Part, Phrase, phrase

T = TypeVar("T")
NUMBERS = ("Sing", "Plur")
PRONOUNS = {
    "I": Agreement("Sing", 1),
    "we": Agreement("Plur", 1),
    "he": Agreement("Sing"),
    "she": Agreement("Sing"),
    "they": Agreement("Plur"),
}
_POSSESSIVES = ("our", "their", "her", "his", "my")
_DETERMINERS = {
    "Sing": ("the", "the", "the", "a", "a", "this", "that", *_POSSESSIVES),
    "Plur": ("the", "the", "the", "some", "these", "those", "our", "their", "two", "three"),
}


class SeededRandom:
    """Draws through `random()` alone, whose sequence Python keeps the same in every version."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self._random() * len(options))]

    def chance(self, probability: float) -> bool:
        return self._random() < probability


class Nominal(NamedTuple):
    phrase: Phrase
    agreement: Agreement


class Nouns:
    """Makes the noun phrases of one sentence, and avoids using a word twice in it."""

    def __init__(self, rng: SeededRandom, scene: Scene) -> None:
        self._rng = rng
        self._scene = scene
        self._used: set[str] = set()

    def any(self, kind: str, extended: float = 0.2) -> Nominal:
        """A phrase of either number; `extended` is the chance that a further noun follows."""
        number = self._rng.pick(NUMBERS)
        after = [self._rng.pick(NUMBERS)] if self._rng.chance(extended) else []
        determiner = "the" if after else self._rng.pick(_DETERMINERS[number])
        if kind == self._scene.people and determiner in _POSSESSIVES:
            determiner = "the"
        return Nominal(self.chain(kind, [number, *after], determiner), Agreement(number))

    def person(self) -> Nominal:
        """One of the scene's people, or a name or pronoun."""
        if self._rng.chance(0.7):
            return self.any(self._scene.people)
        if self._rng.chance(0.5):
            return pronoun(self._rng.pick(list(PRONOUNS)))
        name = plain(self.fresh(lexicon().lists["names"]), "PROPN", "NNP", "Number=Sing")
        return Nominal(phrase("NP", (HEAD, name)), Agreement("Sing"))

    def chain(self, kind: str, numbers: Sequence[str], determiner: str = "the") -> Phrase:
        """One noun for each of `numbers`, each hanging from the one before."""
        base = self._base(kind, numbers[0], determiner, 0.35 if len(numbers) < 3 else 0.1)
        if len(numbers) == 1:
            return base
        is_in_scene = kind == self._scene.people or kind in self._scene.things
        if is_in_scene and not self._used & {"who", "that"} and self._rng.chance(0.35):
            modifier = ("acl:relcl", self._relative(kind, numbers))
        else:
            link = self._rng.pick(lexicon().kinds[kind].links)
            modifier = ("nmod", self.linked(link, numbers[1:]))
        return phrase("NP", (HEAD, base), modifier)

    def linked(self, link: str, numbers: Sequence[str]) -> Phrase:
        """A prepositional phrase, from a link such as "in kitchen"."""
        preposition, kind = link.split()
        return prepositional(preposition, self.chain(kind, numbers))

    def _base(self, kind: str, number: str, determiner: str, adorned: float) -> Phrase:
        words = lexicon().kinds[kind]
        parts: list[Part] = []
        if self._rng.chance(adorned):
            parts.append(("amod", adjective(self.fresh(words.adjectives))))
        parts.append((HEAD, noun(self.fresh(words.nouns), number)))
        following = parts[0][1]
        if determiner == "a" and isinstance(following, Word) and following.form[0] in "aeiou":
            determiner = "an"
        return phrase("NP", as_determiner(determiner), *parts)

    def _relative(self, kind: str, numbers: Sequence[str]) -> Phrase:
        """After a person, "who washed the pots"; after a thing, "that the cooks washed"."""
        is_person = kind == self._scene.people
        thing = self._rng.pick(self._scene.things) if is_person else kind
        form, xpos = ("who", "WP") if is_person else ("that", "WDT")
        self._used.add(form)
        lemma = self.fresh(lexicon().kinds[thing].undergoes)
        relative = phrase("WHNP", (HEAD, plain(form, "PRON", xpos, "PronType=Rel")))
        inner = self.chain(thing if is_person else self._scene.people, numbers[1:])
        verb = (HEAD, finite(lemma, "Past", Agreement(numbers[0 if is_person else 1])))
        if is_person:
            clause = phrase("S", (HEAD, phrase("VP", verb, ("obj", inner))))
        else:
            clause = phrase("S", ("nsubj", as_subject(inner)), (HEAD, phrase("VP", verb)))
        return phrase("SBAR", ("nsubj" if is_person else "obj", relative), (HEAD, clause))

    def fresh(self, options: Sequence[str]) -> str:
        word = self._rng.pick([word for word in options if word not in self._used] or options)
        self._used.add(word)
        return word


def pronoun(form: str) -> Nominal:
    agreement = PRONOUNS[form]
    feats = f"Case=Nom|Number={agreement.number}|Person={agreement.person}|PronType=Prs"
    return Nominal(phrase("NP", (HEAD, plain(form, "PRON", "PRP", feats))), agreement)


def as_determiner(form: str) -> Part:
    if form in ("two", "three"):
        return "nummod", plain(form, "NUM", "CD", "NumType=Card")
    if form in _POSSESSIVES:
        return "nmod:poss", plain(form, "PRON", "PRP$", "Poss=Yes|PronType=Prs")
    lemma = {"an": "a", "these": "this", "those": "that"}.get(form, form)
    return "det", Word(form, lemma, "DET", "DT")


def adjective(form: str) -> Word:
    return plain(form, "ADJ", "JJ", "Degree=Pos")


def prepositional(preposition: str, noun_phrase: Phrase) -> Phrase:
    return phrase("PP", ("case", plain(preposition, "ADP", "IN")), (HEAD, noun_phrase))


def as_subject(noun_phrase: Phrase) -> Phrase:
    return Phrase("NP-SBJ", noun_phrase.parts)
