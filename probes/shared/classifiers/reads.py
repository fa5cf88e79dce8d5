"""Which vectors a probe was fitted on, so that it is never applied to others unawares."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from features.errors import UserError
from features.messages import tell

if TYPE_CHECKING:
    from features.vectors.reading import Vectors

# Another feed is not refused: whether a probe survives a prompt is a fair question.
_SAME_SPACE = ("revision", "untrained_seed", "site")


def reads_of(vectors: "Vectors") -> dict[str, Any]:
    need, feed = vectors.need, asdict(vectors.need.feed)
    return {
        "model": need.model.label,
        "revision": need.model.revision,
        "untrained_seed": need.model.spec.untrained_seed,
        "depth": need.model.info.depth,
        "feature_set": vectors.feature_set,
        "site": need.site,
        "unit": "word" if need.unit == "target" else need.unit,  # the same vectors, stored apart
        "pooling": need.pooling if need.kind.pooled else None,
        "variant": need.variant,
        "targets": int(need.kind.of_words and need.unit != "root"),
        "columns": need.corpus.layout.roles if need.corpus.layout else {},
        "feed": feed.pop("spacing"),
        **feed,
    }


def check_same_space(fitted_on: Mapping[str, Any], vectors: "Vectors") -> None:
    given = reads_of(vectors)
    if any(given[name] != fitted_on[name] for name in _SAME_SPACE):
        raise UserError(
            f"This probe was fitted on {_described(fitted_on)}, and these vectors are of "
            f"{_described(given)}. Its direction means nothing there: fit a probe on them."
        )
    for name in ("unit", "pooling"):
        if given[name] != fitted_on[name]:
            tell(
                f"This probe was fitted on vectors with the {name} {fitted_on[name]}, and these "
                f"have {given[name]}."
            )
            break


def _described(reads: Mapping[str, Any]) -> str:
    return f"{reads['model']} (revision {reads['revision'][:8]}, site {reads['site']})"
