"""An additive model's effects, under the user's names and in the user's units."""

import numpy as np

from ridgekit.data.encoding import DAY, Encoding
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array
from ridgekit.model.effects import ColumnEffect, Effect, with_band
from ridgekit.model.model import Model


def has_effects(model: Model) -> bool:
    """Not so for a blend, nor for the default's fit on another scale than that of its scores."""
    leaders = [fit.predictor.leader for fit in model.fits if fit.predictor.shares is None]
    plain = all(one.effects and not one.log_scale and not one.calibration for one in leaders)
    return plain and len(leaders) == len(model.fits)


def effects_of(model: Model, level: float) -> dict[str, Effect]:
    if not has_effects(model):
        raise RidgekitError(
            "effects need basis='spline', with the default solver, a quadratic penalty and at most 2,500 "
            f"features, but this model is: {model.record.basis}"
        )
    effects, target = {}, model.target
    chosen = 0 if target.count == 1 and (target.flat or target.classes is not None) else slice(None)
    for same in zip(*(fit.predictor.leader.effects for fit in model.fits)):
        grid = np.unique(np.concatenate([one.grid for one in same]))
        # Targets that were fitted apart have grids of their own.
        parts = [_on_grid(one, grid) for one in same]
        table = model.predictor.side_by_side(parts) if model.parts else parts[0]
        values, deviation, df = table[..., chosen]
        name = " ".join(filter(None, [model.encoding.used[same[0].place], same[0].cycle]))
        effects[name] = with_band(_labelled(model.encoding, same[0], grid), values, deviation, df[0], level)
    return effects


def _on_grid(effect: ColumnEffect, grid: Array) -> Array:
    table = np.stack(np.broadcast_arrays(effect.values, effect.deviation, effect.df))
    return np.apply_along_axis(lambda line: np.interp(grid, effect.grid, line), 1, table)


def _labelled(encoding: Encoding, effect: ColumnEffect, grid: Array) -> Array:
    if effect.cycle or (place := effect.place - len(encoding.fill)) < 0:
        return grid
    if place < len(encoding.dates):
        return (grid * DAY).round().astype("datetime64[s]")
    levels = [*encoding.categories[place - len(encoding.dates)].levels, "(missing)"]
    return np.array(levels, dtype=object)[grid.astype(np.intp)]
