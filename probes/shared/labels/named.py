"""The labels that --label or --query name, and whether they are classes or numbers."""

from typing import Literal

import polars as pl

from features.corpora.label_values import equal_numbers
from features.errors import UserError
from features.study import Study
from probes.shared.labels.finding import Labels, as_typed, read_labels
from probes.shared.labels.numbers import are_numbers
from probes.shared.labels.query import query_labels

LabelType = Literal["class", "number"]


def check_one_source(label: str | None, query: str | None) -> None:
    if label and query:
        raise UserError("--label and --query both name the labels. Give one.")


def named_labels(
    study: Study,
    source: str | None,
    name: str | None,
    query: str | None,
    group: str | None,
    label_type: LabelType | None,
) -> Labels:
    """Of the corpus `source`; None is the study's."""
    if query:
        return query_labels(study, source, query, group)
    labels = read_labels(study, source, name, group)
    return as_typed(labels) if label_type == "class" else labels


def with_type(
    study: Study, labels: Labels, rows: pl.DataFrame, is_query: bool, label_type: LabelType | None
) -> pl.DataFrame:
    """`rows` with the column `numeric`. Call it before a limit, which must change only the size."""
    if is_query or labels.corpus.is_table:  # a query, or two tables, may spell 1 as 1.0
        spellings, notices = equal_numbers(rows["label"].unique())
        rows = rows.with_columns(pl.col("label").replace(spellings)) if spellings else rows
        study.tell(*notices)
    if labels.are_examples and not labels.corpus.is_table and not label_type:
        return rows.with_columns(numeric=False)  # the tasks of the other formats are all classes
    numeric, notices = are_numbers(rows["label"], label_type)
    study.tell(*notices, detail=not numeric)
    return rows.with_columns(numeric=numeric)
