"""What the scatter plots are coloured by: a label, or any column of the corpus."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.colors import to_hex

from features import Corpus, UserError
from probes.shared.display.style import COLOURS, SEQUENTIAL

LENGTH = "length"
_OF_SENTENCES = (LENGTH, "genre", "document", "split")
_OF_WORDS = ("upos", "xpos", "deprel", "lemma", "form", "chunk")
_NAMED_CLASSES = 10  # more colours than these cannot be told apart as small dots
_STEPS = 5  # of a number's colours, on the page
_OTHER, _NONE = ("others", "#000000"), ("none", "#C8C8C8")


@dataclass(frozen=True)
class Colouring:
    """A value for each plotted vector."""

    name: str
    values: pl.Series  # numbers, or text; null where the vector has none
    classes: list[str]  # the commonest of the whole corpus, so that each keeps its colour

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.is_numeric()

    def legend(self) -> tuple[list[tuple[str, str]], list[int]]:
        """The names and colours that occur, and each vector's place among them."""
        if self.is_numeric:
            known = self.values.drop_nulls().to_numpy()
            edges = np.unique(np.quantile(known, np.linspace(0, 1, _STEPS + 1)[1:], method="lower"))
            inks = colormaps[SEQUENTIAL](np.linspace(0, 0.95, len(edges)))
            entries = [(f"up to {e:.4g}", to_hex(ink)) for e, ink in zip(edges, inks, strict=True)]
            own = [_NONE if v is None else entries[np.searchsorted(edges, v)] for v in self.values]
        else:
            colours = dict(zip(self.classes, COLOURS, strict=False))
            entries = list(colours.items())
            own = [
                _NONE if v is None else (v, colours[v]) if v in colours else _OTHER
                for v in self.values
            ]
        used = [entry for entry in (*entries, _OTHER, _NONE) if entry in own]
        return used, [used.index(entry) for entry in own]


def default_column(corpus: Corpus, unit: str) -> str:
    """The corpus's labels, where it is plain which they are."""
    if len(corpus.tasks) == 1:
        return next(iter(corpus.tasks))
    return "upos" if unit in ("word", "subword") and corpus.words["upos"].count() else LENGTH


def column_of(corpus: Corpus, name: str) -> pl.DataFrame:
    """`sentence_id` and `value`, and `word_id` if the values belong to words."""
    sources = {
        **{each: corpus.words for each in _OF_WORDS if _has(corpus.words, each)},
        **{each: corpus.sentences for each in _OF_SENTENCES if _has(corpus.sentences, each)},
        **{each: corpus.columns for each in corpus.columns.columns if each != "sentence_id"},
    }
    if name in corpus.tasks:
        rows = corpus.examples.filter(task=name).with_columns(value="label")
    elif name in sources:
        table = sources[name]
        keys = ["sentence_id", "word_id"] if table is corpus.words else ["sentence_id"]
        rows = table.select(*keys, value=table[name])
    else:
        known = ", ".join(dict.fromkeys([*sources, *corpus.tasks]))
        raise UserError(f"--color takes one of {known} for the corpus {corpus.name}; got {name!r}.")
    keys = ["sentence_id", "word_id"] if _has(rows, "word_id") else ["sentence_id"]
    rows = rows.select(*keys, "value").filter(pl.col("value").cast(pl.String) != "")
    numbers = rows["value"].cast(pl.Float64, strict=False)
    are_numbers = numbers.is_finite().fill_null(False).all() and numbers.n_unique() > _NAMED_CLASSES
    are_numbers |= rows["value"].dtype.is_numeric()
    return rows.with_columns(value=numbers if are_numbers else pl.col("value").cast(pl.String))


def colouring_of(corpus: Corpus, name: str, places: pl.DataFrame) -> Colouring | None:
    """For vectors at `places`. None if none has one value, as a sentence has no one `upos`."""
    column = column_of(corpus, name)
    keys = ["sentence_id", "word_id"] if _has(places, "word_id") else ["sentence_id"]
    keys = [key for key in keys if key in column]
    single = column.unique([*keys, "value"]).unique(keys, keep="none")
    values = places.join(single, on=keys, how="left", maintain_order="left")["value"]
    if values.count() == 0 or ("word_id" in column and len(keys) == 1 and values.has_nulls()):
        return None
    counts = column["value"].value_counts().sort("count", "value", descending=[True, False])
    return Colouring(name, values, counts["value"].head(_NAMED_CLASSES).sort().to_list())


def _has(table: pl.DataFrame, name: str) -> bool:
    return name in table and table[name].count() > 0
