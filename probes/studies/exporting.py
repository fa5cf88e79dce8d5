"""A study's file from runs that were made by hand."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from features import UserError
from features.messages import counted, tell
from features.options import flag
from features.store.corpus_versions import CorpusEntry, corpus_entries
from features.store.files import read_manifest
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from probes.running.parameters import CORPUS_OPTIONS, PATH_OPTIONS, as_text
from probes.running.registry import built_in_probes
from probes.running.repeating import is_from_hub, repeating_options
from probes.studies.checking import scores_of
from probes.studies.reading import Keys


def study_text(store: Store, records: Sequence[RunRecord], folder: Path) -> str:
    """For a file in `folder`. What all runs share stands once, at the top."""
    records = _with_sources(store, _repeatable(records))
    corpora, latest = _corpora(store, records, folder), {}
    for record in records:  # a repeated run counts once
        keys = _run(store, record, folder, corpora)
        latest[json.dumps(keys)] = keys, record
    runs = [keys for keys, _ in latest.values()]
    shared = {
        key: value for key, value in runs[0].items() if all(r.get(key) == value for r in runs)
    }

    study = tomlkit.document()
    versions = dict.fromkeys(" ".join(each) for r in records for each in r.versions.items())
    study.add(tomlkit.comment(f"Made with {', '.join(versions)}."))
    study.update(_as_flags(shared))
    if corpora:
        study["corpora"] = {name: _as_flags(keys) for name, keys in corpora.items()}
    study["runs"] = [
        _as_flags({key: value for key, value in keys.items() if key not in shared})
        | {"expected": _scores(store, record)}
        for keys, record in latest.values()
    ]
    return tomlkit.dumps(study)


def _repeatable(records: Sequence[RunRecord]) -> list[RunRecord]:
    found = [record for record in records if record.probe_file or record.probe in built_in_probes()]
    if others := [record.probe for record in records if record not in found]:
        tell(
            f"Left out: {counted(len(others), 'run')} of {', '.join(sorted(set(others)))}. A study "
            "holds runs of `probe run`, with a built-in probe or a probe's file."
        )
    if not found:
        raise UserError("There is no run to export. See `probe runs`.")
    return found


def _with_sources(store: Store, records: Sequence[RunRecord]) -> list[RunRecord]:
    """With the runs that they take `from`, by a name: elsewhere these will have other ids."""
    stored, found = stored_runs(store), {record.run_id: record for record in records}
    for record in reversed(stored):  # a source is older than what takes from it
        if record.run_id not in found or not (wanted := record.used.get("from_run")):
            continue
        if not (source := next((each for each in stored if each.run_id == wanted), None)):
            raise UserError(
                f"The run {record.short_id} takes its direction from {wanted}, which was deleted. "
                "Make both again, or leave it out."
            )
        is_unique = sum(source.name in (each.name, each.probe) for each in stored) == 1
        name = source.name if source.name and is_unique else f"{source.probe} {source.short_id}"
        found[wanted] = replace(source, name=name)
        found[record.run_id] = replace(found[record.run_id], used={**record.used, "from_run": name})
    return sorted(found.values(), key=lambda record: record.time)


def _corpora(store: Store, records: Sequence[RunRecord], folder: Path) -> dict[str, Keys]:
    """Those that were read from files: the runs' own, and any that their options name."""
    entries, hashes = corpus_entries(store), dict[str, str]()
    for record in records:
        for name, version in [(record.corpus, record.corpus_hash), *record.other_corpora.values()]:
            if hashes.setdefault(name, version) != version:
                raise UserError(
                    f"The runs are on two versions of the corpus {name}. Choose one, with --where "
                    f"corpus_hash={version[:8]} or by ids."
                )
    named = (as_text(r.options.get(option)) for r in records for option in CORPUS_OPTIONS)
    for name in (each.partition("@")[0] for each in named):
        if name in entries:
            hashes.setdefault(name, entries[name].hash)
    corpora = {}
    for name, version in hashes.items():
        if (entry := entries[name]).paths:
            if entry.hash != version:
                tell(f"The files of {name} have changed since. The study needs the earlier ones.")
            content = read_manifest(store.corpora / name / version / "manifest.json")["content"]
            corpora[name] = _source(store, entry, folder) | entry.options | {"hash": content}
    return corpora


def _source(store: Store, entry: CorpusEntry, folder: Path) -> Keys:
    paths = [store.home / path for path in entry.paths]
    if all(path.is_relative_to(store.downloads / entry.name) for path in paths):
        return {"fetch": entry.name}
    return {"paths": [_from(folder, path, store) for path in paths]}


def _run(store: Store, record: RunRecord, folder: Path, corpora: dict[str, Keys]) -> Keys:
    def located(option: str, value: Any) -> Any:
        if isinstance(value, list):
            return [located(option, each) for each in value]
        if option in CORPUS_OPTIONS and (name := value.partition("@")[0]) in corpora:
            return name
        places = (place / Path(value).expanduser() for place in (Path(), store.home))
        path = next(filter(os.path.exists, places), None)  # a query is too long for Path.exists
        return _from(folder, path, store) if path else value

    options = repeating_options(store, record)
    options.pop("output", None)
    options |= {name: located(name, options[name]) for name in PATH_OPTIONS if name in options}
    probe = _from(folder, Path(record.probe_file), store) if record.probe_file else record.probe
    revision = {} if is_from_hub(record) else {"revision": record.revision}
    return {"probe": probe, "experiment": record.experiment_name} | options | revision


def _from(folder: Path, path: Path, store: Store) -> str:
    """Relative for what would be sent along: what lies beside the file, or in the workspace."""
    folder, path = folder.resolve(), path.resolve()
    is_near = path.is_relative_to(folder) or path.is_relative_to(store.home)
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def _scores(store: Store, record: RunRecord) -> Any:
    scores = tomlkit.inline_table()
    for name, value in scores_of(store, record).items():
        scores[name] = int(value) if value.is_integer() else float(f"{value:.6g}")
    return scores


def _as_flags(keys: Keys) -> Keys:
    return {flag(key).removeprefix("--"): value for key, value in keys.items()}
