"""A run keeps its rows, and its record gains what earlier releases did not write down."""

from pathlib import Path

from features.store.files import write_manifest
from features.store.layout import Store
from features.store.migrations.manifests import old_manifests
from features.store.migrations.word_by_word import WORD_BY_WORD
from features.store.recipe import untrained_suffix
from features.store.sets import FeatureSet, read_sets

# A user's probe could give its own view one of these names.
_VIEWS_OF_THE_STORE = ("cells", "labelled_activations", "token_scores")


def migrate(store: Store) -> None:
    for path, record in old_manifests(store.runs, "[!.]*/manifest.json"):
        kept = [name for name in record["feature_sets"] if (store.features / name).exists()]
        sets = {name: each for name in kept for each in read_sets(store, name)}
        described = {name: _in_words(sets.get(name)) for name in record["feature_sets"]}
        record["features"] = described | record.get("features", {})
        if "feed" not in record["options"] and sets:
            record["used"] = record.get("used", {}) | {"feed": _feed(list(sets.values()))}
        _rename_own_views(path.parent)
        write_manifest(path, record)


def _in_words(feature_set: FeatureSet | None) -> str:
    if feature_set is None:
        return "deleted features"
    recipe, model = feature_set.recipe, Path(feature_set.manifest.model).name
    return f"{model}{untrained_suffix(recipe.untrained_seed)} {recipe.site}/{recipe.unit}"


def _feed(sets: list[FeatureSet]) -> str:
    """Of a run of 0.1, which had no option for it."""
    if any(each.manifest.superseded for each in sets):
        return "superseded"
    spacings = {each.manifest.spacing for each in sets}
    return WORD_BY_WORD if WORD_BY_WORD in spacings else min(spacings)


def _rename_own_views(folder: Path) -> None:
    for name in _VIEWS_OF_THE_STORE:
        if (path := folder / "views" / f"{name}.parquet").exists():
            path.rename(path.with_stem(f"own_{name}"))
