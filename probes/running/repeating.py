"""What it takes to make a stored run again: its options, and its command."""

import re
import shlex
from typing import Any

from features import Corpus
from features.corpora.options import ReadOptions, options_naming
from features.options import flag, names_of
from features.store.choices import CHOSEN
from features.store.corpus_versions import corpus_entries
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.applying.options import ApplyOptions
from probes.running.filing import Filing
from probes.running.parameters import chosen_options


def repeating_options(store: Store, record: RunRecord) -> dict[str, Any]:
    """Those that are not at their default, with the model's commit and the corpus's stored name."""
    options = {"model": record.model} | chosen_options(record)
    options.pop("device", None)
    if source := record.used.get("from_run"):
        options["from_"] = source
    if is_from_hub(record):
        options["model"] = f"{record.model.partition('@')[0]}@{record.revision}"
    if (entry := corpus_entries(store).get(record.corpus)) and entry.paths:
        options = _chosen_columns(store, record) | options | {"corpus": record.corpus}
    tags = [f"{key}={value}" for key, value in record.tags.items()]
    filing = {"name": record.name, "tag": tags, "experiment": record.experiment}
    return options | {name: value for name, value in filing.items() if value}


def is_from_hub(record: RunRecord) -> bool:
    """A folder's revision is a shorter digest of its files."""
    return bool(re.fullmatch(r"[0-9a-f]{40}", record.revision))


def repeating_command(store: Store, record: RunRecord) -> str:
    options = repeating_options(store, record)
    words = ["run", record.probe_file or record.probe]
    if record.probe == "reproduce":
        words = ["reproduce", options.pop("paper")]
        options = {k: v for k, v in options.items() if k not in ("corpus", "feed")}  # the paper's
    elif record.probe == "apply":  # its other settings are those of the run that it applies
        words, flags = ["apply", options["run_id"]], names_of(ApplyOptions, ReadOptions, Filing)
        options = {name: value for name, value in options.items() if name in flags}
    words += [word for name, value in options.items() for word in _as_flag(name, value)]
    return shlex.join(["probe", *words])


def _as_flag(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name, value)]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (flag(name), str(each))]


def _chosen_columns(store: Store, record: RunRecord) -> dict[str, str]:
    """A `Corpus` from Python carries its choice of columns, as in NAME@HASH@CHOICE."""
    given = f"{record.corpus}@{record.corpus_hash}@"
    if not (corpus := record.options.get("corpus", "")).startswith(given):
        return {}
    folder = store.corpora / record.corpus / record.corpus_hash
    layout = Corpus(record.corpus, folder, corpus.removeprefix(given)).layout
    roles = layout.roles if layout else {}
    return options_naming({role: roles[role] for role in CHOSEN if role in roles})
