"""Self-contained HTML pages. They need no network, and a user's text stays text in them."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from probes.shared.display.style import DOTS_AN_INCH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CSS_PIXELS_AN_INCH = 125  # so that a figure's 8-point text is as large as a caption's


def render_page(template: Path, **values: Any) -> str:
    """Fill a template. Each extends `base.html`, which needs a `title`."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template.name).render(values)


def notebook_html(
    lines: Iterable[str], tables: Iterable[str], warnings: Iterable[str], files: Sequence[Path]
) -> str:
    """For Jupyter: what the terminal shows, from the tables' Markdown, and the first figure."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    saved = {path.name: path for path in files}
    figures = [path for path in files if path.suffix == ".png"]
    parts = [
        *(Markup("<p><b>{}</b></p>").format(line) for line in lines if line),
        *(markdown.render(saved[f"{name}.md"].read_text("utf-8")) for name in tables),
        *(Markup("<p>⚠ {}</p>").format(warning) for warning in warnings),
        *(embedded_file(path, path.stem) for path in figures[:1]),
    ]
    return "\n".join(parts)


def embedded(figure: "Figure", description: str) -> Markup:
    """An `<img>` that holds the figure itself. The description is for those who cannot see it."""
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=200)
    return _image(picture.getvalue(), figure.get_figwidth(), description)


def embedded_file(png: Path, description: str) -> Markup:
    """`embedded`, for a figure that a run has saved."""
    content = png.read_bytes()
    pixels = int.from_bytes(content[16:20])  # the width, in a PNG's header
    return _image(content, pixels / DOTS_AN_INCH, description)


def _image(png: bytes, inches: float, description: str) -> Markup:
    return Markup('<img alt="{}" width="{}" src="data:image/png;base64,{}">').format(
        description,
        round(inches * _CSS_PIXELS_AN_INCH),
        b64encode(png).decode(),
    )
