"""The three sentence tasks that ask whether a sentence was tampered with.

Of the sentences that could be perturbed, a fixed hash picks the half that is. The others are the
intact class, so that being fit for the perturbation says nothing about the label.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from features.corpora.derive.annotation import AnnotatedSentence, capitalised_like, word_class
from features.corpora.derive.balance import Candidate
from features.corpora.derive.clauses import coordination
from features.corpora.records import Split, Word
from features.corpora.splits import stable_hash

INTACT = "intact"
_FORM_SPLITS: tuple[Split, ...] = ("train", "train", "dev", "test")
_PAIRED_MARKS = {*'"“”„«»‘()[]{}', "``", "''"}


def bigram_shift(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    for sentence in sentences:
        forms = list(sentence.forms)
        places = [
            i
            for i in _inner_words(forms)
            if i + 1 < len(forms)
            and forms[i + 1].isalpha()
            and forms[i].lower() != forms[i + 1].lower()
        ]
        if not places:
            continue
        if _stays_intact(sentence, "bigram_shift"):
            yield Candidate(sentence, INTACT, sentence.split)
        else:
            i = places[sentence.draw("bigram") % len(places)]
            forms[i], forms[i + 1] = forms[i + 1], forms[i]
            yield Candidate(sentence, "swapped", sentence.split, perturbed=forms)


def odd_man_out(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    """Replacements are drawn from the replaceable words, so both classes have the same words."""
    places = {s: place for s in sentences if (place := _replaceable(s)) is not None}
    pools: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for sentence in sorted(places, key=lambda sentence: sentence.key):
        pools[_slot(sentence, places[sentence])].append(sentence.forms[places[sentence]])
    varied = {slot for slot, pool in pools.items() if len(set(map(str.lower, pool))) > 1}
    for sentence, place in places.items():
        slot, forms = _slot(sentence, place), list(sentence.forms)
        if slot not in varied:
            continue
        if _stays_intact(sentence, "odd_man_out"):
            yield Candidate(sentence, INTACT, sentence.split, group=forms[place].lower())
        else:
            forms[place] = _another(forms[place], pools[slot], sentence.draw("replacement"))
            group = forms[place].lower()
            yield Candidate(sentence, "replaced", sentence.split, group=group, perturbed=forms)


def _replaceable(sentence: AnnotatedSentence) -> int | None:
    """The index of a noun or verb whose form is reserved for this sentence's split."""
    places = [
        i
        for i in _inner_words(sentence.forms)
        if _reserved_for(sentence.forms[i]) == sentence.split
        and word_class(sentence.words[i]) in ("NOUN", "VERB")
    ]
    return places[sentence.draw("odd word") % len(places)] if places else None


@lru_cache(maxsize=2**16)
def _reserved_for(form: str) -> Split:
    return _FORM_SPLITS[stable_hash(form.lower(), "odd") % len(_FORM_SPLITS)]


def _slot(sentence: AnnotatedSentence, place: int) -> tuple[object, ...]:
    """What a replacement must share with the word, so that only its meaning is out of place."""
    word = sentence.words[place]
    starts_with_vowel = word.form[0].lower() in "aeiou"  # keeps "a" and "an" right
    shape = (word.form[0].isupper(), word.form.isupper(), starts_with_vowel)
    return (sentence.split, word.upos, word.xpos, word.feats, shape)


def _another(form: str, pool: list[str], draw: int) -> str:
    """The first other word from the drawn place onwards."""
    while pool[draw % len(pool)].lower() == form.lower():
        draw += 1
    return pool[draw % len(pool)]


def coordination_inversion(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    capitals = _Capitals(sentences)
    for sentence in sentences:
        clauses, forms = coordination(sentence), sentence.forms
        if clauses is None or _PAIRED_MARKS.intersection(forms):
            continue
        first, second = forms[clauses.first], forms[clauses.second]
        if not (first[0][0].isalpha() and second[0][0].isalpha()):
            continue
        # Second clauses tend to be the longer ones: the stratum takes that cue away.
        longer = (len(first) > len(second)) - (len(first) < len(second))
        if _stays_intact(sentence, "coordination_inversion"):
            yield Candidate(sentence, INTACT, sentence.split, stratum=longer)
            continue
        second[0] = capitalised_like(second[0], first[0][0])
        first[0] = capitals.inside_sentence(sentence.words[0])
        joint, end = forms[clauses.first.stop : clauses.second.start], forms[clauses.second.stop :]
        inverted = [*second, *joint, *first, *end]
        yield Candidate(sentence, "inverted", sentence.split, -longer, perturbed=inverted)


class _Capitals:
    """Which words keep their capital inside a sentence: names, "I", German nouns."""

    def __init__(self, sentences: Sequence[AnnotatedSentence]) -> None:
        self._votes: Counter[tuple[str | None, str | None]] = Counter()
        inner = (each.words[i] for each in sentences for i in _inner_words(each.forms))
        for word in inner:
            tag, votes = word.upos or word.xpos, 1 if word.form[0].isupper() else -1
            self._votes[tag, word.form.lower()] += votes
            self._votes[tag, None] += votes

    def inside_sentence(self, word: Word) -> str:
        tag = word.upos or word.xpos
        votes = self._votes[tag, word.form.lower()] or self._votes[tag, None]
        is_acronym = any(character.isupper() for character in word.form[1:])
        return word.form if votes > 0 or is_acronym else word.form.lower()


def _inner_words(forms: Sequence[str]) -> list[int]:
    """The indices of the words, but for those whose capital may only mark a beginning."""
    return [
        i
        for i in range(1, len(forms))
        if forms[i].isalpha() and (forms[i - 1].isalpha() or not forms[i][0].isupper())
    ]


def _stays_intact(sentence: AnnotatedSentence, task: str) -> bool:
    return sentence.draw(f"{task} side") % 2 == 0
