"""The one look of every figure: readable at column width, and safe for colour-blind readers."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import fill
from typing import Any

from features.messages import tell

# Okabe and Ito's palette without its yellow, then further colours from Paul Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99", "#661100", "#000000"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "h", "*", "p")
GREY = "#6B6B6B"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

COLUMN_WIDTH = 3.4  # inches, in a two-column paper
PAGE_WIDTH = 6.8
DOTS_AN_INCH = 250
LETTERS_AN_INCH = 17  # of a legend's text

_MISSING_LETTER = "Glyph .* missing from font"
_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "figure.constrained_layout.use": True,
    "savefig.dpi": DOTS_AN_INCH,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.04,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # `$x$` in a user's text stays text
}


def wrapped(title: str, inches: float) -> str:
    """In lines that fit above the axes of a figure that wide."""
    return "\n".join(fill(line, round(16 * (inches - 0.4))) for line in title.split("\n"))


@contextmanager
def figure_style() -> Iterator[None]:
    """Figures are made and saved inside this; a notebook's own settings stay as they were."""
    import matplotlib.style

    with matplotlib.style.context(["default", _SETTINGS]), _one_notice_of_missing_letters():
        yield


@contextmanager
def _one_notice_of_missing_letters() -> Iterator[None]:
    """Matplotlib would warn of each letter."""
    missing, show = [], warnings.showwarning

    def count(message: Warning | str, *where: Any, **named: Any) -> None:
        if re.match(_MISSING_LETTER, str(message)):
            missing.append(message)
        else:
            show(message, *where, **named)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _MISSING_LETTER)
        warnings.showwarning = count
        yield
    if missing:
        tell("The figures' font lacks some letters, shown as boxes. Their CSV files have them.")
