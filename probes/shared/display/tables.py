"""Tables as terminal text, CSV, Markdown and LaTeX. A user's text stays text in each."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import polars as pl
import rich.box
import rich.table
from rich.text import Text

from features.messages import printable

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{'"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
    **{"*": "{*}", "±": r"$\pm$", "†": r"\dag{}", "–": "--", "−": "$-$"},
    **{"≤": r"$\leq$", "≥": r"$\geq$", "▁": r"\_"},
}
_LAST_LATIN = "\u024f"
_NUMERIC = re.compile(r"[-+−]?[\d.,]+.{0,24}|[–†\s]*")


@dataclass(frozen=True)
class Table:
    """Cells as a reader should see them. Floats are shown with three decimals."""

    title: str
    cells: pl.DataFrame
    note: str = ""
    marked: Collection[tuple[int, str]] = ()  # row and column of the cells to stress
    printed: bool = True  # False: only saved with the run
    unscaled: pl.DataFrame | None = None  # for programs, where the cells are in per cent

    @property
    def numbers(self) -> pl.DataFrame:
        return self.cells if self.unscaled is None else self.unscaled


def join_notes(*notes: str) -> str:
    """A table's note from its sentences. Those that do not apply are empty."""
    return " ".join(note for note in notes if note)


def as_terminal(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, numeric in _alignment(table).items():
        drawn.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    padding = {column: "\N{NO-BREAK SPACE}" for _, column in table.marked}  # as wide as a star
    for number, row in enumerate(table.cells.iter_rows(named=True)):
        drawn.add_row(
            *(
                Text(f"{_cell(value)}*", "bold")
                if (number, column) in table.marked
                else Text(_cell(value) + padding.get(column, ""))
                for column, value in row.items()
            )
        )
    return drawn


def as_csv(cells: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # A sign alone, such as the word `-`, is no formula.
    formula, number = r"(?s)^[=+\-@\t\r].", r"^[+-]?[\d.,]+([eE][+-]?\d+)?%?$"

    def guarded(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(formula) & ~text.str.contains(number)
        return pl.when(risky).then("'" + text).otherwise(text)

    # By position, since Polars reads a name such as `*` or `^a$` as a pattern.
    safe = pl.DataFrame([column.alias(f"c{index}") for index, column in enumerate(cells)])
    safe = safe.with_columns(
        guarded(pl.col(name)).alias(name) for name, kind in safe.schema.items() if kind == pl.String
    )
    header = pl.DataFrame({"name": cells.columns}).select(guarded(pl.col("name"))).transpose()
    return header.write_csv(include_header=False) + safe.write_csv(include_header=False)


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)

    def paragraph(text: str) -> str:
        """At the start of a line, more signs have a meaning: headings and lists."""
        return re.sub(r"^([#+-])|^(\d+)([.)])(?= |$)", r"\2\\\1\3", escape(printable(text).strip()))

    header, *body = _rows(table, escape, "**{}**")
    rule = ["--:" if numeric else ":--" for numeric in _alignment(table).values()]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    parts = [paragraph(table.title), "\n".join(lines), paragraph(_note_for_bold(table))]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_latex(table: Table) -> str:
    """Needs the booktabs package. With graphicx, a table that is too wide shrinks to fit."""

    def escape(text: str) -> str:
        text = re.sub(r"(?<![^\s\[(])-(?=\d)", "−", text)
        parted = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", text)  # no ligatures
        return "{}".join("".join(_LATEX.get(each, each) for each in part) for part in parted)

    header, *body = (" & ".join(row) + r" \\" for row in _rows(table, escape, r"\textbf{{{}}}"))
    columns = "".join("r" if numeric else "l" for numeric in _alignment(table).values())
    caption = escape(printable(f"{table.title}. {_note_for_bold(table)}".strip()))
    lines = [
        *(r"\begin{table}", r"\centering", r"\providecommand{\resizebox}[3]{#3}"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body),
        *(r"\bottomrule", r"\end{tabular}}", rf"\caption{{{caption}}}", r"\end{table}"),
    ]
    if any(letter.isalnum() and letter > _LAST_LATIN for line in lines for letter in line):
        lines.insert(0, "% Some letters here need XeLaTeX or LuaLaTeX, and a font that has them.")
    return "\n".join(lines) + "\n"


def _note_for_bold(table: Table) -> str:
    """Only the terminal marks a cell with an asterisk."""
    legend = r"(?<!\S)\* (\w)"
    return (
        re.sub(legend, lambda m: f"Bold: {m[1].lower()}", table.note)
        if table.marked
        else table.note
    )


def _rows(table: Table, escape: Callable[[str], str], stress: str) -> list[list[str]]:
    body = [
        [
            (stress if (number, column) in table.marked else "{}").format(escape(_cell(value)))
            for column, value in row.items()
        ]
        for number, row in enumerate(table.cells.iter_rows(named=True))
    ]
    return [[escape(printable(name)) for name in table.cells.columns], *body]


def _cell(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"
    return printable(str(value))


def _alignment(table: Table) -> dict[str, bool]:
    """Whether each column holds numbers, which are set flush right."""
    return {
        column.name: all(_NUMERIC.fullmatch(_cell(value)) for value in column.head(200))
        for column in table.cells
    }
