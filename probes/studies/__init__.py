"""A study in one file: reading it, checking its scores, and writing one from stored runs."""
