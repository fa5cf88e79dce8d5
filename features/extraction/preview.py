"""One input as the model will see it, token by token, with the positions that are read."""

from collections import defaultdict
from typing import Any

from features.extraction.jobs import Job
from features.messages import printable

SHOWN_TOKENS = 120


def preview(job: Job, tokenizer: Any) -> str:
    """For a job of one input."""
    first = next((plan.places[0] for plan in job.plans if plan.places), None)
    if first is None:
        reasons = (reason for plan in job.plans for reason in plan.skipped.values())
        return f"The first input is left out: {next(reasons, 'nothing is read in it')}."
    readers: dict[int, dict[str, None]] = defaultdict(dict)
    for plan in job.plans:
        for place in plan.places:
            for row in place.positions:
                for position in row:
                    readers[position][f"{plan.request.site}/{plan.request.unit}"] = None
    tokens = list(map(printable, tokenizer.convert_ids_to_tokens(list(first.text.tokens.ids))))
    width = max(map(len, [*tokens, "token"]))
    lines = [
        f"{position:>8}  {index:>6}  {token:<{width}}  {', '.join(readers[position])}".rstrip()
        for position, (index, token) in enumerate(zip(first.text.tokens.ids, tokens, strict=True))
    ]
    if len(lines) > SHOWN_TOKENS:
        half = SHOWN_TOKENS // 2
        lines[half:-half] = [f"{'…':>8}  {len(lines) - SHOWN_TOKENS:,} more tokens"]
    return "\n".join([f"position      id  {'token':<{width}}  read as", *lines])
