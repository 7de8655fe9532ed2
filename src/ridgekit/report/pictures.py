"""A plot as an image inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import AutoLocator

WIDTH, HEIGHT = 4.3, 3.1  # inches, at which the labels can still be read on a phone
NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
STYLE: dict[str, Any] = {
    # Text stays text, so the browser finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "ridgekit",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 10,
    "axes.edgecolor": "#b6bec8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#eceff3",
    "xtick.color": "#4a5360",
    "ytick.color": "#4a5360",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 2,
}


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    address: str  # a data URL; as an image, an SVG can neither run scripts nor clash with the page's styles


def picture(title: str, caption: str, draw: Callable[..., Axes], height: float = HEIGHT) -> Picture:
    """`draw` is called with `ax=`. The user's matplotlib style is set aside, and pyplot is not used."""
    svg = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((WIDTH, height), dpi=72)
        canvas = FigureCanvasSVG(figure)
        ax = draw(ax=figure.add_subplot())
        _thin_ticks(ax.xaxis)
        _thin_ticks(ax.yaxis)
        # Laid out once and printed directly, as savefig would draw everything twice.
        TightLayoutEngine(pad=0.5).execute(figure)
        canvas.print_svg(svg, metadata=NO_METADATA)  # type: ignore[no-untyped-call]
    return Picture(title, caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def _thin_ticks(axis: Axis) -> None:
    """Few enough for a small picture, with separators in large numbers."""
    if not isinstance(locator := axis.get_major_locator(), AutoLocator):
        return
    low, high = axis.get_view_interval()
    large = 1e4 <= max(-low, high) < 1e9 and high - low >= 10
    locator.set_params(nbins=3 if large and axis.axes.xaxis is axis else 6, steps=[1, 2, 5, 10])
    if large:
        axis.set_major_formatter("{x:,.0f}")
