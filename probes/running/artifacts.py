"""A result as files for people: tables, figures and pages."""

from dataclasses import replace
from pathlib import Path

from probes.shared.display.style import GREY, figure_style
from probes.shared.display.tables import as_csv, as_latex, as_markdown
from probes.shared.result import Result

_SYNTHETIC = "Synthetic sample corpus."


def write_artifacts(result: Result, folder: Path, notices: list[str], synthetic: bool) -> None:
    """Figures and pages are drawn here, in the one style."""

    def write(name: str, content: str | bytes) -> None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    folder.mkdir(parents=True, exist_ok=True)
    if not (metrics := result.metrics()).is_empty():
        write("metrics.csv", as_csv(metrics))
    if notices:
        write("notices.txt", "\n".join(notices) + "\n")
    for name, table in result.tables.items():
        if synthetic:
            table = replace(table, note=f"{table.note} {_SYNTHETIC}".strip())
        write(f"{name}.csv", as_csv(table.cells))
        write(f"{name}.md", as_markdown(table))
        write(f"{name}.tex", as_latex(table))
    with figure_style():
        # Pages come first, so that a figure that they embed is without the note below.
        files = {name: make() for name, make in result.files.items()}
        for name, (draw, numbers) in result.figures.items():
            figure = draw()
            if synthetic:
                figure.text(1, 0, _SYNTHETIC, ha="right", va="top", color=GREY, fontsize=6)
            figure.savefig(folder / f"{name}.png")
            figure.set_layout_engine("none")  # laying it out again would take as long as drawing
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            write(
                f"{name}_numbers.csv" if name in result.tables else f"{name}.csv", as_csv(numbers)
            )
    for name, content in files.items():
        write(name, content)
