"""A table's examples, from the columns that are chosen as label, group and target.

They follow from the stored sentences and columns, so choosing others reads no file.
"""

from dataclasses import asdict, dataclass, replace

import polars as pl

from features.corpora import word_labels
from features.corpora.decoding import split_named, split_of_file
from features.corpora.label_values import read_values
from features.corpora.readers import targets
from features.corpora.readers.cells import EMPTY_GROUP, EMPTY_LABEL, TABLE_TASK, listed
from features.corpora.records import Layout, Note
from features.corpora.splits import SPLITS, describe_completion, split_at, split_place
from features.corpora.table_targets import (
    check_target_roles,
    cut_rows,
    notes_on_split_words,
    refuse_bad_targets,
    with_target_words,
)
from features.corpora.tables import EXAMPLES, LEFT_OUT, WORD, Tables, in_schema, pack
from features.errors import UserError

MISSING = "the label is a missing value, such as NA, among numbers"
HIDDEN = "the labels of its split are hidden"
_HIDDEN_ROWS = 20  # fewer may all be -1 by chance, where -1 is a class of the other splits


@dataclass(frozen=True)
class Labelling:
    examples: pl.DataFrame
    unlabelled: pl.DataFrame  # targets without a label: a feature set must not depend on labels
    left_out: pl.DataFrame
    notes: list[Note]
    published_splits: tuple[str, ...]  # of the labelled rows, if there are any
    rows: pl.DataFrame  # each sentence's split, and its sort_key and length with the target cut


def with_labels(tables: Tables, layout: Layout) -> Tables:
    """The tables of a table's rows, with examples. Rows that can have none are numbered last."""
    place = ["source", "line"]
    spare = tables.sentences.join(tables.left_out, on=place, how="semi")["sentence_id"]
    tables = _with_last(tables, spare) if spare.len() else tables
    found = label_rows(tables.sentences, tables.scan_words(), tables.columns, layout, layout)
    # The reader saw most faults too, and has their rows as typed.
    typed = tables.left_out.join(found.left_out.filter(reason=HIDDEN), on=place, how="anti")
    others = found.left_out.join(typed, on=[*place, "reason"], how="anti", maintain_order="left")
    return replace(
        tables,
        sentences=tables.sentences.with_columns(found.rows["split"]),
        examples=found.examples,
        unlabelled=found.unlabelled,
        left_out=pl.concat([typed, others]),
        notes=(*tables.notes, *found.notes),
        published_splits=found.published_splits,
    )


def label_rows(
    sentences: pl.DataFrame,
    words: pl.LazyFrame,
    columns: pl.DataFrame,
    layout: Layout,
    first_layout: Layout,
) -> Labelling:
    """By the roles in `layout`. A row's `example_id` is the same as in `first_layout`."""
    check_target_roles(layout)
    rows = _rows(sentences, columns, layout)
    has_no_cell = _cells(columns, first_layout, "label").is_null()
    rows = rows.with_columns(example_id=has_no_cell.rank("ordinal").cast(pl.Int64))
    refuse_bad_targets(rows)
    found, notes = _by_kind_of_label(with_target_words(rows, words), columns, layout)
    found, on_values = _with_values(found)
    is_labelled = pl.col("label").is_not_null() & pl.col("problem").is_null()
    named = set(found.filter(is_labelled)["given"].unique()) or set(rows["given"].unique())
    published = tuple(split for split in SPLITS if split in named)
    rows = rows.with_columns(split=_splits(rows, published, by_group=False))
    splits = _splits(rows, published, by_group=True) if "group" in layout.roles else rows["split"]
    found = found.with_columns(
        split=splits.gather(found["sentence_id"] - 1), task=pl.lit(TABLE_TASK)
    )

    examples, left_out = found.filter(is_labelled), _left_out(found, layout)
    notes += on_values
    if "tokens" in examples:
        spans, broken = word_labels.spans_of(examples)
        facts = examples.unique("sentence_id")["sentence_id", "split", "group"]
        spans = spans.join(facts, on="sentence_id", maintain_order="left").with_columns(
            example_id=found.height + pl.int_range(1, pl.len() + 1, dtype=pl.Int64)
        )
        examples = pl.concat([examples, spans], how="diagonal")
        left_out = pl.concat([left_out, pl.DataFrame(list(map(asdict, broken)), LEFT_OUT)])
    how = describe_completion(published)
    tasks = examples["task"].unique(maintain_order=True) if how else ()
    unlabelled = found.filter(~is_labelled, pl.col("word_id").is_not_null())
    return Labelling(
        in_schema(examples, EXAMPLES),
        in_schema(unlabelled.drop("label"), EXAMPLES),
        left_out,
        [
            *(Note(text, TABLE_TASK) for text in notes),
            *notes_on_split_words(rows, layout, TABLE_TASK),
            *(Note(how or "", task, True) for task in tasks),
        ],
        published,
        rows["sentence_id", "split", "sort_key", "length"],
    )


