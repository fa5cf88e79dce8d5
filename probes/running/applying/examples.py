"""What to score in a new corpus: the places that the probe reads, labelled or not."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import polars as pl

from features.corpora.formats import UNTOKENISED
from features.corpora.options import ReadOptions, options_naming
from features.corpora.readers import targets
from features.errors import UserError
from features.messages import counted, silence
from features.store.corpus import Corpus
from features.store.importing import open_corpus
from features.store.layout import Store
from features.store.runs import RunRecord
from features.study import Study
from probes.shared.labels.finding import Labels, as_typed, has_label, places_of, read_labels


def examples_for(
    study: Study, record: RunRecord, reads: Mapping[str, Any], label: str | None
) -> Labels:
    """With the labels of `label` or, if the corpus has them, those that the probe was fitted on."""
    quiet = Study(study.store, study.settings)
    with silence():  # the notes on splits, and on rows without a label, are about training
        is_labelled = bool(label) or _has_trained_labels(quiet, record, reads)
        typed = record.options.get("label_type") == "class"
        labels = _examples(quiet, reads, label, is_labelled, typed)
    if not is_labelled and (column := _roles(labels.corpus).get("label")):
        study.tell(
            f"The column {column} is not what the probe was fitted on, so the predictions are not "
            f"compared with it. If it holds the right labels, add --label {column}."
        )
    _tell_of_punctuation(study, record, labels)
    corpus, place = labels.corpus, ["source", "line"]
    study.tell(*(note.text for note in corpus.stored_notes() if note.is_warning))
    scored = corpus.sentences.join(labels.rows, on="sentence_id", how="semi")
    lost = corpus.left_out.filter(pl.col("malformed") | pl.col("task").is_null())
    for (reason,), rows in lost.join(scored, on=place, how="anti").group_by("reason"):
        first = ":".join(map(str, rows[place].row(0)))
        study.tell(f"{counted(rows.height, 'row')} not scored: {reason} (such as {first}).")
    return labels


def trained_corpus(store: Store, record: RunRecord) -> Corpus:
    return Corpus(record.corpus, store.corpora / record.corpus / record.corpus_hash)


def _has_trained_labels(study: Study, record: RunRecord, reads: Mapping[str, Any]) -> bool:
    corpus = study.corpus
    if record.options.get("query") and not study.settings.label_column:
        return False
    if not corpus.is_table:
        return has_label(corpus, reads["task"])
    own, trained = _roles(corpus).get("label"), reads["columns"].get("label", reads["task"])
    if not (own and corpus.tasks):
        return False
    return bool(study.settings.label_column) or own.casefold() == trained.casefold()


def _tell_of_punctuation(study: Study, record: RunRecord, labels: Labels) -> None:
    trained = trained_corpus(study.store, record)
    if trained.format in UNTOKENISED or labels.corpus.format not in UNTOKENISED:
        return
    words = labels.corpus.words.join(labels.rows, ["sentence_id", "word_id"], how="semi")
    if (attached := words.filter(pl.col("form").str.contains(r"\w[.,;:!?]$"))).height:
        study.tell(
            f"In {counted(attached.height, 'word')}, such as {attached['form'][0]!r}, punctuation "
            f"is part of the word, while in {record.corpus} it was a word of its own. Put a space "
            "before it."
        )


def _examples(
    study: Study, reads: Mapping[str, Any], label: str | None, is_labelled: bool, typed: bool
) -> Labels:
    corpus, task, labels = study.corpus, reads["task"], None
    if is_labelled and not corpus.is_table:
        return read_labels(study, None, label or task, None)
    if is_labelled:
        labels = read_labels(study, None, label or (task if task in corpus.tasks else None), None)
        labels = as_typed(labels) if typed else labels
        corpus = labels.corpus
    rows = _unlabelled(corpus, reads, by_word=bool(labels and labels.rows["word_id"].count()))
    if labels:
        rows = rows.join(labels.rows, on="sentence_id", how="anti")
        rows = pl.concat([labels.rows, rows], how="diagonal_relaxed")
    rows = rows.sort("sentence_id", maintain_order=True)
    return Labels(task, corpus, rows, are_examples="end_word_id" in rows)


def _roles(corpus: Corpus) -> Mapping[str, str]:
    return corpus.layout.roles if corpus.layout else {}


def _unlabelled(corpus: Corpus, reads: Mapping[str, Any], by_word: bool) -> pl.DataFrame:
    """Every place that the probe can read: a table's targets, or else each word or sentence."""
    facts = ["sentence_id", "text", "sort_key"]
    if any(role in _roles(corpus) for role in targets.ROLES) or by_word:
        rows = corpus.targets.filter(pl.col("label").is_null())
        return rows.join(corpus.sentences[facts], on="sentence_id", maintain_order="left")
    needs_targets = any(role in reads["columns"] for role in targets.ROLES)
    if reads["targets"] and (needs_targets or reads["unit"] != "word"):
        raise UserError(
            f"The probe reads a target in each text, and {corpus.name} names none. Give "
            "--target-column or --span-columns."
        )
    places = places_of(corpus, words=bool(reads["targets"]))
    unknown = pl.lit(None, pl.String)
    return places.select(*facts, "example_id", "word_id", "split", label=unknown)


def columns_as_in_training(
    store: Store, trained: Mapping[str, str], given: Mapping[str, Any]
) -> dict[str, str]:
    """The options that name a new table's columns, where it has those of the same name."""
    named = {each.name: given[each.name] for each in fields(ReadOptions) if each.name in given}
    texts: dict[str, Any] = options_naming(
        {role: trained[role] for role in ("text", "pair") if role in trained}
    )
    texts = {option: name for option, name in texts.items() if name != "text"}
    try:
        corpus = open_corpus(store, given["corpus"], ReadOptions(**texts | named))
    except UserError:  # its columns have other names, or it is no table
        corpus, texts = open_corpus(store, given["corpus"], ReadOptions(**named)), {}
    if "pair" in trained and not corpus.sentences["pair_start"].count():
        raise UserError("The probe was fitted on pairs of texts. Name the second: --pair-column.")
    chosen: dict[str, str] = {}
    for roles in (("label",), targets.FIRST, targets.SECOND):
        own = {role: trained[role] for role in roles if role in trained}
        is_named = (
            "label_column" in named if roles == ("label",) else set(roles) & set(_roles(corpus))
        )
        if not is_named and set(own.values()) <= set(corpus.column_names()):
            chosen |= options_naming(own)
    return texts | chosen
