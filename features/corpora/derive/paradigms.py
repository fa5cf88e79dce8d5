"""Which finite forms show an agreement feature, as far as a treebank itself can tell.

Treebanks put Number=Sing on "walked" and on "I walk", so the annotation alone does not say.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from features.corpora.derive.annotation import pairs
from features.corpora.records import Word

AGREEING = ("Number", "Person", "Gender")
_NOT_INFLECTION = {*AGREEING, "Style", "Abbr", "Typo", "Foreign", "ExtPos", "VerbType"}
_WELL_ATTESTED = 3


class Cell(NamedTuple):
    """A place in a verb's paradigm."""

    frame: tuple[tuple[str, str], ...]  # tense, mood and the like
    values: tuple[str | None, ...]  # of AGREEING


class Contrast(NamedTuple):
    shown: bool | None  # None: the treebank does not tell
    wrong_form: str | None = None


def cell_of(word: Word) -> Cell:
    feats = pairs(word.feats)
    frame = sorted(item for item in feats.items() if item[0] not in _NOT_INFLECTION)
    return Cell(tuple(frame), tuple(feats.get(feature) for feature in AGREEING))


def _may_be_equal(one: str | None, other: str | None) -> bool:
    """A plural in the past has no Gender in Russian, and Gender=Fem,Masc in Hebrew."""
    return not (one and other) or not set(one.split(",")).isdisjoint(other.split(","))


class Paradigms:
    """The commonest form of each lemma in each cell."""

    def __init__(self, verbs: Iterable[Word]) -> None:
        counts: dict[tuple[Cell, str], Counter[str]] = defaultdict(Counter)
        self._auxiliaries = set()
        for verb in verbs:
            if verb.lemma:
                counts[cell_of(verb), verb.lemma][verb.form.lower()] += 1
                if verb.upos == "AUX":
                    self._auxiliaries.add(verb.lemma)
        self._forms: dict[Cell, dict[str, str]] = {}
        self._counts = {place: forms.total() for place, forms in counts.items()}
        for (cell, lemma), forms in counts.items():
            # A clitic such as 's cannot stand everywhere, so a full form is preferred.
            ranked = [(not form.isalpha(), -count, form) for form, count in forms.items()]
            self._forms.setdefault(cell, {})[lemma] = min(ranked)[2]
        self._bare_cells = {  # where a verb usually has its lemma's form
            cell
            for cell, forms in self._forms.items()
            if 2 * sum(form == lemma for lemma, form in forms.items()) > len(forms)
        }
        self._rivals, self._usually_differ = cache(self._find_rivals), cache(self._most_differ)

    def contrast(self, verb: Word, feature: str) -> Contrast:
        """Whether every other value of the feature would need another form, and one such form."""
        cell = cell_of(verb)
        rivals = self._rivals(cell, AGREEING.index(feature))
        contrasts = [self._against(verb, cell, rival) for rival in rivals]
        if any(contrast.shown is False for contrast in contrasts):
            return Contrast(False)
        if not contrasts or contrasts[0].shown is None:  # the rarer rivals may stay unknown
            return Contrast(None)
        return min(contrasts, key=lambda contrast: not (contrast.shown and contrast.wrong_form))

    def _find_rivals(self, cell: Cell, index: int) -> list[Cell]:
        """The cells that differ in one feature alone, the best attested first."""
        exact, loose = [], []
        for other in self._forms:
            rest = list(zip(cell.values, other.values, strict=True))
            ours, theirs = rest.pop(index)
            if other.frame != cell.frame or theirs in (None, ours):
                continue
            if all(a == b for a, b in rest):
                exact.append(other)
            elif all(_may_be_equal(a, b) for a, b in rest):
                loose.append(other)
        return sorted(exact or loose, key=lambda other: (-len(self._forms[other]), str(other)))

    def _against(self, verb: Word, cell: Cell, rival: Cell) -> Contrast:
        lemma = verb.lemma or ""
        theirs = self._forms[rival].get(lemma)
        if theirs is None:
            if verb.form.lower() == lemma and rival in self._bare_cells:
                return Contrast(False)
            is_irregular = lemma in self._auxiliaries
            return Contrast(None if is_irregular else self._usually_differ(cell, rival))
        ours = self._forms.get(cell, {}).get(lemma, verb.form)
        if theirs.casefold() in (verb.form.casefold(), ours.casefold()):  # "muß" is "muss"
            return Contrast(False)
        # "was" and "were" are a true exception to the rule; "learnt" and "learned" are not.
        seen = min(self._counts.get((cell, lemma), 0), self._counts[rival, lemma])
        exceptional = lemma in self._auxiliaries or seen >= _WELL_ATTESTED
        if self._usually_differ(cell, rival) is False and not exceptional:
            return Contrast(False)
        return Contrast(True, theirs)

    def _most_differ(self, cell: Cell, rival: Cell) -> bool | None:
        """Whether most ordinary verbs that are attested in both cells have two forms."""
        ours, theirs = self._forms.get(cell, {}), self._forms[rival]
        lemmas = (ours.keys() & theirs.keys()) - self._auxiliaries
        differing = sum(ours[lemma] != theirs[lemma] for lemma in lemmas)
        return 2 * differing > len(lemmas) if lemmas else None
