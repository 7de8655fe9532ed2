"""How the prediction follows one feature while the others stay at their typical values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ridgekit.data.encoding import CYCLES, Category, Date, Encoding
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, to_numpy
from ridgekit.losses.classification import probabilities
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows
from ridgekit.model.tuning_record import LeadingColumn

POINTS_PER_WAVE = 4


@dataclass(frozen=True)
class ResponseProfile:
    name: str
    kind: Literal["number", "date", "category"]
    grid: Array  # numbers, dates or the names of levels
    values: Floats  # (grid, targets or classes): predictions or probabilities
    band: tuple[Floats, Floats] | None = None


def column_at(encoding: Encoding, place: int) -> Date | Category | None:
    """What encodes one of the columns used; None for a number."""
    others: list[Date | Category] = [*encoding.dates, *encoding.categories]
    return None if place < len(encoding.fill) else others[place - len(encoding.fill)]


def effect_of(model: Model, feature: LeadingColumn, level: float) -> ResponseProfile:
    encoding, grid = model.encoding, feature.grid
    name, columns = encoding.used[feature.place], np.flatnonzero(encoding.owners == feature.place)
    if not len(grid):
        raise RidgekitError(
            f"{name!r} is text, which has no one effect to draw; see what `explain` gives for it"
        )
    rows = np.tile(model.diagnostics.value.typical, (len(grid), 1))
    column = column_at(encoding, feature.place)
    if column is None:
        rows[:, columns[0]] = grid
        return ResponseProfile(name, "number", grid, *_response(model, rows, level))
    if isinstance(column, Date):
        moving = _followed_outputs(column, grid)
        rows[:, columns[moving]] = column.encode(grid)[:, moving]
        return ResponseProfile(name, "date", grid.astype("datetime64[s]"), *_response(model, rows, level))
    rows[:, columns] = grid[:, None] == np.arange(len(columns))
    levels = [*column.levels, *["(missing)"] * column.flagged, "(rare)"]
    return ResponseProfile(
        name, "category", [levels[int(place)] for place in grid], *_response(model, rows, level)
    )


def _followed_outputs(date: Date, grid: Floats) -> list[int]:
    """The trend, and the waves slow enough for the grid. A quicker one would show as a false pattern."""
    step = np.diff(grid).max(initial=0)
    slow = [CYCLES[cycle] / harmonic >= POINTS_PER_WAVE * step for cycle, harmonic in date.waves]
    return [0, *(1 + np.flatnonzero(np.repeat(slow, 2))).tolist()]


def _response(model: Model, rows: Array, level: float) -> tuple[Floats, tuple[Floats, Floats] | None]:
    if model.encoding.dense_size < rows.shape[1]:
        from scipy import sparse

        rows = sparse.csr_array(rows)
    if model.target.classes is not None:
        return to_numpy(probabilities(model.logits(rows))), None
    predicted = to_numpy(model.predictor.predict(rows))
    return predicted, model.interval(NewRows(rows), level, predicted)
