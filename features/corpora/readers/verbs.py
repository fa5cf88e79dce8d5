"""English verb forms, for the agreement formats, which give forms but not their number."""

import re
from functools import lru_cache

from features.corpora.readers.rows import BadRow
from features.corpora.records import Example

TASK = "agreement"

_PLURAL_OF = {"is": "are", "was": "were", "has": "have", "does": "do"}
_PLURAL_OF |= {
    f"{one}n{mark}t": f"{many}n{mark}t" for one, many in _PLURAL_OF.items() for mark in "'’"
}
_SINGULAR_OF = {many: one for one, many in _PLURAL_OF.items()}

# The first rule that matches the end of a word decides.
_TO_PLURAL = (
    (r"^(d|l|t|v|unt|bel|underl|overl)ies$", r"\1ie"),
    (r"^(ache|cache|shoe|toe|tiptoe|hoe|canoe|axe)s$", r"\1"),
    (r"(focus|bias|alias|^bus|^gas)s?es$", r"\1"),
    (r"^(quiz|whiz)zes$", r"\1"),
    (r"ies$", "y"),
    (r"(ss|sh|ch|x|zz|tz|o)es$", r"\1"),
    (r"s$", ""),
)
_TO_SINGULAR = (
    (r"^(quiz|whiz)$", r"\1zes"),
    (r"^(stomach|solo|demo|pro)$", r"\1s"),
    (r"([^aeiou])y$", r"\1ies"),
    (r"(s|sh|ch|x|z|[^aeiou]o)$", r"\1es"),
    (r"$", "s"),
)
# Finite forms that show no number, or not that of a noun.
_NO_NUMBER = re.compile(
    r"am|be|can|could|may|might|must|shall|should|will|would|did|had|.*[^e]ed|.*[aeiouy].*ing"
)


@lru_cache(maxsize=65_536)
def number_of(form: str) -> str | None:
    """ "Sing" or "Plur", for a word that is known to be a verb in the present tense, or `be`."""
    word = form.lower()
    if word in _PLURAL_OF or word in _SINGULAR_OF:
        return "Sing" if word in _PLURAL_OF else "Plur"
    if not re.fullmatch("[a-z][a-z-]{0,40}[a-z]", word) or _NO_NUMBER.fullmatch(word):
        return None
    return "Sing" if re.search(r"(?<!s)(?<!focu)(?<!bia)(?<!alia)s$", word) else "Plur"


@lru_cache(maxsize=65_536)
def other_number(form: str) -> str:
    """`flies` for `fly` and `fly` for `flies`, for a form of which `number_of` knows the number."""
    word = form.lower()
    other = _PLURAL_OF.get(word) or _SINGULAR_OF.get(word)
    if other is None:
        rules = _TO_PLURAL if number_of(word) == "Sing" else _TO_SINGULAR
        other = next(re.sub(end, new, word) for end, new in rules if re.search(end, word))
    return other.upper() if form.isupper() else other.capitalize() if form.istitle() else other


def agreement(word_id: int, right: str, wrong: str, attractors: int | None = None) -> Example:
    """The example for a verb whose two forms are given."""
    one, other = right.lower(), wrong.lower()
    if one == other:
        raise BadRow("the right and the wrong form are the same", malformed=False)
    if _is_singular_of(one, other):
        label = "Sing"
    elif _is_singular_of(other, one):
        label = "Plur"
    else:
        raise BadRow("the forms are not an English verb's singular and plural", malformed=False)
    return Example(TASK, label, word_id, attractors=attractors, right_form=right, wrong_form=wrong)


def _is_singular_of(one: str, many: str) -> bool:
    if one in _PLURAL_OF:
        return many in _SINGULAR_OF  # BLiMP also pairs "is" with "were"
    return one in (f"{many}s", f"{many}es", f"{many[:-1]}ies", f"{many}{many[-1:]}es")
