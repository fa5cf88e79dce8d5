"""Large synthetic corpora, with the shape and the vocabulary size of real ones."""

import csv
import gzip
import random
from collections.abc import Iterator
from itertools import accumulate, product
from pathlib import Path

_SYLLABLES = [a + b for a, b in product("bcdfgklmnprtv", ("a", "e", "i", "o", "on", "ar"))]
STEMS = ["".join(parts) + "t" for size in (1, 2, 3) for parts in product(_SYLLABLES, repeat=size)]
_VOCABULARY = STEMS[:50_000]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_VOCABULARY) + 1)))
_LINZEN = (
    "sentence orig_sentence pos_sentence subj verb subj_pos has_rel has_nsubj verb_pos subj_index "
    "verb_index n_intervening last_intervening n_diff_intervening distance max_depth all_nouns "
    "nouns_up_to_verb"
)

Word = tuple[str, str, str, str, str, int, str]  # CoNLL-U's columns from FORM to DEPREL


def write_linzen(path: Path, rows: int) -> Path:
    with gzip.open(path, "wt", compresslevel=1, newline="") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow(_LINZEN.split())
        for words in _sentences(rows):
            forms, _, _, tags, _, heads, _ = zip(*words, strict=True)
            text, verb = " ".join(forms), heads.index(0)
            nouns = [form for form, tag in zip(forms, tags, strict=True) if tag[0] == "N"]
            between = tags[4:verb:3]
            attractors = len(between) - between.count(tags[1])
            texts = text, text, " ".join(tags), forms[1], forms[verb], tags[1], False, False
            counts = 2, verb + 1, len(between), "na", attractors, verb - 1, 0
            lists = " ".join(nouns), " ".join(nouns[: len(between) + 1])
            table.writerow([*texts, tags[verb], *counts, *lists])
    return path


def write_labelled(path: Path, rows: int) -> Path:
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        table.writerows((_text(words), words[1][3]) for words in _sentences(rows))
    return path


def write_treebank(path: Path, sentences: int) -> Path:
    with path.open("w") as file:
        for number, words in enumerate(_sentences(sentences)):
            file.write(f"# sent_id = {number}\n# text = {_text(words)}\n")
            for word_id, word in enumerate(words, 1):
                misc = "SpaceAfter=No" if word_id == len(words) - 1 else "_"
                print(word_id, *word, "_", misc, sep="\t", file=file)
            file.write("\n")
    return path


def _text(words: list[Word]) -> str:
    return " ".join(word[0] for word in words[:-1]) + "."


def _sentences(count: int) -> Iterator[list[Word]]:
    """ "the N (of the N)* Vs the N (of the N)* ." with 21 words on average. One in 50 repeats."""
    draw, words = random.Random(0), []

    def add_noun(stem: str, head: int, relation: str) -> int:
        at, plural = len(words) + 2, draw.random() < 0.4
        words.append(("the", "the", "DET", "DT", "Definite=Def|PronType=Art", at, "det"))
        tags = ("NNS", "Number=Plur") if plural else ("NN", "Number=Sing")
        words.append((stem + "s" * plural, stem, "NOUN", *tags, head, relation))
        return at

    def add_phrase(stems: list[str], head: int, relation: str) -> None:
        head = add_noun(stems[0], head, relation)
        for stem in stems[1:]:
            words.append(("of", "of", "ADP", "IN", "_", len(words) + 3, "case"))
            head = add_noun(stem, head, "nmod")

    for number in range(count):
        if number % 50 != 49:
            words, before = [], draw.choice((1, 1, 1, 2, 2, 3, 4, 5))
            verb, *stems = draw.choices(
                _VOCABULARY, cum_weights=_ZIPF, k=before + draw.randint(2, 9)
            )
            add_phrase(stems[:before], 3 * before, "nsubj")
            form, tag, feats = (
                (verb, "VBP", "Plur") if words[1][3] == "NNS" else (verb + "s", "VBZ", "Sing")
            )
            feats = f"Mood=Ind|Number={feats}|Person=3|Tense=Pres|VerbForm=Fin"
            words.append((form, verb, "VERB", tag, feats, 0, "root"))
            add_phrase(stems[before:], 3 * before, "obj")
            words.append((".", ".", "PUNCT", ".", "_", 3 * before, "punct"))
        yield words
