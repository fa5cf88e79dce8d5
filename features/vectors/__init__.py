"""Asking for vectors, and reading them back."""
