"""The class that scores speak for, directions point to, and an alarm is raised by."""

from collections.abc import Sequence

from features import UserError
from features.messages import first_few

_PLAINLY_BINARY = (("0", "1"), ("no", "yes"))


def positive_of(classes: Sequence[str], given: str | None, needed_by: str | None) -> str | None:
    """`needed_by` is a flag that cannot do without one."""
    if not (given or needed_by):
        return None
    if not classes:
        raise UserError(
            f"{needed_by or '--positive'} needs classes, and these labels are read as numbers. "
            "Leave it out, or train with --label-type class."
        )
    choices = first_few(classes, 20)
    if given and given not in classes:
        raise UserError(f"--positive takes {choices}; got {given!r}.")
    if not given and tuple(name.lower() for name in classes) not in _PLAINLY_BINARY:
        raise UserError(f"{needed_by} needs the class to look for. Give --positive: {choices}.")
    return given or classes[-1]
