"""An additive model's curves, each with its band and its degrees of freedom."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ridgekit.losses.links import Link
from ridgekit.model.effects import Effect
from ridgekit.model.model import Model
from ridgekit.model.named_effects import effects_of
from ridgekit.report.classes import class_names
from ridgekit.report.wording import number, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL, MOST_CURVES, MOST_LEVELS = 0.95, 24, 12
CYCLE_AXES = {"year": "days from 1 January", "week": "days from Monday", "day": "hour"}


def effects_data(model: Model) -> dict[str, Any]:
    return {
        name: {
            "grid": (effect.grid if effect.grid.dtype.kind == "f" else effect.grid.astype(str)).tolist(),
            **{part: np.asarray(getattr(effect, part)).tolist() for part in ("values", "low", "high", "df")},
        }
        for name, effect in effects_of(model, LEVEL).items()
    }


def effects_text(model: Model) -> str:
    rows = [["Effect", "df", "lowest", "highest"]]
    for name, effect in _of_first_target(model).items():
        ends = [number(float(end)) for end in (effect.values.min(), effect.values.max())]
        rows.append([printable(name), *([f"{effect.df:.1f}", *ends] if effect.df else ["removed", "", ""])])
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join([f"Each column's part of {_scale(model)}:", *map(str.rstrip, lines)])


def curves_shown(model: Model) -> tuple[str, dict[str, Effect]]:
    """What the page says of the curves, and those that it draws: the largest first."""
    effects = _of_first_target(model)
    kept = sorted(
        (name for name in effects if effects[name].df), key=lambda name: -np.ptp(effects[name].values)
    )
    text = (
        f"The curves add up to {_scale(model)}, less a constant. Each band should hold the true curve at "
        f"{LEVEL:.0%} of its points. A straight line has one degree of freedom, and a curve more. "
    )
    if len(kept) > MOST_CURVES:
        text += f"Shown: the largest {MOST_CURVES} of {len(kept):,}. "
    if removed := [printable(name) for name in effects if not effects[name].df]:
        rest = len(removed) - MOST_CURVES
        text += f"Removed, as they add nothing: {', '.join(removed[:MOST_CURVES])}"
        text += f" and {rest:,} more." if rest > 0 else "."
    return text, {name: effects[name] for name in kept[:MOST_CURVES]}


def draw_curve(model: Model, name: str, effect: Effect, ax: "Axes") -> "Axes":
    from ridgekit.report import drawing

    if effect.grid.dtype == object:
        shown = np.sort(np.argsort(-np.abs(effect.values), kind="stable")[:MOST_LEVELS])
        rows = np.arange(len(shown))
        ax.hlines(rows, effect.low[shown], effect.high[shown], color=drawing.BLUE, alpha=0.18, linewidth=9)
        ax.plot(effect.values[shown], rows, "o", color=drawing.BLUE)
        drawing.name_rows(ax, effect.grid[shown].tolist())
        return drawing.labelled(ax, "effect", name)
    ax.fill_between(effect.grid, effect.low, effect.high, color=drawing.BLUE, alpha=0.18, linewidth=0)
    ax.plot(effect.grid, effect.values, color=drawing.BLUE)
    if effect.grid.dtype.kind == "M":
        drawing.date_ticks(ax)
    return drawing.labelled(
        ax, name if name in model.encoding.used else CYCLE_AXES[name.split()[-1]], "effect"
    )


def _of_first_target(model: Model) -> dict[str, Effect]:
    return {
        name: Effect(one.grid, one.values[:, 0], one.low[:, 0], one.high[:, 0], float(np.ravel(one.df)[0]))
        if one.values.ndim > 1
        else one
        for name, one in effects_of(model, LEVEL).items()
    }


def _scale(model: Model) -> str:
    if model.target.classes is not None:
        name = printable(class_names(model)[-model.target.count])
        return f"the {'log odds' if model.record.loss == 'logistic' else 'score'} of {name}"
    name = printable(model.target.labels[0])
    return f"the logarithm of {name}" if model.predictor.link is Link.LOG else name
