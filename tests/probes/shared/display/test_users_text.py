"""A user's text stays text wherever it is shown, as the readers of each format see it."""

import csv
import io
import re
import shutil

import polars as pl
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from rich.console import Console

import probes
from probes.running.terminal import show_table
from probes.running.tracking.database import open_client
from probes.shared.display.figures import layer_curves
from probes.shared.display.style import figure_style
from probes.shared.display.tables import Table, as_csv, as_latex, as_markdown
from probes.shared.metrics import Metric

TEXTS = [
    *("[/bold] [red]x :smile:", "$\\frac{a$ 50% & #1 {b}_c^d~", "<b>x</b> &amp; ![a](b) `c`"),
    *("a | b \\| **c** ~~d~~", "# one", "1. one", "- one", "_", "it's \"a\" -- '' ,, ?`", "PRP$"),
]


def table_of(text):
    return Table(text, pl.DataFrame({text: [text], "n": [text]}), text, marked=[(0, "n")])


@pytest.mark.parametrize("text", TEXTS)
def test_in_the_terminal(text):
    show_table(table_of(text), console=Console(file=(screen := io.StringIO())))
    assert screen.getvalue().count(text) == 5


def test_text_cannot_command_the_terminal():
    show_table(table_of("\x1b[2J\x9b\a"), console=Console(file=(screen := io.StringIO())))
    assert not set(screen.getvalue()) & set("\x1b\x9b\a")


@pytest.mark.parametrize("text", [*TEXTS, "two\n\n# lines"])
def test_in_markdown(text):
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(table_of(text)))
    pieces = [piece for block in blocks for piece in block.children or () if piece.content]

    shown = text.replace("\n", " ")
    assert [piece.content for piece in pieces] == [shown, shown, "n", shown, shown, shown]
    assert {piece.type for piece in pieces} == {"text"}
    assert {block.tag for block in blocks} <= {"", "p", "table", "thead", "tbody", "tr", "th", "td"}


@pytest.mark.parametrize(
    ("text", "typeset"),
    [
        ("50% & #1 PRP$ {b}_c", r"50\% \& \#1 PRP\$ \{b\}\_c"),
        (r"\input~^", r"\textbackslash{}input\textasciitilde{}\textasciicircum{}"),
        ("<a|b>", r"\textless{}a\textbar{}b\textgreater{}"),
        ("[CLS] *", "{[}CLS{]} {*}"),  # after a row's end, LaTeX takes either for an argument
        ("--- '' ,,", "-{}-{}- '{}' ,{},"),
        ('"?`', r"\texttt{\char34}?\textasciigrave{}"),
        ("two\n\nlines", "two  lines"),
    ],
)
def test_in_latex(text, typeset):
    lines = as_latex(table_of(text)).splitlines()

    assert rf"{typeset} & n \\" in lines
    assert rf"{typeset} & \textbf{{{typeset}}} \\" in lines
    assert rf"\caption{{{typeset}. {typeset}}}" in lines


def test_in_a_spreadsheet_formulas_are_disarmed_and_nothing_else_changes():
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "=\n1", "-1+A1"]
    harmless = ["-", "+", "=", "@", "-0.5", "+1e-3", "007", 'a,"b"\nc', "a=b"]
    rows = csv.reader(io.StringIO(as_csv(pl.DataFrame({"=x": formulas + harmless}))))

    assert [cell for (cell,) in rows] == [f"'{text}" for text in ["=x", *formulas]] + harmless


def test_in_a_figure():
    numbers = {"value": 0.5, "low": 0.4, "high": 0.6}
    rows = pl.DataFrame([{"label": text, "layer": n, **numbers} for text in TEXTS for n in (1, 2)])
    with figure_style():
        for some in (rows.filter(layer=1), rows):
            figure = layer_curves(some, Metric(TEXTS[1]), title=TEXTS[1], by="label")
            figure.savefig(io.BytesIO())  # the broken formula would raise here

    shown = [text.get_text() for text in figure.legends[0].texts]  # long ones are wrapped
    assert ["".join(text.split()) for text in shown] == ["".join(text.split()) for text in TEXTS]


def test_letters_that_a_figure_cannot_show_get_one_notice(caplog, recwarn):
    with figure_style():
        figure = Figure()
        figure.text(0, 0, "名詞")
        figure.savefig(io.BytesIO())

    assert caplog.text.count("lacks some letters") == 1 and not recwarn


@pytest.mark.slow
@pytest.mark.tracked
def test_odd_labels_and_names_pass_through_a_run_sql_compare_and_mlflow(
    probe, workspace, bert, undrawn, tmp_path
):
    model = str(shutil.copytree(bert, tmp_path / '_it\'s "$\\frac{$" 5% <b>;--'))
    labels = ["=1+1", "'); drop view words; --", "[/red] $\\frac{$", "_"]
    rows = {"text": [f"the cat {number}" for number in range(120)], "label": labels * 30}
    pl.DataFrame(rows).write_csv(corpus := tmp_path / "it's [b].csv")
    runs = [
        probes.run("classify", model=model, corpus=corpus, layer=1, seed=seed) for seed in (0, 1)
    ]

    assert set(workspace.sql("select label from predictions")["label"]) == set(labels)
    for view in ("runs", "results", "feature_sets", "activations"):
        assert workspace.sql(f"select distinct model from {view}").item() == model
    for path in (path for path in runs[0].artifacts if path.suffix == ".csv"):
        cells = [cell for row in csv.reader(io.StringIO(path.read_text())) for cell in row]
        assert not any(re.match("=.", cell) for cell in cells)
    assert probe("compare", "classify", "--output", tmp_path / "compared").status == 0
    assert model in probe("features", "list").out

    client = open_client(workspace.store)
    copies = client.search_runs([client.get_experiment_by_name("classify").experiment_id])
    assert [(each.info.status, each.data.params["model"]) for each in copies] == [
        ("FINISHED", model)
    ] * 2
