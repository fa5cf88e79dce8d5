"""The unit at which a dataset's vectors are read, and the words that a baseline sees there."""

from dataclasses import replace

import polars as pl

from features import UserError
from features.corpora.tables import PLACE, WORD
from features.extraction.requests import Site, Unit
from features.messages import counted
from features.study import Study
from probes.shared.labels.dataset import SENTENCE_UNITS, Dataset

_TEXT, _START, _END = pl.col("text").str, pl.col("target_start"), pl.col("target_end")
# The words of a text whose target is only part of the corpus's words.
_CUT = {
    "before": _TEXT.slice(0, _START).str.extract_all(WORD),
    "target": pl.when(_START >= 0).then(_TEXT.slice(_START, _END - _START)).str.extract_all(WORD),
    "after": _TEXT.slice(_END).str.extract_all(WORD),
}


def choose_unit(study: Study, dataset: Dataset, site: Site, given: Unit | None) -> Unit:
    """The unit that the user gave, if it fits the labels, or else their natural one."""
    fitting = _fitting_units(dataset)
    if given or site == "pooler":
        unit = given or "cls"
    elif fitting == SENTENCE_UNITS:
        unit = study.sentence_unit()
    elif "mask" in fitting and dataset.rows["right_form"].count():
        unit = study.target_unit()  # an agreeing verb would give its own label away
    else:
        unit = fitting[0]
    if unit not in fitting:
        raise UserError(
            f"{dataset.name} cannot be read at {site}/{unit}. "
            f"--unit takes {', '.join(fitting)} for these labels."
        )
    return unit


def at_unit(study: Study, dataset: Dataset, unit: Unit) -> Dataset:
    """At the unit word, one word stands for a phrase."""
    rows, causal = dataset.rows, study.model.info.causal
    if unit != "word":
        drops = study.settings.drop_outliers
        return replace(dataset, unit=unit, is_causal=causal, drops_outliers=drops)
    if spans := dataset.spans + rows["second_end_word_id"].count():
        which = "last" if causal else "first"
        why = f", since {study.model.name} reads left to right" if causal else ""
        study.tell(
            f"{counted(spans, 'span')} among the targets: the {which} word is read{why}.",
            detail=True,
        )
    if causal:
        rows = rows.with_columns(
            word_id=pl.coalesce("end_word_id", "word_id"),
            second_word_id=pl.coalesce("second_end_word_id", "second_word_id"),
        ).drop("end_word_id", "second_end_word_id")
    return replace(dataset, rows=rows, unit=unit, is_causal=causal)


def with_heads(study: Study, dataset: Dataset) -> Dataset:
    """Each labelled word with its head as the second target."""
    heads = dataset.corpus.words.select("sentence_id", "word_id", second_word_id="head")
    rows = dataset.rows.drop("second_word_id")
    if not heads["second_word_id"].count() or rows["word_id"].null_count() or dataset.spans:
        raise UserError(
            "--unit arc reads a word and its head, so it needs a treebank and a label of single "
            "words, such as --label deprel. In a table, name the two with --target-column and "
            "--second-target-column."
        )
    if dataset.has_two_targets:
        raise UserError("The examples name a second word already. Leave out --unit arc.")
    rows = rows.join(heads, on=["sentence_id", "word_id"], maintain_order="left")
    arcs = rows.filter(pl.col("second_word_id") > 0)
    study.tell(
        f"{counted(rows.height - arcs.height, 'word')} of {dataset.corpus.name} left out: a root "
        "has no head.",
        detail=True,
    )
    return replace(dataset, rows=arcs)


def each_target(dataset: Dataset) -> list[pl.DataFrame]:
    """The rows; with two targets also the same rows, as if the second were their only one."""
    if not dataset.has_two_targets:
        return [dataset.rows]
    return [dataset.rows, dataset.rows.with_columns(**{name: f"second_{name}" for name in PLACE})]


def word_types(dataset: Dataset) -> pl.Series:
    """At the unit word: the form that is read, or the pair of forms."""
    return _forms(dataset).select(pl.concat_str(pl.all(), separator="\t")).to_series()


def words_seen(dataset: Dataset) -> pl.Series:
    """What the bag of words knows of each example, as a text."""
    if dataset.unit in SENTENCE_UNITS:
        return _in_prompt(dataset, dataset.rows["text"])
    if dataset.unit == "word" and dataset.has_two_targets:
        # One token for each form in its place, and one for the pair.
        terms = (*_forms(dataset), word_types(dataset))
        return pl.select(pl.format("a{} b{} c{}", *(pl.lit(t).hash() for t in terms))).to_series()
    if dataset.unit == "word":
        return word_types(dataset)
    forms, word = pl.col("form"), pl.col("word_id")
    whole = {
        "before": forms.list.head(word - 1),
        "target": forms.list.slice(word - 1, pl.coalesce("end_word_id", word) - word + 1),
        "after": forms.list.slice(word),
    }
    before, target, after = (
        pl.when(_START.is_null()).then(whole[part]).otherwise(_CUT[part]) for part in whole
    )
    seen = {"span": target, "mask": pl.concat_list(before, after), "before": before}
    keys = ["test_corpus", "sentence_id"]
    sentences = _words(dataset).group_by(keys).agg("form")
    rows = dataset.rows.join(sentences, on=keys, nulls_equal=True, maintain_order="left")
    words = rows.select(seen[str(dataset.unit)].list.join(" ")).to_series()
    return words if dataset.unit == "span" else _in_prompt(dataset, words)


def _in_prompt(dataset: Dataset, words: pl.Series) -> pl.Series:
    """With all else that the model has seen at the place that is read."""
    sees_rest = dataset.unit == "end" or not (dataset.is_causal or dataset.unit == "before")
    parts = [pl.col("before"), pl.lit(words), *([pl.col("after")] if sees_rest else [])]
    return dataset.rows.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()


def _forms(dataset: Dataset) -> pl.DataFrame:
    """A column for each target."""
    words, keys = _words(dataset), ["test_corpus", "sentence_id", "word_id"]
    cut = _CUT["target"].list.get(-1 if dataset.is_causal else 0, null_on_oob=True)
    columns = []
    for number, rows in enumerate(each_target(dataset)):
        found = rows.join(words, on=keys, how="left", nulls_equal=True, maintain_order="left")
        columns.append(found.select(pl.coalesce(cut, "form").alias(str(number))).to_series())
    return pl.DataFrame(columns)


def _words(dataset: Dataset) -> pl.DataFrame:
    return pl.concat(
        corpus.read("words", "sentence_id", "word_id", "form").with_columns(
            test_corpus=pl.lit(name, pl.String)
        )
        for name, corpus in dataset.corpora.items()
    )


def _fitting_units(dataset: Dataset) -> tuple[Unit, ...]:
    """The natural one first. Only the examples of a corpus's tasks have spans and masks."""
    if dataset.rows["word_id"].null_count():
        return SENTENCE_UNITS
    if dataset.source != "task":
        return ("word",)
    if dataset.has_two_targets or 0 < dataset.spans < dataset.rows.height:
        return ("word", *SENTENCE_UNITS)
    if dataset.spans == dataset.rows.height:
        return ("span", "word", *SENTENCE_UNITS)
    return ("word", "mask", "before", *SENTENCE_UNITS)
