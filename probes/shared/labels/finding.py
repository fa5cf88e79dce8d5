"""Labelled rows of a corpus, from whatever the user names: a column, a feature or a task."""

from dataclasses import dataclass, replace

import polars as pl

from features.corpora.labelling import TASK as TABLE_TASK
from features.corpora.readers.cells import find_column
from features.errors import UserError
from features.messages import counted
from features.store.corpus import Corpus
from features.store.importing import open_corpus
from features.study import Study
from probes.shared.folds import divided_groups, split_by_group, tell_made_splits

WORD_COLUMNS = ("upos", "xpos", "deprel", "lemma", "chunk", "form")
SENTENCE_COLUMNS = ("genre", "document", "length")


@dataclass(frozen=True)
class Labels:
    """`rows` has the columns of `examples` that apply, and each sentence's text and sort_key."""

    name: str
    corpus: Corpus
    rows: pl.DataFrame
    are_examples: bool = False  # whether the corpus's own `examples` holds these rows

    @property
    def spans(self) -> int:
        """How many rows label a span."""
        return self.rows["end_word_id"].count() if self.are_examples else 0


def read_labels(study: Study, source: str | None, name: str | None, group: str | None) -> Labels:
    """The labels called `name` in a corpus (None: the study's), with their `group` if given."""
    # Without its notes, which may be about other columns than these.
    source = study.settings.corpus if source is None else source
    corpus = open_corpus(study.store, source, study.settings.read_options)
    if corpus.is_table:
        return _of_table(study, source, corpus, name, group)
    study.tell_of(corpus)
    name = name and corpus.task_named(name)
    if name is None:
        name = _default_label(corpus)
        study.tell(f"Classifying {name}. --label chooses another: {_choices(corpus)}.", detail=True)
    labels = (
        _of_task(study, corpus, name) if name in corpus.tasks else _of_column(study, corpus, name)
    )
    return with_groups(labels, group) if group else labels


def has_label(corpus: Corpus, name: str) -> bool:
    """Whether `read_labels` would find it, in a corpus that is no table."""
    columns = *_filled(corpus.sentences, SENTENCE_COLUMNS), *_filled(corpus.words, WORD_COLUMNS)
    return corpus.task_named(name) in (*corpus.tasks, *columns, *_keys(corpus))


def with_groups(labels: Labels, name: str) -> Labels:
    """Group by a column of the sentences or, where words are labelled, of the words."""
    corpus, rows = labels.corpus, labels.rows.drop("group", strict=False)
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
    return replace(labels, rows=rows)


def with_whole_groups(study: Study, labels: Labels) -> Labels:
    """Keep the splits if they keep each group whole; else make ones that do."""
    rows = labels.rows
    if "group" not in rows or rows["group"].null_count() == rows.height:
        return labels
    divided, groups = divided_groups(rows), rows["group"].n_unique()
    if divided.is_empty() and rows["split"].n_unique() == 3:
        return labels
    if groups < 3:
        raise UserError(f"Three splits need three groups, not {groups}. Choose another --group.")
    rows = split_by_group(rows)
    sizes = rows.group_by("split").agg(pl.col("group").n_unique())
    made = ", ".join(f"{count:,} {split}" for split, count in sizes.sort("split").rows())
    why = f"divided {divided.len():,} of them" if divided.len() else "left a split empty"
    study.tell(f"Split anew by whole groups ({made}), since the earlier splits {why}.")
    return replace(labels, rows=rows)


def places_of(corpus: Corpus, words: bool) -> pl.DataFrame:
    """Every word, or every sentence, with an `example_id` that no other place or example has."""
    last = int(corpus.examples.select(pl.col("example_id").max().fill_null(0)).item())
    sentences = corpus.select_sentences()
    if not words:
        return sentences.with_columns(
            example_id=last + pl.col("sentence_id"), word_id=pl.lit(None, pl.Int32)
        )
    first = last + corpus.sentences.height + 1
    numbered = corpus.words.with_columns(example_id=first + pl.int_range(pl.len(), dtype=pl.Int64))
    return numbered.join(sentences, on="sentence_id", maintain_order="left")


def as_typed(labels: Labels) -> Labels:
    """With the commas that the reader took for decimal marks: as classes, they are none."""
    corpus, layout = labels.corpus, labels.corpus.layout
    if not (labels.are_examples and layout):
        return labels
    typed = corpus.columns[layout.roles["label"]].gather(labels.rows["sentence_id"] - 1)
    if not typed.str.contains(r"^[^\[]*,").any():
        return labels
    return replace(labels, rows=labels.rows.with_columns(label=typed.str.strip_chars()))


def _of_table(
    study: Study, source: str, corpus: Corpus, name: str | None, group: str | None
) -> Labels:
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


def _of_task(study: Study, corpus: Corpus, task: str, name: str | None = None) -> Labels:
    study.tell_of(corpus, task)
    return Labels(name or task, corpus, corpus.select_examples(task), are_examples=True)


def _of_column(study: Study, corpus: Corpus, name: str) -> Labels:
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
        *("example_id", "sentence_id", "word_id", "split", "text", "sort_key"),
        label=label.cast(pl.String),
        task=pl.lit(name),
    ).drop_nulls("label")
    if rows.height < places.height:
        study.tell(
            f"Using the {rows.height:,} of {counted(places.height, noun)} that have {name}.",
            detail=True,
        )
    tell_made_splits(study, corpus)
    return Labels(name, corpus, rows)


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
