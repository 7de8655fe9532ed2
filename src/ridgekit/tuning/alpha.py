"""The search for α, written once for every solver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Floats, Indices
from ridgekit.solvers.solver import Range

# Candidates lie on a lattice tied to the data's units, so the result depends on neither those nor the route.
STEPS_PER_DECADE = 1024
PER_TARGET_STRIDE = STEPS_PER_DECADE // 8
PER_TARGET_TOLERANCE = 1e-4
TIE = 2e-14
FLAT = 1e-9
MOST_ROUNDS = 16

Objective = Callable[[Floats], Floats]
"""From alphas to (alphas, 1 or targets) values, of which the lowest is best."""


def best_rows(alphas: Floats, values: Floats) -> Indices:
    """For each column, the row with the lowest value. Ties go to the stronger penalty."""
    values = np.where(np.isnan(values), np.inf, values)
    lowest = values.min(axis=0)
    tied = values <= lowest + TIE * np.abs(lowest)
    rows: Indices = np.where(tied, alphas[:, None], -1).argmax(axis=0)
    return rows


@dataclass(frozen=True)
class _Lattice:
    unit: float

    def step(self, alpha: float) -> int:
        return round(STEPS_PER_DECADE * float(np.log10(alpha / self.unit)))

    def alphas(self, steps: Indices) -> Floats:
        return self.unit * 10.0 ** (steps / STEPS_PER_DECADE)


def search_alpha(objective: Objective, bounds: Range) -> None:
    """Calls `objective` on a coarse grid, then wherever parabolas through the best points promise more."""
    lattice, spacing = _Lattice(bounds.unit), round(STEPS_PER_DECADE / bounds.per_decade)
    lowest, highest = lattice.step(bounds.lowest), lattice.step(bounds.highest)
    wanted = set(
        range(lattice.step(bounds.first) // spacing * spacing, lattice.step(bounds.last) + spacing, spacing)
    )
    if bounds.guess is not None:
        wanted |= {lattice.step(bounds.guess) + offset for offset in (-1024, -128, 0, 128)}
    tried: dict[int, Floats] = {}
    for _ in range(MOST_ROUNDS):
        fresh = np.array(sorted({min(max(step, lowest), highest) for step in wanted} - tried.keys()))
        if not len(fresh):
            return
        tried |= zip(fresh.tolist(), objective(lattice.alphas(fresh)))
        steps = np.array(sorted(tried))
        wanted = _proposals(steps, np.array([tried[step] for step in steps.tolist()]), bounds, highest)


def _proposals(steps: Indices, values: Floats, bounds: Range, highest: int) -> set[int]:
    per_target, last = values.shape[1] > 1, len(steps) - 1
    tolerance = max(bounds.tolerance, PER_TARGET_TOLERANCE * per_target)
    best, columns = best_rows(steps - steps[0], values), np.arange(values.shape[1])
    near = np.stack([np.maximum(best - 1, 0), best, np.minimum(best + 1, last)])
    (left, middle, right), (before, at, after) = steps[near], values[near, columns]
    wanted: set[int] = set()
    if ((best == 0) & (after - at > max(tolerance, FLAT) * np.abs(at))).any():
        wanted |= {
            int(steps[0]) - round(k * STEPS_PER_DECADE / bounds.per_decade)
            for k in range(1, bounds.reach + 1)
        }
    if (best == last).any():
        wanted |= {int(steps[-1]) + STEPS_PER_DECADE, highest}
    inner = (best > 0) & (best < last) & np.isfinite(before + after)
    left, middle, right, before, at, after = (row[inner] for row in (left, middle, right, before, at, after))
    fall, rise = (before - at) / (middle - left), (after - at) / (right - middle)
    bend = np.maximum((fall + rise) / (right - left), 1e-300)
    move = ((fall / bend - (middle - left)) / 2).clip(left - middle, right - middle)
    if per_target:
        vertices = (middle + move)[bend * move**2 > tolerance * np.abs(at)]
        return wanted | set((np.round(vertices / PER_TARGET_STRIDE).astype(int) * PER_TARGET_STRIDE).tolist())
    # A parabola through distant points can miss a gain, so its own depth counts for a little too.
    if len(move) and bend[0] * (move[0] ** 2 + 1e-4 * (right[0] - left[0]) ** 2) > tolerance * abs(at[0]):
        vertex, gap = (
            round(middle[0] + move[0]),
            max(int(min(right[0] - middle[0], middle[0] - left[0])) // 12, 1),
        )
        wanted |= {vertex} if bounds.reach == 1 and tolerance else {vertex - gap, vertex, vertex + gap}
    return wanted
