"""What to score in a new corpus: the places that the probe reads, labelled or not."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from features import Corpus, UserError
from features.corpora.formats import UNTOKENISED
from features.corpora.options import ReadOptions, options_naming
from features.corpora.readers import targets
from features.messages import counted, silence
from features.options import names_of
from features.store.frames import read_frame, rows_with
from features.store.importing import open_corpus
from features.store.layout import Store
from features.store.runs import RunRecord
from features.study import Study
from probes.shared.classifiers.keeping import splits_file
from probes.shared.folds import Mask
from probes.shared.labels.dataset import Dataset, places_of
from probes.shared.labels.numbers import LabelType
from probes.shared.labels.reading import has_label, read_dataset
from probes.shared.leakage.inputs import occurs_in, with_inputs
from probes.shared.leakage.overlap import is_related


def examples_for(
    study: Study, record: RunRecord, reads: Mapping[str, Any], label: str | None
) -> Dataset:
    """With the labels of `label` or, if the corpus has them, those that the probe was fitted on."""
    quiet = Study(study.store, study.settings)
    with silence():  # the notes on splits, and on rows without a label, are about training
        is_labelled = bool(label) or _has_trained_labels(quiet, record, reads)
        dataset = _examples(quiet, reads, label, is_labelled, record.options.get("label_type"))
    if not is_labelled and (column := _roles(dataset.corpus).get("label")):
        study.tell(
            f"The column {column} is not what the probe was fitted on, so the predictions are not "
            f"compared with it. If it holds the right labels, add --label {column}."
        )
    _tell_of_punctuation(study, record, dataset)
    corpus, place = dataset.corpus, ["source", "line"]
    study.tell(*(note.text for note in corpus.stored_notes() if note.is_warning))
    scored = corpus.sentences.join(dataset.rows, on="sentence_id", how="semi")
    lost = corpus.left_out.filter(pl.col("malformed") | pl.col("task").is_null())
    for (reason,), rows in lost.join(scored, on=place, how="anti").group_by("reason"):
        first = ":".join(map(str, rows[place].row(0)))
        study.tell(f"{counted(rows.height, 'row')} not scored: {reason} (such as {first}).")
    return dataset


def corpus_of(store: Store, record: RunRecord) -> Corpus:
    return Corpus(record.corpus, store.corpora / record.corpus / record.corpus_hash)


def was_trained_on(study: Study, record: RunRecord, task: str, dataset: Dataset) -> Mask:
    """Whether a row's input trained or tuned the probe, or is related to one that did."""
    corpus = study.with_context(corpus_of(study.store, record))
    if (trained := _trained_rows(study.store, record, task)) is not None:
        position = dataset.position
    else:  # then any sentence may have, unless the run's first fold tested it
        tested = record.view(study.store, "predictions").filter(task=task)
        for column, own in (("fold", 1), ("test_corpus", corpus.name)):
            tested = (
                tested.filter(pl.col(column).fill_null(own) == own) if column in tested else tested
            )
        trained = corpus.read("sentences", "sentence_id").join(tested, "sentence_id", "anti")
        position = ()
    texts = rows_with(
        corpus.scan("sentences").select("sentence_id", "text"), trained["sentence_id"]
    )
    trained = with_inputs(corpus, trained.join(texts, on="sentence_id"))
    rows = with_inputs(dataset.corpus, dataset.rows)
    if not study.settings.grouping:
        return occurs_in(rows, trained, ["normalised", *position])
    return is_related(dataset.corpus, rows, corpus, trained, position)


def trained_on(
    study: Study, record: RunRecord, task: str, like: Dataset, choice: str | None
) -> Dataset:
    """The examples that trained and tuned the probe, to be read as `like` is."""
    if (rows := _trained_rows(study.store, record, task)) is None:
        raise UserError(
            f"The run {record.run_id} does not keep its splits, which --fpr needs. Run it again."
        )
    corpus = study.with_context(replace(corpus_of(study.store, record), choice=choice))
    texts = corpus.scan("sentences").select("sentence_id", "text", "sort_key")
    rows = rows.join(
        rows_with(texts, rows["sentence_id"].unique()), "sentence_id", maintain_order="left"
    )
    return replace(like, corpus=corpus, rows=with_inputs(corpus, corpus.by_whole_input(rows)))


def _trained_rows(store: Store, record: RunRecord, task: str) -> pl.DataFrame | None:
    files = (record.folder(store) / "artifacts" / splits_file(each) for each in (task, None))
    file = next(filter(Path.exists, files), None)
    return read_frame(file).filter(pl.col("split") != "test") if file else None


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


def _tell_of_punctuation(study: Study, record: RunRecord, dataset: Dataset) -> None:
    trained = corpus_of(study.store, record)
    if trained.format in UNTOKENISED or dataset.corpus.format not in UNTOKENISED:
        return
    words = dataset.corpus.words.join(dataset.rows, ["sentence_id", "word_id"], how="semi")
    if (attached := words.filter(pl.col("form").str.contains(r"\w[.,;:!?]$"))).height:
        study.tell(
            f"In {counted(attached.height, 'word')}, such as {attached['form'][0]!r}, punctuation "
            f"is part of the word, while in {record.corpus} it was a word of its own. Put a space "
            "before it."
        )


def _examples(
    study: Study,
    reads: Mapping[str, Any],
    label: str | None,
    is_labelled: bool,
    label_type: LabelType | None,
) -> Dataset:
    corpus, task = study.corpus, reads["task"]
    if is_labelled and not corpus.is_table:
        return read_dataset(study, label=label or task)
    if is_labelled:
        label = label or (task if task in corpus.tasks else None)
        known = read_dataset(study, label=label, label_type=label_type)
        corpus = known.corpus
        places = _places(corpus, reads, by_word=known.rows["word_id"].count() > 0)
        others = places.filter(pl.col("label").is_null()).join(known.rows, "sentence_id", "anti")
        rows = pl.concat([known.rows, others], how="diagonal_relaxed")
    else:
        rows = _places(corpus, reads, by_word=False).drop("label")
    rows = rows.sort("sentence_id", maintain_order=True)
    return Dataset(task, corpus, rows, source="task" if "example_id" in rows else "column")


def _roles(corpus: Corpus) -> Mapping[str, str]:
    return corpus.layout.roles if corpus.layout else {}


def _places(corpus: Corpus, reads: Mapping[str, Any], by_word: bool) -> pl.DataFrame:
    """Every place that the probe can read: a table's targets, or else each word or sentence."""
    facts = ["sentence_id", "text", "sort_key"]
    if any(role in _roles(corpus) for role in targets.ROLES) or by_word:
        sentences = corpus.select_sentences()[facts]
        return corpus.targets.join(sentences, on="sentence_id", maintain_order="left")
    needs_targets = any(role in reads["columns"] for role in targets.ROLES)
    if reads["targets"] and (needs_targets or reads["unit"] != "word"):
        raise UserError(
            f"The probe reads a target in each text, and {corpus.name} names none. Give "
            "--target-column or --span-columns."
        )
    places = places_of(corpus, words=bool(reads["targets"]))
    return places.select(*facts, "word_id", "split", label=pl.lit(None, pl.String))


def columns_as_in_training(
    store: Store, trained: Mapping[str, str], given: Mapping[str, Any]
) -> dict[str, str]:
    """The options that name a new table's columns, where it has those of the same name."""
    named = {name: given[name] for name in names_of(ReadOptions) if name in given}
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
