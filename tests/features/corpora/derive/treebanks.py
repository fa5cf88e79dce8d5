"""Small treebanks for the tests of derived tasks."""

from functools import cache

from features.corpora.records import Note, Sentence, Word
from features.corpora.sample.corpus import sample_records
from features.corpora.trees import parse_tree

FEATURES = {
    "sg": "Number=Sing",
    "pl": "Number=Plur",
    "1": "Person=1",
    "2": "Person=2",
    "3": "Person=3",
    "m": "Gender=Masc",
    "f": "Gender=Fem",
    "pres": "Tense=Pres|VerbForm=Fin",
    "past": "Tense=Past|VerbForm=Fin",
    "fin": "VerbForm=Fin",
}


def annotated(words, source, line, **facts):
    forms = [word.form for word in words]
    return Sentence(forms, " ".join(forms), source, line, words=words, **facts)


def parsed(text):
    """A sentence from words written as form/upos/head/relation[/features[/lemma]]."""
    words = []
    for token in text.split():
        form, upos, head, relation, *rest = token.split("/")
        feats = "|".join(FEATURES[name] for name in rest[0].split(".")) if rest else None
        lemma = rest[1] if len(rest) > 1 else form.lower()
        words.append(Word(form, lemma, upos, None, feats, int(head), relation))
    return annotated(words, "own.conllu", 7)


def bracketed(text):
    tree = parse_tree(text)
    words = [Word(form, xpos=tag) for form, tag in tree.words()]
    return annotated(words, "own.ptb", 1, tree=str(tree))


def examples(records, task):
    sentences = [record for record in records if isinstance(record, Sentence)]
    return [(s, example) for s in sentences for example in s.examples if example.task == task]


def note(records, task):
    (text,) = [
        record.text for record in records if isinstance(record, Note) and record.task == task
    ]
    return text


@cache
def sample():
    return list(sample_records())


def originals():
    return [record for record in sample() if isinstance(record, Sentence) and not record.origin]
