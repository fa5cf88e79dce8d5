"""The seven sentence tasks whose label is read off an intact sentence."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import median_low

from features.corpora.derive.annotation import AnnotatedSentence, category, relation, word_class
from features.corpora.derive.balance import MIN_CLASS_SIZE, Candidate
from features.corpora.derive.clauses import Target
from features.corpora.splits import completed_split
from features.corpora.trees import Tree

SHORTEST, LONGEST = 5, 28  # words, as in SentEval
_CONTENT = ("NOUN", "VERB", "ADJ", "ADV")
_BIN_WIDTH = 4
_MAX_WORDS = 1000
_SENTENCES_A_WORD = 200
_HELD_OUT_A_WORD = 5
_MAX_SEQUENCES = 19
_MAX_FORM_SHARE = 0.01


def sentence_length(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    for sentence in sentences:
        low = len(sentence) - (len(sentence) - SHORTEST) % _BIN_WIDTH
        yield Candidate(sentence, f"{low:02}-{low + _BIN_WIDTH - 1:02}", sentence.split)


def word_content(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    targets = _target_words(sentences)
    candidates = []
    for sentence in sentences:
        found = [form for form in map(str.lower, sentence.forms) if form in targets]
        if len(found) == 1:
            candidates.append(Candidate(sentence, found[0], sentence.split))
    # One word that is scarce in a held-out split would make every class scarce there.
    counts = Counter((candidate.label, candidate.split) for candidate in candidates)
    held_out = {form: min(counts[form, "dev"], counts[form, "test"]) for form in targets}
    enough = min(_HELD_OUT_A_WORD, median_low(held_out.values())) if targets else 0
    return (candidate for candidate in candidates if held_out[candidate.label] >= enough)


def _target_words(sentences: Sequence[AnnotatedSentence]) -> set[str]:
    """Content words that are frequent enough to learn, yet seldom meet in one sentence."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    content: Counter[str] = Counter()
    for sentence in sentences:
        for word in sentence.words:
            counts[word.form.lower()][sentence.split] += 1
            content[word.form.lower()] += word_class(word) in _CONTENT
    wanted = min(_MAX_WORDS, max(4, len(sentences) // _SENTENCES_A_WORD))
    is_tagged = content.total() > 0
    usable = [
        (-min(count["dev"], count["test"]), -count.total(), form)
        for form, count in counts.items()
        if form.isalpha()
        and (2 * content[form] > count.total() or not is_tagged)
        and count.total() * wanted <= len(sentences)
        # Twice the least, because sentences with two target words are lost.
        and all(count[split] >= 2 * least for split, least in MIN_CLASS_SIZE.items())
    ]
    return {form for *_, form in sorted(usable)[:wanted]}


def tree_depth(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    has_trees = any(sentence.top for sentence in sentences)
    for sentence in sentences:
        if sentence.top:
            depth = _phrase_depth(sentence.top)
        elif sentence.root and not has_trees:
            depth = len(sentence.levels(sentence.root))
        else:
            continue
        yield Candidate(sentence, str(depth), sentence.split, stratum=len(sentence))


def _phrase_depth(tree: Tree) -> int:
    return 1 + max(map(_phrase_depth, tree.children)) if tree.children else 0


def top_constituents(sentences: Sequence[AnnotatedSentence]) -> Iterator[Candidate]:
    has_trees = any(sentence.top for sentence in sentences)
    read = _top_phrases if has_trees else _top_relations
    sequences = {sentence: "_".join(parts) for sentence in sentences if (parts := read(sentence))}
    counts = Counter(sequences.values())
    named = sorted(counts, key=lambda sequence: (-counts[sequence], sequence))[:_MAX_SEQUENCES]
    for sentence, sequence in sequences.items():
        yield Candidate(sentence, sequence if sequence in named else "OTHER", sentence.split)


def _top_phrases(sentence: AnnotatedSentence) -> list[str]:
    return [category(child) for child in sentence.top.children] if sentence.top else []


def _top_relations(sentence: AnnotatedSentence) -> list[str]:
    if sentence.root is None:
        return []
    word_ids = sorted([sentence.root, *sentence.children(sentence.root)])
    relations = [relation(sentence[word_id]) for word_id in word_ids]
    return [name for name in relations if name not in ("punct", "")]


def by_target_word(
    find: Callable[[AnnotatedSentence], Target | None], sentences: Sequence[AnnotatedSentence]
) -> Iterator[Candidate]:
    """Sentences split by their target's form, so that memorising words does not solve the task."""
    by_form: dict[str, list[tuple[AnnotatedSentence, str]]] = defaultdict(list)
    for sentence in sentences:
        if target := find(sentence):
            by_form[target.form.lower()].append((sentence, target.label))
    # Without a cap, "is" or "said" would be most of whichever split it falls in.
    cap = max(10, int(_MAX_FORM_SHARE * sum(map(len, by_form.values()))))
    for form, found in by_form.items():
        split = completed_split(form, None, published=())
        for sentence, label in sorted(found, key=lambda pair: pair[0].draw("target"))[:cap]:
            yield Candidate(sentence, label, split, group=form)
