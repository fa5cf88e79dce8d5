"""Whether labels are numbers to regress on, or classes."""

from dataclasses import replace
from typing import Literal

import polars as pl

from features import UserError
from features.corpora.label_values import equal_numbers
from features.messages import counted
from features.study import Study
from probes.shared.labels.dataset import Dataset

LabelType = Literal["class", "number"]
FEW_INTEGERS = 10


def with_label_type(study: Study, dataset: Dataset, label_type: LabelType | None) -> Dataset:
    """Call it before a limit, which must change only the size."""
    rows = dataset.rows
    if dataset.source == "query" or dataset.corpus.is_table:  # these may spell 1 as 1.0
        spellings, notices = equal_numbers(rows["label"].unique())
        rows = rows.with_columns(pl.col("label").replace(spellings)) if spellings else rows
        study.tell(*notices)
    elif dataset.source == "task" and not label_type:
        return dataset  # the tasks of the other formats are all classes
    elif dataset.name == "length":
        label_type = label_type or "number"
    is_numeric, notices = are_numbers(rows["label"], label_type)
    study.tell(*notices, detail=not is_numeric)
    return replace(dataset, rows=rows, is_numeric=is_numeric)


def are_numbers(labels: pl.Series, label_type: str | None) -> tuple[bool, list[str]]:
    """Whether to regress on the labels, and the notices that say why."""
    texts = labels.unique(maintain_order=True)
    numbers = texts.cast(pl.Float64, strict=False)
    finite = numbers.is_finite().fill_null(False)
    others, numbers = texts.filter(~finite), numbers.filter(finite).unique()
    are_integers = bool((numbers == numbers.round()).all())
    many = numbers.len() > (FEW_INTEGERS if are_integers else 2)
    if label_type == "class" or (label_type is None and others.len() >= numbers.len()):
        return False, []
    if others.len() and (many or label_type):
        raise UserError(
            f"The label {others[0]!r} is not a number ({counted(others.len(), 'such label')} "
            f"among {texts.len():,}). Fix or remove those rows, or give --label-type class."
        )
    if label_type or others.len():
        return bool(label_type), []
    codes = texts.filter(texts.str.contains(r"^0\d"))
    if many and codes.is_empty():
        # Ids recur, since a class with one example could not be learned.
        if are_integers and labels.len() >= 2 * numbers.len():
            raise UserError(
                f"The labels are {numbers.len():,} different integers. Give --label-type class if "
                "they name classes, or --label-type number to regress on them."
            )
        return True, [
            f"The labels are {numbers.len():,} different numbers, so this is a regression. "
            "If they name classes, give --label-type class."
        ]
    why = f"are codes such as {codes[0]}" if codes.len() else f"take only {numbers.len()} values"
    return False, [f"The labels {why}, so they are classes. --label-type number regresses on them."]
