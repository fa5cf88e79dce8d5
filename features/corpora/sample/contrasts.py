"""The sample's items for patching: texts that differ in their subject's number alone."""

from features.corpora.sample.lexicon import lexicon, noun
from features.corpora.sample.nouns import NUMBERS, SeededRandom

ITEMS = 120
_LINKS = ("near", "behind", "beside", "with")
_ENDINGS = (
    ({"Sing": "is", "Plur": "are"}, "here"),
    ({"Sing": "was", "Plur": "were"}, "late"),
    ({"Sing": "has", "Plur": "have"}, "arrived"),
    ({"Sing": "seems", "Plur": "seem"}, "tired"),
)


def sample_contrasts() -> list[dict[str, str]]:
    """As the rows of a user's table."""
    rng, kinds = SeededRandom(0), lexicon().kinds
    people = sorted({lemma for scene in lexicon().scenes for lemma in kinds[scene.people].nouns})
    rows = []
    for index in range(ITEMS):
        own, other = NUMBERS[index % 2], NUMBERS[1 - index % 2]
        subject, (verb, ending) = rng.pick(people), rng.pick(_ENDINGS)
        second = noun(rng.pick([each for each in people if each != subject]), rng.pick(NUMBERS))
        rest = f"{rng.pick(_LINKS)} the {second.form} ___ {ending}."
        rows.append(
            {
                "text": f"The {noun(subject, own).form} {rest}",
                "contrast": f"The {noun(subject, other).form} {rest}",
                "answer": verb[own],
                "contrast_answer": verb[other],
                "label": own,
            }
        )
    return rows