def _cells(columns: pl.DataFrame, layout: Layout, role: str) -> pl.Series:
    """Null where there is no such column, or a row's file lacks it."""
    name = layout.roles.get(role)
    cells = columns[name] if name else pl.repeat(None, columns.height, dtype=pl.String, eager=True)
    return cells.str.strip_chars().alias(role)


def _rows(sentences: pl.DataFrame, columns: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Each row with its cells, the split that it is `given`, its target and its `problem`."""
    label, group, split = (_cells(columns, layout, role) for role in ("label", "group", "split"))
    in_cell = {name: split_named(name) for name in split.drop_nulls().unique()}
    in_name = {name: split_of_file(name) for name in sentences["source"].unique()}
    given = pl.coalesce(
        split.replace_strict(in_cell, default=None, return_dtype=pl.String),
        pl.col("source").replace_strict(in_name, return_dtype=pl.String),
    )
    rows = sentences["sentence_id", "source", "line", "text", "pair_char_start"]
    aims = [_cells(columns, layout, role) for role in targets.ROLES if role in layout.roles]
    rows = rows.with_columns(label, group, given=given)
    ends = dict.fromkeys(("start", "end", "second_start", "second_end"), pl.Int32)
    schema = pl.Schema(
        {"sort_key": int, "length": pl.Int32, "place": float, **ends, "problem": str}
    )
    aimed = rows.select("text", "pair_char_start", *aims)
    cut = pl.DataFrame(cut_rows(aimed, targets.is_cut_loose(layout.roles)), schema, orient="row")
    return rows.hstack(cut).with_columns(
        _cells(columns, layout, "target"),
        target_problem="problem",
        problem=pl.when(pl.col("group") == "").then(pl.lit(EMPTY_GROUP)).otherwise("problem"),
    )


def _splits(rows: pl.DataFrame, published: tuple[str, ...], by_group: bool) -> pl.Series:
    splits = [
        split_at(split_place(group) if by_group and group else place, given, published)
        for place, group, given in rows["place", "group", "given"].iter_rows()
    ]
    return pl.Series(splits, dtype=pl.String)


def _by_kind_of_label(
    rows: pl.DataFrame, columns: pl.DataFrame, layout: Layout
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each label. A column is of one kind in all its rows."""
    if "label" not in layout.roles:
        return rows, [
            f"The table has no column 'label'. Its columns: {listed(layout.header)}. "
            "Name the one with the labels with --label or --label-column."
        ]
    name, tags = layout.roles["label"], word_labels.as_lists(rows["label"])
    if tags is None:
        return rows, []
    tokens = word_labels.as_lists(_cells(columns, layout, "text"))
    if tokens is None:
        tokens = rows["text"].str.extract_all(WORD)
    if word_labels.are_word_labels(tags, tokens):
        if any(role in layout.roles for role in targets.ROLES):
            raise UserError(f"The column {name!r} labels every word. Leave out --target-column.")
        rows = word_labels.by_word(rows.with_columns(tags=tags, tokens=tokens))
        numbered = rows.with_columns(example_id=pl.int_range(1, pl.len() + 1, dtype=pl.Int64))
        return numbered, []
    if not (tags.list.len() > 1).any():
        only = pl.when(tags.is_not_null()).then(tags.list.join("").str.strip_chars())
        return rows.with_columns(label=only.otherwise("label")), []
    one = next(labels[0] for labels in tags if labels is not None and len(labels) > 1)
    return rows.with_columns(label=pl.lit(None, pl.String)), [
        f"The column {name!r} holds several labels a row, and a probe predicts one. Ask about "
        f"one at a time: --query \"select corpus, sentence_id, contains(value, '{one}') as label "
        f"from cells where name = '{name}'\". Labels of words need as many labels as words."
    ]


def _with_values(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """With each label in its one spelling, and a `problem` for those that stand for none."""
    label = pl.col("label")
    typed = rows.filter(label != "")["label"].unique(maintain_order=True)
    values, notes = read_values(typed.to_list())
    rows = rows.with_columns(value=label.replace(values) if values else label)
    value = pl.col("value").fill_null("")
    hidden = _hidden_splits(rows.drop_nulls("label").select("given", value))
    notes += [
        f"The labels of the {split} split are hidden (-1, or empty), so it is not used."
        for split in hidden
    ]
    problem = (
        pl.when(pl.col("given").is_in(hidden), label.is_not_null())
        .then(pl.lit(HIDDEN))
        .when(label == "", pl.col("problem").ne_missing(word_labels.UNEVEN))
        .then(pl.lit(EMPTY_LABEL))
        .when(label.is_not_null(), pl.col("value").is_null(), pl.col("problem").is_null())
        .then(pl.lit(MISSING))
        .otherwise("problem")
    )
    return rows.with_columns(problem=problem, label="value").drop("value"), notes


def _hidden_splits(rows: pl.DataFrame) -> list[str]:
    is_minus_one = pl.col("value").str.contains(r"^-1(\.0*)?$")
    splits = rows.group_by("given").agg(
        size=pl.len(),
        minus_one=is_minus_one.any(),
        hides=(is_minus_one | (pl.col("value") == "")).all(),
    )
    labelled = splits.filter(~pl.col("hides"))
    if labelled.is_empty():
        return []
    hidden = splits.drop_nulls("given").filter("hides")
    if labelled["minus_one"].any():
        hidden = hidden.filter(~pl.col("minus_one") | (pl.col("size") >= _HIDDEN_ROWS))
    return hidden["given"].sort().to_list()


def _left_out(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Each row once, however many words it has."""
    bad = rows.drop_nulls("problem").unique(["sentence_id", "problem"], maintain_order=True)
    return bad.select(
        task=pl.lit(TABLE_TASK if "label" in layout.roles else None, pl.String),
        malformed=~pl.col("problem").is_in([MISSING, HIDDEN]),
        reason="problem",
        source="source",
        line="line",
        text="text",
    )


def _with_last(tables: Tables, last: pl.Series) -> Tables:
    is_last = pl.col("sentence_id").is_in(last.implode())
    new_ids = tables.sentences.select(is_last.rank("ordinal").cast(pl.Int64)).to_series()

    def renumbered(rows: pl.DataFrame, half: pl.Expr) -> pl.DataFrame:
        rows = rows.filter(half)
        return rows.with_columns(sentence_id=new_ids.gather(rows["sentence_id"] - 1))

    halves, parts = (~is_last, is_last), tables.packed_words
    return replace(
        tables,
        sentences=pl.concat(renumbered(tables.sentences, half) for half in halves),
        columns=pl.concat(renumbered(tables.columns, half) for half in halves),
        packed_words=[pack(renumbered(pl.read_parquet(p), half)) for half in halves for p in parts],
    )
