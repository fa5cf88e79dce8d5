"""What SQL calls the model of a feature set, so that no vector passes for another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from features.store.files import digest, read_manifest
from features.store.layout import Store
from features.store.sets import WORD_BY_WORD, WORD_PIECE_FAMILY, SetManifest

SUPERSEDED = "superseded"


@dataclass(frozen=True)
class ModelLabels:
    store: Store

    @cached_property
    def _architectures(self) -> dict[tuple[str, str], str]:
        """Of the weights that each name stands for now."""
        records = map(read_manifest, self.store.models.glob("[!.]*.json"))
        return {(each["name"], each["revision"]): each["info"]["architecture"] for each in records}

    def of_weights(self, name: str, revision: str) -> str:
        """A folder's earlier weights never answer to its plain name."""
        return name if (name, revision) in self._architectures else f"{name}@{revision[:8]}"

    def of_sets(self, sets: Sequence[tuple[SetManifest, str]]) -> list[str]:
        """For each set, given with the corpus that it serves.

        Of sets that differ only in how the text was fed, one at most has the plain name.
        """
        feeds: dict[Any, set[str]] = defaultdict(set)
        for manifest, corpus in sets:
            feeds[_kind(manifest), corpus].add(self._feed(manifest))
        return [self._of_set(each, feeds[_kind(each), corpus]) for each, corpus in sets]

    def _of_set(self, manifest: SetManifest, rivals: set[str]) -> str:
        label = self.of_weights(manifest.model_name, manifest.revision)
        label += manifest.model.removeprefix(manifest.model_name)
        label += f" (edited: {manifest.edit})" if manifest.edit else ""
        feed, others = self._feed(manifest), rivals - {SUPERSEDED}
        if manifest.is_word_by_word:
            return f"{label} ({SUPERSEDED})" if feed == SUPERSEDED or "" in others else label
        # A prompt's set must not hold the plain name until another is built.
        is_marked = manifest.as_feed().is_prompt or not manifest.bos or others != {feed}
        return f"{label} ({feed})" if feed and is_marked else label

    def earlier_feed(self, name: str, revision: str) -> str:
        """How 0.1's way of feeding these weights stands today."""
        architecture = self._architectures.get((name, revision))
        return WORD_BY_WORD if architecture in (*WORD_PIECE_FAMILY, None) else SUPERSEDED

    def _feed(self, manifest: SetManifest) -> str:
        """In a few words; none for the default."""
        if manifest.is_word_by_word:
            return self.earlier_feed(manifest.model_name, manifest.revision)
        feed = manifest.as_feed()
        facts = {
            "feed words": feed.spacing == "words",
            f"template {digest(feed.template)[:6]}": feed.template is not None,
            "chat": feed.chat,
            f"system {digest(feed.system)[:6]}": feed.system is not None,
            "no bos": not feed.bos,
            f"long {feed.long}": feed.long != "leave-out",
            "outliers dropped": manifest.drop_outliers,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)


def _kind(manifest: SetManifest) -> tuple[Any, ...]:
    """What a query can filter on in `activations`, beside the corpus."""
    names = ("model", "revision", "site", "unit", "pooling", "variant", "precision", "storage")
    return (*(getattr(manifest, name) for name in names), manifest.edit)
