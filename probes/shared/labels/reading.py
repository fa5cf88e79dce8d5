"""A dataset from whatever the user names: a column, a feature, a task or a query."""

from dataclasses import replace

import polars as pl

from features import Corpus, UserError
from features.corpora.readers.cells import TABLE_TASK, find_column
from features.messages import counted
from features.store.importing import open_corpus
from features.study import Study
from probes.shared.folds import tell_made_splits
from probes.shared.labels.dataset import Dataset, places_of
from probes.shared.labels.numbers import LabelType
from probes.shared.labels.query import query_dataset

WORD_COLUMNS = ("upos", "xpos", "deprel", "lemma", "chunk", "form")
SENTENCE_COLUMNS = ("genre", "document", "length")


def check_one_source(label: str | None, query: str | None) -> None:
    if label and query:
        raise UserError("--label and --query both name the labels. Give one.")


def read_dataset(
    study: Study,
    source: str | None = None,
    *,
    label: str | None = None,
    query: str | None = None,
    group: str | None = None,
    label_type: LabelType | None = None,
) -> Dataset:
    """Of the corpus `source`, by default the study's. The keywords are the flags of `classify`."""
    if query:
        dataset, group = query_dataset(study, source, query, group)
        return _with_groups(dataset, group)
    # Without its notes, which may be about other columns than these.
    source = study.settings.corpus if source is None else source
    corpus = open_corpus(study.store, source, study.settings.read_options)
    if corpus.is_table:
        dataset = _of_table(study, source, corpus, label, group)
        return _as_typed(dataset) if label_type == "class" else dataset
    study.tell_of(corpus)
    name = label and corpus.task_named(label)
    if name is None:
        name = _default_label(corpus)
        study.tell(f"Classifying {name}. --label chooses another: {_choices(corpus)}.", detail=True)
    read = _of_task if name in corpus.tasks else _of_column
    return _with_groups(read(study, corpus, name), group)


def has_label(corpus: Corpus, name: str) -> bool:
    """Whether `read_dataset` would find it, in a corpus that is no table."""
    columns = *_filled(corpus.sentences, SENTENCE_COLUMNS), *_filled(corpus.words, WORD_COLUMNS)
    return corpus.task_named(name) in (*corpus.tasks, *columns, *_keys(corpus))


def _with_groups(dataset: Dataset, name: str | None) -> Dataset:
    """Group by a column of the sentences or, where words are labelled, of the words."""
    if not name:
        return dataset
    corpus, rows = dataset.corpus, dataset.rows.drop("group")
    words = WORD_COLUMNS if rows["word_id"].null_count() == 0 else ()
    cells = corpus.column_names()
    known = [*cells, *_filled(corpus.sentences, SENTENCE_COLUMNS), *_filled(corpus.words, words)]
    words = () if name in cells else words
    if name not in known:
        raise UserError(f"--group takes {', '.join(known)} for these labels; got {name!r}.")
    keys = ["sentence_id", "word_id"] if name in words else ["sentence_id"]
    table = corpus.words if name in words else corpus.columns if name in cells else corpus.sentences
    values = table.select(*keys, group=table[name].cast(pl.String).replace("", None))
    rows = rows.join(values, on=keys, how="left", maintain_order="left")
    if missing := rows["group"].null_count():
        raise UserError(
            f"--group {name}: {counted(missing, 'example')} of {corpus.name} without a {name} (the "
            f"first in sentence {rows.filter(pl.col('group').is_null())['sentence_id'][0]}). "
            "Choose another --group, or select the others with --query."
        )
    return replace(dataset, rows=rows, can_fold=True)


def _as_typed(dataset: Dataset) -> Dataset:
    """With the commas that the reader took for decimal marks: as classes, they are none."""
    corpus, layout = dataset.corpus, dataset.corpus.layout
    if not layout:
        return dataset
    typed = corpus.columns[layout.roles["label"]].gather(dataset.rows["sentence_id"] - 1)
    if not typed.str.contains(r"^[^\[]*,").any():
        return dataset
    return replace(dataset, rows=dataset.rows.with_columns(label=typed.str.strip_chars()))


