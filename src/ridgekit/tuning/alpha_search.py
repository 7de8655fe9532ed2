"""The search for α, written once for every solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ridgekit.linalg.backend import Floats, Indices
from ridgekit.solvers.solver import AlphaRange

# Candidates lie on a lattice tied to the data's units, so the result depends on neither those nor the route.
STEPS_PER_DECADE = 1024
PER_TARGET_STRIDE = STEPS_PER_DECADE // 8
PER_TARGET_TOLERANCE, TARGETS_HEARD = 1e-4, 100
TIE = 2e-14
FLAT = 1e-9
# A rise of the error by less than this share may be a bump on a plateau.
CLEAR_RISE = 0.05
MOST_ROUNDS = 40

Objective = Callable[[Floats], Floats]
"""From alphas to (alphas, 1 or targets) values, of which the lowest is best."""


def best_rows(alphas: Floats, values: Floats) -> Indices:
    """For each column, the row with the lowest value. Ties go to the stronger penalty."""
    lowest = np.fmin.reduce(values, axis=0)
    tied = values <= lowest + TIE * np.abs(lowest)
    rows: Indices = np.where(tied, alphas[:, None], -1).argmax(axis=0)
    return rows


@dataclass(frozen=True)
class _Lattice:
    unit: float

    def step(self, alpha: float) -> int:
        return round(STEPS_PER_DECADE * math.log10(alpha / self.unit))

    def alphas(self, steps: Indices) -> Floats:
        return self.unit * 10.0 ** (steps / STEPS_PER_DECADE)


def search_alpha(objective: Objective, bounds: AlphaRange) -> None:
    """Calls `objective` on a coarse grid, then wherever parabolas through the best points promise more."""
    lattice, spacing = _Lattice(bounds.unit), round(STEPS_PER_DECADE / bounds.per_decade)
    lowest, highest = lattice.step(bounds.lowest), lattice.step(bounds.highest)
    wanted = set(
        range(lattice.step(bounds.first) // spacing * spacing, lattice.step(bounds.last) + spacing, spacing)
    )
    if bounds.guesses is not None:
        wanted.update(map(lattice.step, bounds.guesses.tolist()))
    tried: dict[int, Floats] = {}
    for _ in range(MOST_ROUNDS):
        fresh = np.array(sorted({min(max(step, lowest), highest) for step in wanted} - tried.keys()))
        if not len(fresh):
            return
        tried |= zip(fresh.tolist(), objective(lattice.alphas(fresh)))
        steps = np.array(sorted(tried))
        wanted = _proposals(steps, np.array([tried[step] for step in steps.tolist()]), bounds, lattice)


def _proposals(steps: Indices, values: Floats, bounds: AlphaRange, lattice: _Lattice) -> set[int]:
    per_target, last = values.shape[1] > 1, len(steps) - 1
    tolerance, wanted = max(bounds.tolerance, PER_TARGET_TOLERANCE * per_target), set[int]()
    spacing = round(STEPS_PER_DECADE / bounds.per_decade)
    unsettled = lattice.alphas(steps[0]) > bounds.settled
    below = {int(steps[0]) - spacing * k for k in range(1, bounds.reach + 1)}
    if unsettled and (values[0] <= (least := values.min(axis=0)) + CLEAR_RISE * np.abs(least)).any():
        wanted |= below
    # Each target asks for what lies near its own best, so a few of them with each best speak for all.
    bests = best_rows(steps - steps[0], values)
    for best in set(bests.tolist()):
        around = values[max(best - 1, 0) : best + 2, bests == best][:, :TARGETS_HEARD].T.tolist()
        if best == last:
            wanted |= {int(steps[-1]) + STEPS_PER_DECADE, lattice.step(bounds.highest)}
        # A parabola says nothing of a wide gap beside the best, so that is walked while α still matters.
        for left, right in pairwise(steps[max(best - 1, 0) : best + 2].tolist()):
            if right - left > STEPS_PER_DECADE * 3 // 2 and left < STEPS_PER_DECADE:
                wanted.add(left + STEPS_PER_DECADE)
        if best == 0 and (
            last == 0 or any(after - at > max(tolerance, FLAT) * abs(at) for at, after in around)
        ):
            wanted |= below
        for three in around if 0 < best < last else ():
            wanted |= _near_vertex(
                steps[best - 1 : best + 2].tolist(), three, tolerance, per_target, bounds.reach > 1
            )
    return wanted


def _near_vertex(
    steps: list[int], values: list[float], tolerance: float, coarse: bool, cheap: bool
) -> set[int]:
    """Where the parabola through three points has its minimum, if that promises enough."""
    (left, middle, right), (before, at, after) = steps, values
    fall, rise = (before - at) / (middle - left), (after - at) / (right - middle)
    bend = (fall + rise) / (right - left)
    if max(before, after) - at > CLEAR_RISE * abs(at):
        # A steep valley is no parabola, and its floor may lie anywhere in it.
        widest = PER_TARGET_STRIDE if bend == math.inf else 0.6 * STEPS_PER_DECADE
        if halves := {(middle + end) // 2 for end in (left, right) if abs(end - middle) > widest}:
            return halves
    if not 0 < bend < math.inf:
        return set()
    move = min(max((fall / bend - (middle - left)) / 2, left - middle), right - middle)
    # A parabola through distant points can miss a gain, so its own depth counts for a little too.
    if bend * (move**2 + 1e-4 * (right - left) ** 2) <= tolerance * abs(at):
        return set()
    if coarse:
        return {round((middle + move) / PER_TARGET_STRIDE) * PER_TARGET_STRIDE}
    vertex, gap = round(middle + move), max(min(right - middle, middle - left) // 12, 1)
    return {vertex - gap, vertex, vertex + gap} if cheap else {vertex}
