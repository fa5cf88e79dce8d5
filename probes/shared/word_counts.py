"""Texts as bags of words, in any script."""

import re
from array import array
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

LONGEST_NGRAM = 3  # in characters, which stand in for words where no space parts them
_BUCKETS = 2**22

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_STARTS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_TOKEN = rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+|[^\w\s]"


def word_counts(texts: pl.Series) -> Any:
    """Sparse counts of lower-cased words and marks. Hashing needs no vocabulary."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(
        analyzer=_terms, n_features=_BUCKETS, norm=None, alternate_sign=False
    )
    counts = hashing.transform(_tokens(texts))
    columns = np.unique(counts.indices, return_inverse=True)[1]  # without the empty buckets
    return csr_matrix((counts.data, columns, counts.indptr))


def word_sets(texts: pl.Series) -> Any:
    """Sparse: whether each text has each word. Without scikit-learn, which is slow to import."""
    from scipy.sparse import csr_array

    words, starts = array("i"), [0]
    for tokens in _tokens(texts):
        words.extend(sorted({crc32(term.encode()) % _BUCKETS for term in _terms(tokens)}))
        starts.append(len(words))
    return csr_array((np.ones(len(words)), words, starts))


def _tokens(texts: pl.Series) -> list[list[str]]:
    # With a mark that all share, no text lacks a word. To Polars, a vowel sign is part of its word.
    return (texts + " .").str.to_lowercase().str.extract_all(_TOKEN).to_list()


def _terms(tokens: list[str]) -> Iterator[str]:
    for token in tokens:
        if not _STARTS_UNSPACED.match(token):
            yield token
            continue
        for size in range(1, LONGEST_NGRAM + 1):
            yield from (token[at : at + size] for at in range(len(token) - size + 1))
