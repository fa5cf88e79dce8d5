"""Labelled examples: the `Dataset`, where its labels come from, and where they are read."""
