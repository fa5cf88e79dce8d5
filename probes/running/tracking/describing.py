"""A run as MLflow shows it: its parameters, metric keys and note."""

import re
from typing import Any

from features.store.files import digest
from features.store.runs import RunRecord
from probes.running.parameters import as_text
from probes.shared.metrics import METRIC_COLUMNS, slice_text

_LONGEST_PARAMETER, _LONGEST_NOTE = 6000, 5000


def shown_parameters(record: RunRecord) -> dict[str, str]:
    """Those that play no part in the run are left out."""
    values = {
        **record.options,
        **record.used,
        **{"model": record.model, "revision": record.revision},
        **{"corpus": record.corpus, "corpus_hash": record.corpus_hash},
        **{f"version.{package}": number for package, number in record.versions.items()},
    }
    cut = "… (whole in the SQL view runs)"
    return {
        name: text if len(text) <= _LONGEST_PARAMETER else text[: _LONGEST_PARAMETER - 100] + cut
        for name, value in values.items()
        if (text := as_text(value))
    }


def metric_key(row: dict[str, Any]) -> str:
    """`accuracy/attractors_2`. Where text had to change, a digest keeps different keys apart."""
    slices = {k: v for k, v in row.items() if k not in METRIC_COLUMNS and v is not None}
    parts = [row["metric"], *(f"{name}_{slice_text(value)}" for name, value in slices.items())]
    # MLflow reads a key as a path, so the only point that stays is a number's.
    points = ["", *("." if isinstance(value, float) else "" for value in slices.values())]
    safe = [
        re.sub(rf"[^\w\- {point}]", "_", part, flags=re.ASCII)[:60]
        for part, point in zip(parts, points, strict=True)
    ]
    key = "/".join(safe)[:240]
    return key if key.split("/") == parts else f"{key}_{digest(parts)[:6]}"


def note(record: RunRecord) -> str:
    """In Markdown: the finding, the warnings, and the other notices while there is room."""
    parts = [f"**{_as_text(record.finding)}**"] if record.finding else []
    parts += [f"- **Warning:** {_as_text(each)}" for each in record.warnings]
    parts += [f"- {_as_text(each)}" for each in record.notices if each not in record.warnings]
    whole = "\n".join(parts).replace("**\n-", "**\n\n-", 1)
    if len(whole) <= _LONGEST_NOTE:
        return whole
    return whole[: _LONGEST_NOTE - 100].rpartition(" ")[0] + " … The rest is in notices.txt."


def _as_text(text: str) -> str:
    """Notices quote the user's text, which must become no markup, image or link."""
    signs = r"[\\`*_\[\]<>|~#&@]|:(?=\S)|(?<=www)\.|^[-+]|(?<=^\d)\."
    return re.sub(signs, lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))
