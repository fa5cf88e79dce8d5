"""A result as files for people: tables, figures and pages."""

from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import fill

from features.study import Study
from probes.shared.display.style import GREY, LETTERS_AN_INCH, figure_style
from probes.shared.display.tables import as_csv, as_latex, as_markdown
from probes.shared.result import Result

_SYNTHETIC = "Synthetic sample corpus."


@dataclass(frozen=True)
class Source:
    """What a result comes from. It stands above each figure."""

    text: str
    synthetic: bool

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.text, "synthetic corpus" if self.synthetic else ""]))


def source_of(study: Study) -> Source:
    models = dict.fromkeys(Path(vectors.model.name).name for vectors in study.provided)
    corpora = dict.fromkeys(each.corpus.name for each in study.provided)
    text = f"{' and '.join(models)} on {', '.join(corpora)}"
    synthetic = any(vectors.corpus.synthetic for vectors in study.provided)
    return Source(text, synthetic)


def write_artifacts(result: Result, folder: Path, notices: list[str], source: Source) -> None:
    """Figures and pages are drawn here, in the one style."""

    def write(name: str, content: str | bytes) -> None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    folder.mkdir(parents=True, exist_ok=True)
    if not (metrics := result.metrics()).is_empty():
        write("metrics.csv", as_csv(metrics))
    if notices:
        write("notices.txt", "\n".join(notices) + "\n")
    for name, table in result.tables.items():
        if source.synthetic:
            table = replace(table, note=f"{table.note} {_SYNTHETIC}".strip())
        write(f"{name}.csv", as_csv(table.numbers))
        write(f"{name}.md", as_markdown(table))
        write(f"{name}.tex", as_latex(table))
    with figure_style():
        # Pages come first, so that a figure that they embed is without its source.
        files = {name: make() for name, make in result.files.items()}
        for name, (draw, numbers) in result.figures.items():
            figure = draw()
            # Just outside the figure, where nothing else lies. Saving widens the frame to it.
            above = fill(str(source), round(LETTERS_AN_INCH * figure.get_figwidth()))
            figure.text(0.005, 1, above, va="bottom", color=GREY, fontsize=7)
            figure.savefig(folder / f"{name}.png")
            figure.set_layout_engine("none")  # laying it out again would take as long as drawing
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            write(
                f"{name}_numbers.csv" if name in result.tables else f"{name}.csv", as_csv(numbers)
            )
    for name, content in files.items():
        write(name, content)
