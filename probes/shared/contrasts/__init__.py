"""Texts with their contrasts and answers: the table that `patch` and `steer` take."""
