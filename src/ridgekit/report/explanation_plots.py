"""Plots of what `explain` returns."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Array, Floats
from ridgekit.model.explained_rows import Explanation
from ridgekit.report import drawing
from ridgekit.report.drawing import BLUE, COLOURS, GREY, axes, labelled, shortened
from ridgekit.report.wording import counted, number

MOST_COLUMNS, MOST_DOTS, SWARM_BINS = 10, 1000, 60


def waterfall(
    explanation: Explanation,
    ax: Axes | None = None,
    *,
    row: int = 0,
    target: int | str = 0,
    most: int = MOST_COLUMNS,
) -> Axes:
    """From the base value to one row's prediction, a column at a time, largest first."""
    values, bases, data = _of_output(explanation, target)
    if not isinstance(row, int | np.integer) or not -len(values) <= row < len(values):
        raise RidgekitError(f"there is no row {row!r} in an explanation of {counted(len(values), 'row')}")
    shown, rest = np.split(np.argsort(-np.abs(values[row]), kind="stable"), [most])
    names = [f"{shortened(explanation.feature_names[k])} = {_cell(data[row, k])}" for k in shown]
    steps = np.append(values[row, shown], [values[row, rest].sum()] * bool(len(rest)))
    ends, ax = bases[row] + np.append(0, steps.cumsum()), axes(ax)
    places = np.arange(1, len(steps) + 1)
    bars = ax.barh(places, steps, 0.65, ends[:-1], color=np.where(steps > 0, COLOURS[1], BLUE))
    ax.bar_label(
        bars,
        [f"{'+' * bool(step > 0)}{number(step)}" for step in steps],
        padding=3,
        size="small",
        usetex=False,
    )
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, color=GREY, linewidth=0.8, zorder=0)
    ax.plot(ends[[0, -1]], [0, len(ends)], "o", color="#333333")
    names += [counted(len(rest), "other column")] * bool(len(rest))
    drawing.name_ticks(
        ax.yaxis, [f"base value {number(ends[0], 4)}", *names, f"result {number(ends[-1], 4)}"], 40
    )
    margin = 0.2 * np.ptp(ends) or 1
    ax.set(xlim=(ends.min() - margin, ends.max() + margin), ylim=(len(ends) + 0.5, -0.5))
    return labelled(ax, "prediction (for classes, the logit)")


def overview(
    explanation: Explanation, ax: Axes | None = None, *, target: int | str = 0, most: int = MOST_COLUMNS
) -> Axes:
    """A dot for each row's contribution, for the columns that contribute most. Colour is the cell's rank."""
    values, _, data = _of_output(explanation, target)
    shown, ax = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:most], axes(ax)
    rows = np.unique(np.linspace(0, len(values) - 1, MOST_DOTS).astype(np.intp))
    colours = colormaps["coolwarm"].with_extremes(bad=GREY)
    for place, column in enumerate(shown):
        x = values[rows, column]
        ax.scatter(x, place + _swarm(x), 10, colours(_ranks(data[rows, column])), linewidths=0)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    drawing.name_rows(ax, [explanation.feature_names[column] for column in shown])
    keys = {"low": 0.0, "high": 1.0, "no number": np.nan}
    drawing.legend(
        ax, [(Line2D([], [], marker="o", ls="", color=colours(at)), name) for name, at in keys.items()]
    )
    return labelled(ax, "contribution")


def _of_output(explanation: Explanation, target: int | str) -> tuple[Floats, Floats, Array]:
    """The values, base values and cells, each with an axis for the rows."""
    if not isinstance(explanation, Explanation):
        raise RidgekitError(f"this plot takes model.explain(X), not a {type(explanation).__name__}")
    names, data = explanation.output_names or ["0"], np.atleast_2d(explanation.data)
    if not len(data):
        raise RidgekitError("the explanation has no rows to draw")
    place = names.index(target) if isinstance(target, str) and target in names else target
    if isinstance(place, str) or not 0 <= place < len(names):
        raise unknown("target", target, names)
    values = explanation.values.reshape(*data.shape, len(names))
    return values[:, :, place], np.reshape(explanation.base_values, (len(data), -1))[:, place], data


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "(missing)"
    return (
        number(float(value), 4)
        if isinstance(value, Real)
        else shortened(str(value).removesuffix(" 00:00:00"), 16)
    )


def _ranks(cells: Array) -> Floats:
    """From 0 to 1 for numbers, and NaN for the rest."""
    numbers = np.array([cell if isinstance(cell, Real) else np.nan for cell in cells], dtype=np.float64)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    return np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers) / max(len(distinct) - 1, 1))


def _swarm(x: Floats) -> Floats:
    """Offsets that are wider where more dots lie."""
    bins = (SWARM_BINS * (x - x.min()) / (np.ptp(x) or 1)).astype(np.intp)
    crowding = np.bincount(bins)[bins] - 1
    return np.asarray(
        np.random.default_rng(0).uniform(-0.38, 0.38, len(x)) * crowding / max(crowding.max(), 1)
    )
