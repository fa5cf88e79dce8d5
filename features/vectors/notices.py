"""What a user must know about some vectors: rows that have none, and rows that have an odd one."""

from collections import Counter

import polars as pl

from features.extraction.requests import TOO_LONG
from features.extraction.units import OUTLIER_NORM
from features.messages import counted
from features.vectors.reading import Vectors

MANY_SHARED = 0.05  # of the rows
UNEVEN_LOSS = 0.05  # between the labels that lose the largest and the smallest share
_MOST_LABELS = 20


def notices_of(vectors: Vectors) -> list[str]:
    site = "logits" if vectors.site == "lens" else vectors.site  # they leave out the same rows
    where = f"{site}/{vectors.unit}"
    notices = [
        f"{counted(number, 'row')} left out at {where}: {reason}"
        + (_about_length(vectors) if reason == TOO_LONG else ".")
        for reason, number in vectors.left_out.items()
    ]
    remarks, window = vectors.remarks(), vectors.model.info.window
    if truncated := remarks["truncated"].total():
        notices.append(
            f"{counted(truncated, 'row')} at {where} read from a text that was truncated to the "
            f"model's {window:,} tokens."
        )
    if shared := remarks["shared"].total():
        many = shared > MANY_SHARED * vectors.rows.height
        notices.append(
            f"{shared:,} of {counted(vectors.rows.height, 'row')} at {where} read a token that "
            "several words share, and so share its vector."
            + (" --feed words gives each word tokens of its own." if many else "")
        )
    if remarks["unscored"]:
        notices.append(
            f"{vectors.model.name} is given no beginning token, so nothing predicts a text's first "
            "token. That token is left out of the scores, and its word has no surprisal. To score "
            "it, put something before the text, as with --template '\\n{text}'."
        )
    if remarks["unknown"]:
        notices.append(
            f"Some texts have characters that {vectors.model.name} does not know. Their score is "
            "that of its unknown token, which says nothing about the word."
        )
    if special := remarks["special"]:
        notices.append(
            f"In {counted(special.total(), 'row')} at {where} the text spells out a special token, "
            f"such as {special.most_common(1)[0][0]}. The model reads it as that token."
        )
    if remarks["huge"]:
        notices.append(_about_huge_vectors(vectors, remarks["huge"]))
    return notices


def _about_length(vectors: Vectors) -> str:
    need = vectors.need
    window = f" of {need.model.info.window:,} tokens"
    if need.feed.long == "leave-out":
        way_out = "Such texts are read unless you give --long leave-out."
    elif need.feed.long == "auto" and need.edit:
        way_out = (
            "An edit needs the whole input in one window. --long truncate reads its beginning."
        )
    elif need.kind.long == "leave-out":
        way_out = "An attention map needs the whole text in one window."
    else:
        way_out = "Only the text can be cut, and the prompt around it already fills the window."
    return f"{window}. {way_out}{_uneven_loss(vectors)}"


def _uneven_loss(vectors: Vectors) -> str:
    asked = vectors.need.rows
    if "label" not in asked or asked["label"].n_unique() > _MOST_LABELS:
        return ""
    lost = Counter(vectors.skipped.filter(pl.col("reason") == TOO_LONG)["label"])
    shares = {label: lost[label] / n for label, n in asked["label"].value_counts().rows()}
    if max(shares.values()) - min(shares.values()) < UNEVEN_LOSS:
        return ""
    worst_first = sorted(shares, key=lambda label: (-shares[label], str(label)))
    listed = ", ".join(f"{label} {shares[label]:.0%}" for label in worst_first)
    return f" The share of rows left out differs by label: {listed}."


def _about_huge_vectors(vectors: Vectors, tokens: Counter[str]) -> str:
    named = ", ".join(f"{token!r} ({count:,})" for token, count in tokens.most_common(4))
    huge = f"with over {OUTLIER_NORM} times the median norm of their text"
    means = f"{tokens.total():,} of {counted(vectors.rows.height, 'mean')}"
    if vectors.need.recipe.drop_outliers:
        return (
            f"Outliers were left out of {means}. They are vectors {huge}, at the tokens {named}. "
            "--keep-outliers keeps them."
        )
    return (
        f"At some layers, outliers dominate {means}. They are vectors {huge}, at the tokens "
        f"{named}."
    )
