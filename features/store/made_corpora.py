"""Corpora that no file holds. Each is named after its content."""

from features.corpora.records import Sentence
from features.corpora.tabulate import tabulate
from features.corpora.unspaced import characters
from features.errors import UserError
from features.store.corpus import Corpus
from features.store.corpus_versions import CorpusEntry, content_of
from features.store.importing import save_corpus
from features.store.layout import Store


def corpus_of_text(store: Store, *texts: str, name: str = "sentence") -> Corpus:
    """A corpus of these sentences, whose words are separated by white space."""
    if not all(text.split() for text in texts):
        raise UserError("The sentence is empty. Give at least one word.")
    rows = [Sentence(text.split(), text, "", line) for line, text in enumerate(texts, 1)]
    return _stored(store, name, rows)


def corpus_of_characters(store: Store, corpus: Corpus) -> Corpus:
    """The same sentences, with each character of Chinese and its like as a word."""
    rows = corpus.sentences["text", "source", "line"].rows()
    names, sentences = corpus.column_names(), []
    for (text, source, line), (_, *cells) in zip(rows, corpus.columns.rows(), strict=True):
        named = dict(zip(names, cells, strict=True))
        sentences.append(Sentence(characters(text), text, source, line, cells=named))
    return _stored(store, f"{corpus.name[:40]}-characters", sentences)


def _stored(store: Store, name: str, sentences: list[Sentence]) -> Corpus:
    content = content_of(tables := tabulate(sentences, "text"))
    with store.lock("corpora"):
        return save_corpus(store, CorpusEntry(f"{name}-{content[:8]}", content), tables, content)
