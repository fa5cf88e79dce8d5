"""What a direction between texts and their contrasts needs: two classes, and items to test on."""

import polars as pl

from features import UserError
from features.messages import counted
from features.study import Study
from probes.shared.contrasts.items import SIDES

FEWEST_ITEMS = 5  # to fit on


def training_items(rows: pl.DataFrame) -> pl.DataFrame:
    training = rows.filter(split="train")
    if training["group"].n_unique() < FEWEST_ITEMS:
        raise UserError(
            f"A direction needs {FEWEST_ITEMS} training items, and there are {training.height}. "
            "Use more rows, or a larger --limit."
        )
    return training


def held_out(rows: pl.DataFrame) -> pl.DataFrame:
    """The items outside the training split that share no text with it."""
    known = pl.concat([rows.filter(split="train")[side] for side in SIDES]).implode()
    return rows.filter(~pl.any_horizontal(pl.col(*SIDES).is_in(known)))


def scored_items(study: Study, rows: pl.DataFrame) -> pl.DataFrame:
    new = held_out(rows)
    if new.is_empty():
        raise UserError("Fitting a direction leaves no held-out item. Use more rows.")
    if lost := rows.filter(pl.col("split") != "train").height - new.height:
        study.tell(f"{counted(lost, 'held-out item')} not scored: training has its text.")
    return new


def classes_of(study: Study, rows: pl.DataFrame) -> tuple[pl.Series, tuple[str, str]]:
    """Whether each text is in the first of two classes, and their names.

    Its contrast is in the other.
    """
    labels = rows["label"].str.strip_chars()
    if (labels != "").any():
        if labels.n_unique() > 2 or (labels == "").any():
            raise UserError("A direction needs two classes: give each row one of two labels.")
        first, *others = labels.unique().sort()
        return labels == first, (first, others[0] if others else f"not {first}")
    own, other = (rows[name].str.strip_chars() for name in SIDES.values())
    if len(forms := pl.concat([own, other]).unique().sort()) == 2:
        return own == forms[0], (forms[0], forms[1])
    if own.is_in(other.implode()).any():
        raise UserError(
            "A direction needs two classes, and the answers do not tell which texts belong "
            "together. Add a column label with each text's class, such as singular or plural."
        )
    study.tell(
        "The direction runs between the texts and the contrasts, as the table has no column label. "
        "If the texts are not all of one class, such as singular, add that column."
    )
    return pl.repeat(True, rows.height, eager=True), ("text", "contrast")
