"""The one look of every figure: readable at column width, and safe for colour-blind readers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from warnings import catch_warnings, filterwarnings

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


@contextmanager
def figure_style() -> Iterator[None]:
    """Figures are made and saved inside this; a notebook's own settings stay as they were."""
    import matplotlib.style

    with matplotlib.style.context(["default", _SETTINGS]), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing from font")
        yield
