"""Corpora, feature sets and results on disk."""