def _of_table(
    study: Study, source: str, corpus: Corpus, name: str | None, group: str | None
) -> Dataset:
    """`name` is a column or, failing that, a task such as the spans of a column of tags."""
    task = corpus.task_named(name or TABLE_TASK)
    if name and (task not in corpus.tasks or find_column(corpus.column_names(), name)):
        task, chosen = TABLE_TASK, {"label_column": name}
    else:
        chosen = {}
    corpus = study.open_corpus(source, **chosen | ({"group_column": group} if group else {}))
    if task not in corpus.tasks:
        why = corpus.notes(task) or ["Name their column with --label."]
        raise UserError(" ".join([f"The corpus {corpus.name} has no labels to predict.", *why]))
    return _of_task(study, corpus, task, name or "label")


def _of_task(study: Study, corpus: Corpus, task: str, name: str | None = None) -> Dataset:
    study.tell_of(corpus, task)
    return Dataset.of_task(corpus, task, name)


def _of_column(study: Study, corpus: Corpus, name: str) -> Dataset:
    keys = _keys(corpus)
    if name in _filled(corpus.sentences, SENTENCE_COLUMNS):
        places, label, noun = places_of(corpus, words=False), pl.col(name), "sentence"
    elif name in _filled(corpus.words, WORD_COLUMNS):
        places, label, noun = places_of(corpus, words=True), pl.col(name), "word"
    elif name in keys:
        places, noun = places_of(corpus, words=True), "word"
        label = pl.col(keys[name]).str.extract(rf"(?:^|\|){pl.escape_regex(name)}=([^|]*)")
    else:
        raise UserError(
            " ".join([f"The corpus {corpus.name} has no label {name!r}.", *corpus.notes(name)])
            + f" --label takes: {_choices(corpus, shown=40)}."
        )
    rows = places.select(
        *("sentence_id", "word_id", "split", "text", "sort_key"),
        label=label.cast(pl.String),
        task=pl.lit(name),
    ).drop_nulls("label")
    if rows.height < places.height:
        study.tell(
            f"Using the {rows.height:,} of {counted(places.height, noun)} that have {name}.",
            detail=True,
        )
    tell_made_splits(study, corpus)
    return Dataset(name, corpus, rows, source="column")


def _default_label(corpus: Corpus) -> str:
    if tags := _filled(corpus.words, ("upos", "xpos")):
        return tags[0]
    if len(corpus.tasks) == 1:
        return next(iter(corpus.tasks))
    raise UserError(
        f"Say what to classify in the corpus {corpus.name} with --label ({_choices(corpus, 40)}) "
        "or --query, or give --corpus a table of texts and labels."
    )


def _choices(corpus: Corpus, shown: int = 3) -> str:
    kinds = {
        "words": _filled(corpus.words, WORD_COLUMNS[:-1]),
        "features": list(_keys(corpus)),
        "sentences": _filled(corpus.sentences, SENTENCE_COLUMNS),
        "tasks": list(corpus.tasks),
    }
    return "; ".join(
        f"{kind}: {', '.join(names[:shown])}{', …' if len(names) > shown else ''}"
        for kind, names in kinds.items()
        if names
    )


def _filled(table: pl.DataFrame, columns: tuple[str, ...]) -> list[str]:
    return [name for name in columns if table[name].null_count() < table.height]


def _keys(corpus: Corpus) -> dict[str, str]:
    """The keys in the columns `feats` and `misc`, commonest first, each with its column."""
    keys: dict[str, str] = {}
    for column in ("feats", "misc"):
        pairs = corpus.words[column].drop_nulls().str.split("|").explode()
        names = pairs.str.extract(r"^([^=]+)=").drop_nulls().alias("key").value_counts()
        for name in names.sort("count", "key", descending=[True, False])["key"]:
            keys.setdefault(name, column)
    return keys
