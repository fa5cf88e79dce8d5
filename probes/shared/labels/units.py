"""The unit at which labels are read, and the words that a baseline sees there."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from features.corpora.tables import WORD
from features.errors import UserError
from features.extraction.requests import Pooling, Site, Unit, Variant
from features.extraction.units import UNITS
from features.messages import counted
from features.store.corpus import Corpus
from features.study import Study
from features.vectors.needs import Need
from probes.shared.labels.finding import Labels
from probes.shared.labels.two_targets import (
    at_second_target,
    has_two,
    one_row_a_target,
    with_both_forms,
)

SENTENCE_UNITS = tuple(
    unit for unit, kind in UNITS.items() if kind.places in ("sentences", "roots")
)
_TEXT, _START, _END = pl.col("text").str, pl.col("target_start"), pl.col("target_end")
# The words of a text whose target is only part of the corpus's words.
_CUT = {
    "before": _TEXT.slice(0, _START).str.extract_all(WORD),
    "target": pl.when(_START >= 0).then(_TEXT.slice(_START, _END - _START)).str.extract_all(WORD),
    "after": _TEXT.slice(_END).str.extract_all(WORD),
}


def choose_unit(study: Study, labels: Labels, site: Site, given: Unit | None) -> Unit:
    """The unit that the user gave, if it fits the labels, or else their natural one."""
    fitting = _fitting_units(labels)
    if given or site == "pooler":
        unit = given or "cls"
    elif fitting == SENTENCE_UNITS:
        unit = study.sentence_unit()
    elif "mask" in fitting and labels.rows["right_form"].count():
        unit = study.target_unit()  # an agreeing verb would give its own label away
    else:
        unit = fitting[0]
    if unit not in fitting:
        raise UserError(
            f"{labels.name} cannot be read at {site}/{unit}. "
            f"--unit takes {', '.join(fitting)} for these labels."
        )
    return unit


def rows_at(study: Study, labels: Labels, unit: Unit) -> pl.DataFrame:
    """The rows to read, with the words that the baseline and the control task go by."""
    if unit == "word" and has_two(labels.rows):
        sides = (labels.rows, at_second_target(labels.rows))
        return with_both_forms(
            *(_rows_at(study, replace(labels, rows=rows), unit) for rows in sides)
        )
    return _rows_at(study, labels, unit)


def needs_at(
    study: Study,
    rows: pl.DataFrame,
    corpora: Mapping[str, Corpus],
    unit: Unit,
    site: Site,
    pooling: Pooling | None,
    variant: Variant = "standard",
) -> dict[str, Need]:
    """For rows from `rows_at`, whose column `part` is a key of `corpora`."""
    two = unit == "word" and has_two(rows)
    rows, needs = rows.with_row_index("example_row") if two else rows, {}
    for name, corpus in corpora.items():
        own = rows.filter(part=name)
        for ending, part in (one_row_a_target(own) if two else {"": own}).items():
            needs[name + ending] = study.need(
                part, unit, site, pooling=pooling, variant=variant, corpus=corpus
            )
    return needs


def _rows_at(study: Study, labels: Labels, unit: Unit) -> pl.DataFrame:
    rows = labels.rows
    is_cut = "target_start" in rows and rows["target_start"].count()
    if unit in SENTENCE_UNITS:
        return rows.with_columns(bag_of_words="text", whole_sentence=True)
    words = labels.corpus.read("words", "sentence_id", "word_id", "form")
    if unit == "word":
        rows = _phrases_as_words(study, labels) if labels.spans else rows
        types = words.select("sentence_id", "word_id", word_type="form")
        rows = rows.join(types, on=["sentence_id", "word_id"], maintain_order="left")
        if is_cut:
            at = -1 if study.model.info.causal else 0
            form = _CUT["target"].list.get(at, null_on_oob=True)
            rows = rows.with_columns(word_type=pl.coalesce(form, "word_type"))
        return rows.with_columns(bag_of_words="word_type")
    forms, word = pl.col("form"), pl.col("word_id")
    parts = {
        "before": forms.list.head(word - 1),
        "target": forms.list.slice(word - 1, pl.coalesce("end_word_id", word) - word + 1),
        "after": forms.list.slice(word),
    }
    if is_cut:
        whole = pl.col("target_start").is_null()
        parts = {name: pl.when(whole).then(parts[name]).otherwise(_CUT[name]) for name in parts}
    seen = {
        "span": parts["target"],
        "mask": pl.concat_list(parts["before"], parts["after"]),
        "before": parts["before"],
    }
    sentences = words.group_by("sentence_id").agg("form")
    rows = rows.join(sentences, on="sentence_id", maintain_order="left")
    return rows.with_columns(bag_of_words=seen[unit].list.join(" ")).drop("form")


def _fitting_units(labels: Labels) -> tuple[Unit, ...]:
    """The natural one first. The store has spans and masks only for a corpus's own examples."""
    if labels.rows["word_id"].null_count():
        return SENTENCE_UNITS
    if not labels.are_examples:
        return ("word",)
    if has_two(labels.rows):
        return ("word", *SENTENCE_UNITS)
    if labels.spans == labels.rows.height:
        return ("span", "word", *SENTENCE_UNITS)
    if labels.spans:
        return ("word", *SENTENCE_UNITS)
    return ("word", "mask", "before", *SENTENCE_UNITS)


def _phrases_as_words(study: Study, labels: Labels) -> pl.DataFrame:
    among = f"{counted(labels.spans, 'span')} among the targets"
    if not study.model.info.causal:
        study.tell(f"{among}: the first word is read.", detail=True)
        return labels.rows
    study.tell(
        f"{among}: the last word is read, since {study.model.name} reads left to right.",
        detail=True,
    )
    last = pl.coalesce("end_word_id", "word_id")
    return labels.rows.with_columns(word_id=last, end_word_id=pl.lit(None, pl.Int32))
