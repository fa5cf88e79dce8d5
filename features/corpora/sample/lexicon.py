"""The sample's words, read from lexicon.toml, and their inflection."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from features.corpora.records import Word

Words = tuple[str, ...]


@dataclass(frozen=True)
class Kind:
    """Nouns that go with the same words. lexicon.toml explains the fields."""

    nouns: Words
    adjectives: Words
    states: Words
    does: Words
    undergoes: Words
    links: Words


@dataclass(frozen=True)
class Scene:
    people: str
    things: Words
    where: str


@dataclass(frozen=True)
class Lexicon:
    kinds: dict[str, Kind]
    scenes: tuple[Scene, ...]
    lists: dict[str, Words]
    irregular: dict[str, Words]


@dataclass(frozen=True)
class Agreement:
    number: str
    person: int = 3


_LISTS = ("names", "adverbs", "openers", "times", "saying", "trying")
_AUXILIARIES = {  # third person singular present, other present, past
    "have": ("has", "have", "had"),
    "do": ("does", "do", "did"),
}


@cache
def lexicon() -> Lexicon:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    scenes = [Scene(s["people"], _words(s["things"]), s["where"]) for s in data["scenes"]]
    for scene in scenes:
        data["kinds"][scene.people] |= data["people"]
    kinds = {
        name: Kind(*(_words(entry.get(field, "")) for field in Kind.__annotations__))
        for name, entry in data["kinds"].items()
    }
    return Lexicon(
        kinds,
        tuple(scenes),
        {name: _words(data[name]) for name in _LISTS},
        {lemma: _words(forms) for lemma, forms in data["irregular"].items()},
    )


def _words(entry: str | list[str]) -> Words:
    return tuple(entry.split() if isinstance(entry, str) else entry)


def plain(form: str, upos: str, xpos: str, feats: str | None = None) -> Word:
    """A word that is its own lemma."""
    return Word(form, form, upos, xpos, feats)


def noun(lemma: str, number: str) -> Word:
    if number == "Sing":
        return Word(lemma, lemma, "NOUN", "NN", "Number=Sing")
    plural = lexicon().irregular.get(lemma, [_with_s(lemma)])[0]
    return Word(plural, lemma, "NOUN", "NNS", "Number=Plur")


def finite(lemma: str, tense: str, subject: Agreement, upos: str = "VERB") -> Word:
    is_third_singular = subject == Agreement("Sing")
    if lemma == "be":
        form = _be(tense, subject)
    elif lemma in _AUXILIARIES:
        form = _AUXILIARIES[lemma][2 if tense == "Past" else 0 if is_third_singular else 1]
    elif tense == "Past":
        form = _past_forms(lemma)[0]
    else:
        form = _with_s(lemma) if is_third_singular else lemma
    xpos = "VBD" if tense == "Past" else "VBZ" if is_third_singular else "VBP"
    feats = f"Mood=Ind|Number={subject.number}|Person={subject.person}|Tense={tense}|VerbForm=Fin"
    return Word(form, lemma, upos, xpos, feats)


def nonfinite(lemma: str, xpos: str) -> Word:
    """The infinitive (VB) or a participle (VBG, VBN)."""
    if xpos == "VB":
        return plain(lemma, "VERB", xpos, "VerbForm=Inf")
    if xpos == "VBN":
        return Word(_past_forms(lemma)[1], lemma, "VERB", xpos, "Tense=Past|VerbForm=Part")
    stem = "dy" if lemma == "die" else re.sub("(?<!e)e$", "", _doubled(lemma))
    return Word(stem + "ing", lemma, "VERB", xpos, "Tense=Pres|VerbForm=Part")


def _be(tense: str, subject: Agreement) -> str:
    if subject.number == "Plur":
        return "were" if tense == "Past" else "are"
    return "was" if tense == "Past" else "am" if subject.person == 1 else "is"


def _with_s(lemma: str) -> str:
    if re.search("(s|x|ch|sh|echo)$", lemma):
        return lemma + "es"
    return re.sub("(?<=[^aeiou])y$", "ie", lemma) + "s"


def _past_forms(lemma: str) -> Words:
    regular = re.sub("(?<=[^aeiou])y$", "i", _doubled(lemma)).removesuffix("e") + "ed"
    return lexicon().irregular.get(lemma, (regular, regular))


def _doubled(lemma: str) -> str:
    """The stem before a vowel: a stressed short syllable doubles its consonant."""
    is_short = re.fullmatch("(ad|for)?[^aeiou]+[aeiou][^aeiouwxy]", lemma)
    return lemma + lemma[-1] if is_short else lemma
