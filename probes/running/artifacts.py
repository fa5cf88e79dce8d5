"""A result as files: Parquet for SQL, and artifacts for people."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from features.store.frames import write_frame
from probes.shared.display.style import GREY
from probes.shared.display.tables import as_csv, as_latex, as_markdown
from probes.shared.result import Result

_SYNTHETIC = "Synthetic sample corpus."


def write_result(result: Result, folder: Path, notices: list[str], synthetic: bool) -> None:
    views = {
        name: pl.concat(parts, how="diagonal_relaxed") for name, parts in result._views.items()
    }
    for name, rows in {**views, "results": result.metrics()}.items():
        write_frame(rows, folder / "views" / f"{name}.parquet")
    write_artifacts(result, folder / "artifacts", notices, synthetic)


def write_artifacts(result: Result, folder: Path, notices: list[str], synthetic: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    texts = {"metrics.csv": as_csv(result.metrics())} if result._metrics else {}
    if notices:
        texts["notices.txt"] = "\n".join(notices) + "\n"
    for name, table in result._tables.items():
        if synthetic:
            table = replace(table, note=f"{table.note} {_SYNTHETIC}".strip())
        texts[f"{name}.csv"] = as_csv(table.cells)
        texts[f"{name}.md"], texts[f"{name}.tex"] = as_markdown(table), as_latex(table)
    for name, (figure, numbers) in result._figures.items():
        if synthetic:
            figure.text(1, 0, _SYNTHETIC, ha="right", va="top", color=GREY, fontsize=6)
        figure.savefig(folder / f"{name}.png")
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        texts[f"{name}_numbers.csv" if name in result._tables else f"{name}.csv"] = as_csv(numbers)
    for name, content in {
        **{n: text.encode() for n, text in texts.items()},
        **result._files,
    }.items():
        (folder / name).write_bytes(content)
