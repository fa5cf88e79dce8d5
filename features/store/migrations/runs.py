"""A run keeps its rows, and gains what earlier releases did not write down."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from features.errors import UserError
from features.messages import ranges, tell
from features.store.files import read_any_manifest, write_manifest
from features.store.layout import Store
from features.store.migrations.manifests import old_manifests
from features.store.migrations.old_scores import declaration, item_scores
from features.store.migrations.word_by_word import WORD_BY_WORD
from features.store.recipe import untrained_suffix
from features.store.runs import RunRecord, write_item_scores
from features.store.sets import FeatureSet, read_sets

# A user's probe could give its own view one of these names.
_NAMES_SINCE_TAKEN = ("cells", "labelled_activations", "token_scores")
# What earlier releases did, before these were options with other defaults.
_FIXED_THEN = {"long": "leave-out", "drop_outliers": False, "grouping": False}
_SUPERSEDED = (
    "An earlier layerprobe made this run, from vectors that are now superseded: the model was "
    "given other tokens than today, or its logits were rounded. Run it again."
)


def migrate(store: Store) -> None:
    depths = _depths(store)
    for path, record in old_manifests(store.runs, "[!.]*/manifest.json"):
        kept = [name for name in record["feature_sets"] if (store.features / name).exists()]
        sets = {name: each for name in kept for each in read_sets(store, name)}
        described = {name: _in_words(sets.get(name)) for name in record["feature_sets"]}
        record["features"] = described | record.get("features", {})
        record["depth"] = depths.get(record["revision"])
        if any(each.manifest.superseded for each in sets.values()):
            record["outdated"] = _SUPERSEDED
        _rename_own_views(path.parent)

        try:
            record |= _from_results(store, RunRecord(**record), list(sets.values()))
        except UserError as error:  # a damaged run must not keep the workspace shut
            tell(str(error), level="status")
        write_manifest(path, record)


def _from_results(store: Store, record: RunRecord, sets: list[FeatureSet]) -> dict[str, Any]:
    """Write the run's item scores, and return the fields that its record lacks."""
    results = record.view(store, "results")
    try:
        write_item_scores(record, item_scores(store, record, results), record.folder(store))
    except (UserError, pl.exceptions.PolarsError):
        tell(
            f"The run {record.run_id} cannot have paired tests: its corpus is gone, or its "
            "predictions cannot be read. Run it again if you need them.",
            level="status",
        )
        write_item_scores(record, [], record.folder(store))
    scores = record.item_scores(store)
    names = dict.fromkeys([*results["metric"], *scores["metric"].unique()])
    fixed = {name: value for name, value in _FIXED_THEN.items() if name not in record.options}
    return {
        "declared": {name: declaration(record.probe, name, names) for name in names},
        "used": fixed | (record.used or _used(record, sets, results, scores["task"])),
    }


def _used(
    record: RunRecord, sets: list[FeatureSet], results: pl.DataFrame, tasks: pl.Series
) -> dict[str, Any]:
    """What the options that a run of 0.1 left open came to. It had none for the feed."""
    layers = set(results["layer"].drop_nulls())
    if not record.options.get("layer") and any(each.recipe.site == "hidden" for each in sets):
        layers.add(0)  # read, though it has no result where all its vectors are alike
    used = {"layer": ranges(sorted(layers)) if layers else None}
    for name in ("site", "unit", "pooling"):
        values = dict.fromkeys(filter(None, (getattr(each.recipe, name) for each in sets)))
        if values and record.options.get(name, "absent") in (None, []):
            used[name] = ",".join(values)
    if record.probe == "classify" and not (record.options["label"] or record.options["query"]):
        used["label"] = next(iter(tasks.replace("labels", "label")), None)
    return used | {"feed": _feed(sets)} if sets else used


def _depths(store: Store) -> dict[str, int]:
    """By the revision of the weights."""
    depths = {}
    for path in store.models.glob("[!.]*.json"):
        with suppress(UserError):
            model = read_any_manifest(path)[1]
            depths[model["revision"]] = model["info"]["depth"]
    return depths


def _in_words(feature_set: FeatureSet | None) -> str:
    if feature_set is None:
        return "deleted features"
    recipe, model = feature_set.recipe, Path(feature_set.manifest.model).name
    return f"{model}{untrained_suffix(recipe.untrained_seed)} {recipe.site}/{recipe.unit}"


def _feed(sets: list[FeatureSet]) -> str:
    if any(each.manifest.superseded for each in sets):
        return "superseded"
    spacings = {each.manifest.spacing for each in sets}
    return WORD_BY_WORD if WORD_BY_WORD in spacings else min(spacings)


def _rename_own_views(folder: Path) -> None:
    for name in _NAMES_SINCE_TAKEN:
        if (path := folder / "views" / f"{name}.parquet").exists():
            path.rename(path.with_stem(f"own_{name}"))
