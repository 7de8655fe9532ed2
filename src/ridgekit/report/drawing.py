"""What the plots share: colours, axes, and labels that show users' text as it is."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from ridgekit.linalg.backend import Floats
from ridgekit.report.wording import number, printable

# Okabe and Ito's colours, which colour-blind readers can tell apart. Each has its own dashes and marker too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES = ("-", "--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)))
MARKERS = "os^Dv*"
BLUE, GREY = COLOURS[0], "#6b7480"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
TITLE_WIDTH, TICK_WIDTH = 32, 20
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def shortened(text: str, width: int = TICK_WIDTH) -> str:
    """Cut in the middle, as long names often differ only at the end. A wide character counts twice."""
    text = printable(text, None)
    widths = [1 + (unicodedata.east_asian_width(char) in "WF" or char in "MW") for char in text]
    if sum(widths) <= width:
        return text
    head, tail = (sum(used < width / 2 for used in accumulate(side)) for side in (widths, widths[::-1]))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def labelled(ax: Axes, x: str, y: str = "") -> Axes:
    ax.set_xlabel(shortened(x, TITLE_WIDTH + 8), **LITERAL)
    ax.set_ylabel(shortened(y, TITLE_WIDTH), **LITERAL)
    return ax


def name_ticks(axis: Axis, names: Sequence[str], width: int = TICK_WIDTH, **style: Any) -> None:
    axis.set_ticks(range(len(names)), [shortened(name, width) for name in names], **LITERAL, **style)
    axis.set_tick_params(length=0)
    axis.grid(False)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """One name for each row of the plot, from the top down."""
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Above the plot, where it hides nothing."""
    names = [shortened(name) for _, name in entries]
    box = ax.legend(
        [artist for artist, _ in entries],
        # Names are filled in afterwards, as matplotlib may drop those that start with an underscore.
        ["name"] * len(entries),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3 if max(map(len, names)) <= TICK_WIDTH // 2 else 2,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        columnspacing=1,
    )
    for text, name in zip(box.get_texts(), names):
        text.set(text=name, **LITERAL)


def series(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place], "linestyle": DASHES[place]}


def dots(ax: Axes, x: Floats, y: Floats, deviation: Floats | None = None, colour: str = BLUE) -> Artist:
    """The more there are, the smaller and fainter. A deviation is drawn as a bar to either side."""
    if deviation is not None:
        ax.vlines(x, y - deviation, y + deviation, color=colour, alpha=0.3, linewidth=1.5)
    crowding = min(1.0, (100 / max(len(x), 1)) ** 0.3)
    return ax.plot(x, y, "o", color=colour, markersize=2 + 2.5 * crowding, mew=0, alpha=0.7 * crowding)[0]


def guide(ax: Axes, slope: float, through: float = 0.0) -> None:
    """The line on which perfect predictions would lie."""
    ax.axline((through, slope * through), slope=slope, color=GREY, linestyle="--", linewidth=1)


def alpha_axis(ax: Axes, alphas: Floats) -> None:
    """Logarithmic, with a place for α = 0 at the left."""
    positive = alphas[alphas > 0]
    if len(np.unique(alphas)) == 1:
        ax.set_xticks(alphas[:1])
    else:
        low, high = np.log10([positive.min(), positive.max()])
        powers = MaxNLocator(5, integer=True).tick_values(np.floor(low), np.ceil(high))
        ticks = 10.0 ** powers[(powers >= low) & (powers <= high)]
        ticks = ticks if len(ticks) > 1 else np.unique([positive.min(), positive.max()])
        if len(positive) == len(alphas):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min(), linscale=max((high - low) / 5, 0.5))
            ax.set_xlim(-positive.min() / 4, 1.5 * positive.max())
            ticks = np.append(0, ticks)
        ax.set_xticks(ticks)
        ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(_alpha_text))


def _alpha_text(alpha: float, _position: int | None) -> str:
    """Powers of ten in plain characters, as setting them in mathtext is slow."""
    digits, power = f"{alpha:.2e}".split("e")
    if digits == "1.00" and abs(int(power)) > 3:
        return "10" + str(int(power)).translate(SUPERSCRIPTS)
    return number(alpha)


def date_ticks(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
