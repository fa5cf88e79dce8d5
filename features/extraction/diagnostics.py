"""What transformers warns of and raises, as far as a user needs to hear it."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import transformers as hf

from features.errors import UserError
from features.extraction.devices import is_out_of_memory
from features.extraction.sources import Source

# Its other warnings are about deprecations, speed, and weights whose absence we check ourselves.
_ABOUT_RESULTS = re.compile(
    r"incorrect|wrong|inaccura|degrad|unexpected (results|behavio)|quantiz", re.IGNORECASE
)


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Hide transformers' messages and loading bars. The hub's download bars stay.

    The list gets its warnings that results may be wrong, when the block ends.
    """
    logger, held = hf.logging.get_logger(), BufferingHandler(sys.maxsize)
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [held], False
    logger.setLevel(logging.WARNING)
    hook = hf.logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
    warnings: list[str] = []
    try:
        yield warnings
    finally:
        hf.logging.set_tqdm_hook(hook)
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)
    said = (each.getMessage() for each in held.buffer if _ABOUT_RESULTS.search(str(each.msg)))
    warnings += dict.fromkeys(" ".join(each.split()) for each in said if "LOAD REPORT" not in each)


@contextmanager
def explained(subject: str, source: Source, way_out: str) -> Iterator[None]:
    """Any failure to load from `source` becomes an error that names its cause."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if is_out_of_memory(error):
            raise UserError(
                f"{subject} does not fit in the device's memory. Halve it with --precision "
                "bfloat16, give it more GPUs (--device cuda uses all that are visible), or run it "
                "with --device cpu."
            ) from error
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{subject} comes with code of its own. Read it, and allow it to run with "
                "--trust-remote-code."
            ) from error
        if isinstance(error, OSError) and (reason := source.why_withheld()):
            raise UserError(reason) from error
        cause = str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
        way_out = source.hub_failure or way_out
        raise UserError(f"{subject} cannot be loaded: {cause}. {way_out}") from error
