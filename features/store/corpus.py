"""One version of a stored corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

import polars as pl

from features.corpora.readers.cells import find_column, listed
from features.corpora.records import TABLE, Layout, Note
from features.corpora.splits import stable_hash, take
from features.corpora.word_labels import SPANS
from features.errors import UserError
from features.messages import counted
from features.store.excerpt import Excerpt
from features.store.files import manifests, read_manifest
from features.store.frames import read_frame, rows_with, scan_frame

SAMPLE = "sample"
LARGE = 50_000  # sentences. Of a corpus with more, only the rows that a run uses are held.

Table = Literal["sentences", "words", "columns", "examples", "targets"]


@dataclass(frozen=True)
class Corpus:
    """A corpus's tables, each read when it is first used."""

    name: str
    _folder: Path
    choice: str | None = None  # of a table's columns, if not those that it was first read with
    # The columns that a run gives the model, in order, with "text" at the text's place. Empty if
    # it gives the text alone.
    context: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        """Stands wherever a name does, and tells this version and choice of columns from others."""
        return "@".join(filter(None, (self.name, self.hash, self.choice)))

    def __repr__(self) -> str:
        return f"<Corpus {self.name}: {counted(self.size, 'sentence')}>"

    @property
    def hash(self) -> str:
        """Identifies the parsed content."""
        return self._folder.name

    @cached_property
    def size(self) -> int:
        """How many sentences it has, with the perturbed ones."""
        return int(scan_frame(self._folder / "sentences.parquet").select(pl.len()).collect().item())

    @property
    def is_large(self) -> bool:
        return self.size > LARGE

    @cached_property
    def sentences(self) -> pl.DataFrame:
        return read_frame(self._path("sentences"))

    @cached_property
    def words(self) -> pl.DataFrame:
        """A word is `text[char_start:char_end]` of its sentence."""
        return read_frame(self._path("words"))

    @cached_property
    def columns(self) -> pl.DataFrame:
        """`sentence_id` and, for a table, each of its columns as strings."""
        return read_frame(self._path("columns"))

    def column_names(self) -> list[str]:
        """Those of `columns` after `sentence_id`, without reading them."""
        return self._column_names[1:]

    def column_named(self, given: str, flag: str) -> str:
        """The column that a user means by this name or number."""
        header = self.layout.header if self.layout else self.column_names()
        if not (name := find_column(header, given)):
            raise UserError(
                f"The corpus {self.name} has no column {given!r}. Its columns: {listed(header)}. "
                f"Name the right one with {flag}."
            )
        return name

    @cached_property
    def _column_names(self) -> list[str]:
        return scan_frame(self._path("columns")).collect_schema().names()

    @cached_property
    def examples(self) -> pl.DataFrame:
        return read_frame(self._path("examples"))

    @cached_property
    def targets(self) -> pl.DataFrame:
        """The examples, and a table's targets that have no label."""
        return read_frame(self._path("examples"), self._path("unlabelled"))

    @cached_property
    def has_cut_targets(self) -> bool:
        """Whether some target is only part of a word."""
        return self.has("targets", "target_start")

    @cached_property
    def left_out(self) -> pl.DataFrame:
        """Malformed rows, and rows that a task could not use, each with its reason."""
        return read_frame(self._path("left_out"))

    @property
    def labels_folder(self) -> Path:
        return self._folder / "choices" / self.choice if self.choice else self._folder

    def choices(self) -> list["Corpus"]:
        """This table with each other choice of columns that was made, the earliest first."""
        folders = (path.parent for path in manifests(self._folder / "choices"))
        found = (replace(self, choice=folder.name) for folder in folders)
        return sorted(found, key=lambda each: each._about["number"])

    def in_sql(self) -> "Corpus":
        """The choice whose examples the views show: the first that had any."""
        first = replace(self, choice=None)
        return next((each for each in (first, *first.choices()) if each.tasks), first)

    @property
    def layout(self) -> Layout | None:
        """A table's columns and their roles."""
        return Layout(**stored) if (stored := self._about.get("layout")) else None

    def scan(self, table: Table) -> pl.LazyFrame:
        """For reading some of a table's rows or columns."""
        if table in self.__dict__ or not self.is_large:
            return cast(pl.DataFrame, getattr(self, table)).lazy()
        files = ("examples", "unlabelled") if table == "targets" else (table,)
        return pl.concat(scan_frame(self._path(name)) for name in files)

    def read(self, table: Table, *columns: str) -> pl.DataFrame:
        return self.scan(table).select(columns).collect()

    def has(self, table: Table, column: str) -> bool:
        """Whether the column holds anything."""
        return bool(self.scan(table).select(pl.col(column).count()).collect().item())

    def words_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """At least the words of these rows' sentences."""
        return self.excerpt(rows["sentence_id"])[1]

    def excerpt(self, sentence_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """`sentences` and `words`, with at least these. Asking for them again reads nothing."""
        if self.is_large:
            return self._excerpt.holding(sentence_ids)
        return self.sentences, self.words

    def offsets(self, sentence_ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """As `excerpt`, but a word need have only `sentence_id`, `char_start` and `char_end`."""
        if self.is_large or "words" in self.__dict__:
            return self.excerpt(sentence_ids)
        return self.sentences, self._offsets

    @cached_property
    def _offsets(self) -> pl.DataFrame:
        return read_frame(self._path("words"), columns=("sentence_id", "char_start", "char_end"))

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt(self.scan("sentences"), self.scan("words"))

    def _path(self, table: str) -> Path:
        is_chosen = table in ("examples", "unlabelled", "left_out")
        return (self.labels_folder if is_chosen else self._folder) / f"{table}.parquet"

    @cached_property
    def _about(self) -> dict[str, Any]:
        about = read_manifest(self._folder / "manifest.json")
        return about | read_manifest(self.labels_folder / "manifest.json") if self.choice else about

    @property
    def format(self) -> str:
        return str(self._about["format"])

    @property
    def synthetic(self) -> bool:
        return self.format == SAMPLE

    @property
    def is_table(self) -> bool:
        """Whether it is a user's own table, whose columns can be chosen."""
        return self.format == TABLE

    @property
    def published_splits(self) -> tuple[str, ...]:
        """The splits that the corpus's own files name."""
        return tuple(self._about["published_splits"])

    @property
    def tasks(self) -> dict[str, int]:
        """How many examples each task has."""
        return dict(self._about["tasks"])

    def stored_notes(self) -> list[Note]:
        return [Note(**note) for note in self._about["notes"]]

    def notes(self, task: str | None = None, *, on_splits: bool = True) -> list[str]:
        """What a user of the corpus, or of one task, should know: also what was left out.

        Without `on_splits`, nothing is said of how the splits were made.
        """
        known = self.stored_notes()
        notes = [n.text for n in known if n.task == task and (on_splits or not n.about_splits)]
        # A task's malformed row costs its sentence too, so it concerns every user of the corpus.
        mine = pl.col("task").eq_missing(task) | (pl.col("malformed") & (task is None))
        kinds = self.left_out.filter(mine).group_by(
            "task", "malformed", "reason", maintain_order=True
        )
        for (_, malformed, reason), kind in kinds:
            places = [f"{source}:{line}" for source, line in kind["source", "line"][:4].rows()]
            where = f" ({', '.join(places)}{', …' if kind.height > 4 else ''})" if malformed else ""
            what = counted(kind.height, "malformed row" if malformed else "case")
            notes.append(f"{what} left out: {reason}{where}.")
        return notes

    def originals(self, *columns: str, **computed: pl.Expr) -> pl.DataFrame:
        """Some columns of the sentences that are not perturbed ones."""
        rows = self.scan("sentences").filter(pl.col("origin_id").is_null())
        return rows.select(*columns, **computed).collect()

    def select_sentences(
        self, limit: int | None = None, splits: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """The first `limit` sentences of the fixed order, without the perturbed ones."""
        rows = self.scan("sentences").filter(pl.col("origin_id").is_null())
        rows = rows if splits is None else rows.filter(pl.col("split").is_in(splits))
        brief = self.by_whole_input(rows.select("sentence_id", "split", "sort_key").collect())
        return self.by_whole_input(rows_with(rows, take(brief, limit)["sentence_id"]))

    def by_whole_input(self, rows: pl.DataFrame) -> pl.DataFrame:
        """From the `sort_key` of each row's text to that of its text and context together."""
        if not self.context:
            return rows
        return rows.with_columns(pl.col("sort_key") ^ self._context_keys[rows["sentence_id"] - 1])

    @cached_property
    def _context_keys(self) -> pl.Series:
        cells = pl.col(sorted(set(self.context) - {"text"})).fill_null("")
        joined = self.scan("columns").select(pl.concat_str(cells, separator="\0")).collect()
        return pl.Series(
            [stable_hash(each, "context") for each in joined.to_series()], dtype=pl.Int64
        )

    def task_named(self, name: str) -> str:
        """`ner` also names a file's only column of tags, if those mark no phrases."""
        if name != "ner" or name in self.tasks:
            return name
        if known := [task for task in ("NER", SPANS) if task in self.tasks]:
            return known[0]
        labels = self.examples.filter(task="chunks")["label"]
        return "chunks" if labels.len() and not labels.is_in(["NP", "VP"]).any() else name

    def select_examples(self, task: str, limit: int | None = None) -> pl.DataFrame:
        """The first `limit` examples of a task, each with its sentence's text and length."""
        return self.examples_in_full(take(self.examples_in_brief(task), limit))

    def examples_in_brief(self, task: str, *columns: str) -> pl.DataFrame:
        """A task's examples, with what `take` needs and some more of their columns."""
        task = self.task_named(task)
        if task not in self.tasks:
            tasks = ", ".join(self.tasks) or "none"
            raise UserError(
                " ".join([f"The corpus {self.name} has no {task} examples.", *self.notes(task)])
                + f" Its tasks: {tasks}. Choose another corpus with --corpus."
            )
        rows = self.scan("examples").filter(task=task)
        brief = rows.select("example_id", "sentence_id", "split", *columns).collect()
        return self.by_whole_input(brief.with_columns(self._own("sort_key", brief)))

    def examples_in_full(self, brief: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `examples_in_brief`, as `select_examples` gives them."""
        rows = rows_with(self.scan("examples"), brief["example_id"])
        texts = rows_with(self.scan("sentences").select("sentence_id", "text"), rows["sentence_id"])
        rows = rows.with_columns(
            texts["text"][texts["sentence_id"].search_sorted(rows["sentence_id"])]
        )
        own = (self._own(column, rows) for column in ("length", "sort_key"))
        return self.by_whole_input(rows.with_columns(own))

    def _own(self, column: str, rows: pl.DataFrame) -> pl.Series:
        """A column of the rows' sentences, as this choice of a table's columns has it."""
        path = self.labels_folder / "rows.parquet"
        sentences = scan_frame(path) if self.choice else self.scan("sentences")
        return sentences.select(column).collect().to_series().gather(rows["sentence_id"] - 1)

    @property
    def own_pairs(self) -> pl.DataFrame:
        """The minimal pairs that its files spell out."""
        return read_frame(self._path("pairs"))
