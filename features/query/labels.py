"""What SQL calls a model and a corpus, so that no vector passes for another."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from features.extraction.requests import ModelInfo
from features.extraction.sites import SITES
from features.store.corpus_versions import corpus_entries
from features.store.files import digest, from_fields
from features.store.layout import Store
from features.store.recipe import Recipe, untrained_suffix
from features.store.sets import FeatureSet

SUPERSEDED = "superseded"
# The fields of a recipe that are columns of `activations`.
SHOWN = ("revision", "variant", "untrained_seed", "site", "unit", "pooling", "precision", "storage")


def corpus_labels(store: Store) -> Callable[[str, str], str]:
    """From a name and a hash. An earlier version never answers to the plain name."""
    current = {(entry.name, entry.hash) for entry in corpus_entries(store).values()}
    return lambda name, content: name if (name, content) in current else f"{name}@{content[:8]}"


def weights_labels(store: Store) -> Callable[[str, str], str]:
    """From a name and a revision. Nor do a folder's earlier weights."""
    records = store.model_records().values()
    current = {(each["name"], each["revision"]) for each in records}
    return lambda name, revision: name if (name, revision) in current else f"{name}@{revision[:8]}"


def model_labels(store: Store, sets: Sequence[FeatureSet]) -> list[tuple[str, str]]:
    """For each set, the column `model` before and after the place where an edit is named.

    Of sets that differ only in how the text was fed, one at most has the plain name.
    """
    weights_label, sets = weights_labels(store), _judged_anew(store, sets)
    feeds: dict[object, set[str]] = defaultdict(set)
    tokenizers, draws = defaultdict(set), defaultdict(set)
    dropped = {(_rivalry(each), _feed(each)) for each in sets if each.recipe.drop_outliers}
    for each in sets:
        recipe = each.recipe
        feeds[_rivalry(each)].add(_feed(each))
        tokenizers[each.manifest.model, recipe.revision].add(recipe.tokenizer_revision)
        draws[recipe.revision, recipe.untrained_seed].add(recipe.drawn_by)

    def label(each: FeatureSet) -> tuple[str, str]:
        recipe, name = each.recipe, each.manifest.model
        marks = [_feed_mark(each, feeds[_rivalry(each)] - {SUPERSEDED})]
        if not recipe.drop_outliers and (_rivalry(each), _feed(each)) in dropped:
            marks.append("outliers kept")
        if recipe.tokenizer_revision and len(tokenizers[name, recipe.revision]) > 1:
            marks.insert(0, f"tokenizer {recipe.tokenizer_revision[:8]}")
        if len(draws[recipe.revision, recipe.untrained_seed]) > 1:
            marks.insert(0, f"drawn by {recipe.drawn_by}")
        weights = weights_label(name, recipe.revision) + untrained_suffix(recipe.untrained_seed)
        return weights, "".join(f" ({mark})" for mark in marks if mark)

    return list(map(label, sets))


def _judged_anew(store: Store, sets: Sequence[FeatureSet]) -> list[FeatureSet]:
    """A set is superseded, too, if what is now known of its model speaks against it."""
    known = [
        (record["revision"], from_fields(ModelInfo, record["info"], path))
        for path, record in store.model_records().items()
    ]
    return [
        replace(each, manifest=replace(each.manifest, superseded=True))
        if any(_misreads(each.recipe, info) for at, info in known if at == each.recipe.revision)
        else each
        for each in sets
    ]


def _misreads(recipe: Recipe, info: ModelInfo) -> bool:
    site = "logits" if SITES[recipe.site].uses_head else recipe.site
    is_quantised = info.quantization is not None and recipe.untrained_seed is None
    return (
        site in info.missing_sites
        or (info.long_rope and not recipe.long_rope)
        or (is_quantised and recipe.quantization is None)
    )


def _feed_mark(feature_set: FeatureSet, rivals: set[str]) -> str:
    feed, recipe = _feed(feature_set), feature_set.recipe
    if feed == SUPERSEDED or _is_outdated(recipe):
        return SUPERSEDED if feed == SUPERSEDED or "" in rivals else ""
    # A prompt's set must not hold the plain name until another is built.
    return feed if recipe.feed.is_prompt or not recipe.bos or rivals != {feed} else ""


def _is_outdated(recipe: Recipe) -> bool:
    """Such a set gives way to one that is built today. An edit has a name of its own anyway."""
    return not recipe.is_current and not recipe.edited


def _feed(feature_set: FeatureSet) -> str:
    """In a few words; none for the default."""
    manifest, recipe = feature_set.manifest, feature_set.recipe
    if manifest.superseded:
        return SUPERSEDED
    facts = {
        f"feed {manifest.spacing}": manifest.spacing != "text",
        f"template {digest(recipe.template)[:6]}": recipe.template is not None,
        "chat": recipe.chat,
        f"system {digest(recipe.system)[:6]}": recipe.system is not None,
        f"keywords {digest(recipe.chat_template_kwargs)[:6]}": recipe.chat_template_kwargs,
        f"scored {recipe.scored}": recipe.scored,
        f"after {recipe.begin_token}": recipe.begin_token,
        "no bos": not recipe.bos,
        f"long {recipe.long}": recipe.long != Recipe.long,
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)


def _rivalry(feature_set: FeatureSet) -> tuple[object, ...]:
    """Equal for the sets that no column of `activations` but `model` tells apart."""
    recipe = feature_set.recipe
    shown = [getattr(recipe, name) for name in SHOWN]
    corpus = feature_set.corpus, feature_set.corpus_hash
    return feature_set.manifest.model, corpus, recipe.tokenizer_revision, recipe.edited, *shown
