"""Reading a study's file. Every mistake that takes no model or corpus to find is found here."""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape, glob
from pathlib import Path
from typing import Any

from features import UserError
from features.corpora.options import ReadOptions
from features.options import check_names, checked, name_of_flag, names_of
from features.settings import Settings
from features.store.corpus import SAMPLE
from features.store.corpus_versions import corpus_entries
from features.store.layout import Store
from probes.comparison.options import CompareOptions
from probes.running.computing import configure, warn_of_unused
from probes.running.filing import Filing
from probes.running.grid import combinations
from probes.running.parameters import CORPUS_OPTIONS, PATH_OPTIONS
from probes.running.plans import PlannedRun, named_runs
from probes.running.registry import find_probe, name_of
from probes.shared.contract import Probe

Keys = dict[str, Any]
Grid = list[tuple[type[Probe], Mapping[str, Any]]]


@dataclass(frozen=True)
class CorpusSource:
    """With neither paths nor a download, the corpus must be stored already."""

    paths: list[Path]
    fetch: str | None
    options: Keys
    hash: str | None


@dataclass(frozen=True)
class StudyFile:
    corpora: dict[str, CorpusSource]
    runs: list[PlannedRun]
    expected: list[dict[str, float]]  # each run's scores
    revisions: list[str | None]  # of each run's model
    sources: list[int | None]  # the number, from 0, of the run that each takes `from`
    comparisons: list[CompareOptions]


def read_study(store: Store, file: Path, device: str | None, needs_scores: bool) -> StudyFile:
    with _naming(str(file)):
        shared, folder = _parse(file), file.resolve().parent
        corpora = {}
        for name, keys in _table(shared.pop("corpora", {}), "corpora", as_flags=False).items():
            with _naming(f"corpus {name}"):
                corpora[name] = _corpus(_table(keys, f"corpora.{name}"), folder)
        comparisons = []
        for number, keys in enumerate(_tables(shared, "comparisons"), 1):
            with _naming(f"comparison {number}"):
                if "output" in keys:
                    keys["output"] = folder / str(keys["output"])
                comparisons.append(CompareOptions(**keys))

        runs: Grid = []
        expected, revisions, sources = [], [], []
        names, here = (
            {SAMPLE, *corpora, *corpus_entries(store)},
            {"device": device} if device else {},
        )
        for number, own in enumerate(_tables(shared, "runs") or [{}], 1):
            with _naming(f"run {number}"):
                keys = {"experiment": file.stem} | shared | own | here
                scores = _scores(keys.pop("expected", {}))
                revision = checked("revision", keys.pop("revision", None), str | None)
                grid = _grid(store, keys, folder, names)
                if scores and len(grid) > 1:
                    raise UserError("expected holds the scores of one run, and this is a grid.")
                sources += [_source(options, runs) for _, options in grid]
            runs += grid
            expected += [scores] * len(grid)
            revisions += [revision] * len(grid)
        if needs_scores and not any(expected):
            raise UserError("No run has expected scores to check. `probe runs export` writes them.")
    return StudyFile(corpora, named_runs(runs), expected, revisions, sources, comparisons)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def _parse(file: Path) -> Keys:
    try:
        return _table(tomllib.loads(file.read_text(encoding="utf-8-sig")), "study")
    except OSError as error:
        raise UserError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError("A TOML file is UTF-8. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"This is not valid TOML. {error}.") from None


def _table(value: Any, name: str, as_flags: bool = True) -> Keys:
    if not isinstance(value, dict):
        raise UserError(f"{name} takes a table of keys and values; got {value!r}.")
    keys = {name_of_flag(key) if as_flags else key: each for key, each in value.items()}
    if len(keys) < len(value):
        raise UserError(f"{name} has a key twice, once with - and once with _. Keep one.")
    return keys


def _tables(study: Keys, name: str) -> list[Keys]:
    """Takes them out of the study."""
    if not isinstance(tables := study.pop(name, []), list):
        raise UserError(f"Begin each of the {name} with [[{name}]], in double brackets.")
    return [_table(each, name) for each in tables]


def _corpus(keys: Keys, folder: Path) -> CorpusSource:
    check_names(keys, ["paths", "fetch", "hash", *names_of(ReadOptions)])
    given = keys.pop("paths", [])
    paths = [
        folder / Path(checked("paths", each, str)).expanduser()
        for each in (given if isinstance(given, list) else [given])
    ]
    if absent := [path for path in paths if not path.exists()]:
        raise UserError(f"There is no {absent[0]}. Paths are relative to the study's file.")
    fetch, content = (checked(key, keys.pop(key, None), str | None) for key in ("fetch", "hash"))
    if paths and fetch:
        raise UserError("paths and fetch both say where the corpus is. Give one.")
    ReadOptions(**keys)
    return CorpusSource(paths, fetch, keys, content)


def _scores(given: Any) -> dict[str, float]:
    scores = _table(given, "expected", as_flags=False)
    return {name: checked(name, value, float) for name, value in scores.items()}


def _grid(store: Store, keys: Keys, folder: Path, corpora: Collection[str]) -> Grid:
    if not isinstance(name := keys.pop("probe", None), str):
        raise UserError('Name one probe, as in probe = "classify".')
    probe = find_probe(folder / name if name.endswith(".py") else name)
    check_names(keys, ["probe", "expected", "revision", *names_of(probe, Settings, Filing)])
    warn_of_unused(probe, keys)
    for option in set(PATH_OPTIONS).intersection(keys):
        keys[option] = _beside(folder, option, keys[option], corpora)
    grid = combinations(keys, probe, Settings)
    for options in grid:
        configure(probe, store, options)
    return [(probe, options) for options in grid]


def _source(options: Mapping[str, Any], earlier: Grid) -> int | None:
    """The earlier run that `from` names, by name or probe. Of several, the same model's."""
    wanted = options.get("from_")
    named = [
        number
        for number, (probe, own) in enumerate(earlier)
        if wanted and wanted in (own.get("name"), name_of(probe))
    ]
    found = [n for n in named if earlier[n][1].get("model") == options.get("model")] or named
    if len(found) > 1:
        raise UserError(
            f"from = {wanted!r} fits {len(found)} earlier runs. Give one a name, and take that."
        )
    return found[0] if found else None


def _beside(folder: Path, option: str, value: Any, corpora: Collection[str]) -> Any:
    """A path is relative to the file, and never to where the command is given. A name stays."""
    if isinstance(value, list):
        return [_beside(folder, option, each, corpora) for each in value]
    if not isinstance(value, str) or (option in CORPUS_OPTIONS and value in corpora):
        return value
    if option == "query" and not value.endswith(".sql"):
        return value
    path = Path(value).expanduser()
    is_path = option in ("query", "output") or path.exists() or (folder / path).exists()
    if not is_path and glob(value, root_dir=folder):  # noqa: PTH207
        return str(Path(escape(str(folder)), value))
    return str(folder / path) if is_path else value
