"""Twins: rows whose features are equal, or much nearer to each other than to any other row's.

They are taken for copies if chance cannot explain how many there are, and they share their target.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.data.hashing import Hashes, projected, row_hashes
from ridgekit.data.sources.source import sample_rows
from ridgekit.linalg.backend import Floats, Indices, Mask, row_squares, scipy_module
from ridgekit.linalg.memory import slices
from ridgekit.linalg.threads import parallel_map

# The test looks at the neighbours of a sample of rows, the probes.
MOST_PROBES, FEWEST_PROBES, MOST_DISTANCES, NEIGHBOURS = 256, 32, 20_000_000, 24
# Larger clusters are kinds of row, which new rows will belong to as well. So are a few much repeated rows.
MOST_TWINS, FEW_KINDS = 10, 30
# A row's twins are at most this share as far from it as the next row is.
GAP = 0.5
# Many real tables have some loose families of rows, to which new rows belong too. So near twins count where
# a large share of the rows has them, or a smaller share has very near ones: (gap, its chance, share).
EVIDENCE = ((GAP, 0.03, 0.3), (0.04, 0.01, 0.14))
TIMES_CHANCE, FEWEST_FOUND = 3, 4
# Copies differ in their targets by at most this share of what neighbours do.
DISAGREEMENT = 0.25
MANY_VALUES = 0.9  # the share of pairs of rows that differ in a column
TREE_COLUMNS, NUMBERS_AT_ONCE = 12, 500_000


@dataclass(frozen=True)
class Points:
    """Rows on one scale."""

    X: Floats
    owners: Indices  # for each column of X, the input column that it came from
    y: Floats  # one target, in typical deviations; classes lie far apart

    @cached_property
    def hashes(self) -> Hashes:
        """Of one number a row. A matrix product would round equal rows differently."""
        return row_hashes(
            (self.X * np.random.default_rng(0).standard_normal(self.X.shape[1])).sum(1)[:, None]
        )

    def select(self, columns: Mask) -> "Points":
        return Points(self.X[:, columns], self.owners[columns], self.y)

    def differing(self, differences: Floats) -> Mask:
        """The input columns in which pairs of rows differ."""
        return np.asarray(
            (differences != 0) @ (self.owners[:, None] == np.unique(self.owners)).astype("f4") > 0
        )

    def disagreement(self, rows: Indices, others: Indices) -> Floats:
        """Capped, so that a few wild targets do not decide."""
        return np.asarray(np.minimum(np.abs(self.y[rows] - self.y[others]), 2))


def twin_links(points: Points, seed: int) -> Indices | None:
    """Pairs of rows that are copies, as (2, pairs), or None if the table's twins are not copies."""
    count = len(points.y)
    _, leaders, settings = np.unique(points.hashes, return_index=True, return_inverse=True)
    if len(leaders) <= np.clip(count / MOST_TWINS, 2 * FEWEST_FOUND, FEW_KINDS):
        return None
    equal = _next_equal(settings)
    some = sample_rows(count, int(np.clip(MOST_DISTANCES // count, FEWEST_PROBES, MOST_PROBES)), seed)
    probes = some[np.unique(settings[some], return_index=True)[1]]
    near, distances = _nearest(points.X, probes, leaders, settings[probes])
    repeated, (size, ratio) = equal[probes] != probes, _widest_gaps(distances)
    if np.count_nonzero(repeated | (ratio < GAP)) < FEWEST_FOUND:
        return None
    differing = points.differing(points.X[near] - points.X[probes, None])
    first, second = np.random.default_rng(seed).integers(count, size=(2, MOST_PROBES))
    unlike = points.differing(points.X[first] - points.X[second]).mean(axis=0)
    repeated &= repeated.sum() >= TIMES_CHANCE * _equal_by_chance(differing, unlike)
    # Two close levels of a factor are no jitter, so only columns with many values count.
    jittered = differing[:, 0, unlike > MANY_VALUES].sum(axis=1)
    size *= _unlikely_gaps(ratio, np.minimum(jittered, _dimension(distances)), repeated)
    found = np.flatnonzero(repeated | (size > 0))
    if len(found) < FEWEST_FOUND:
        return None
    twins = np.where(size > 0, near[:, 0], equal[probes])[found]
    others = near[found[:, None], size[found, None] + np.arange(3)]
    usual = points.disagreement(probes[found, None], others).mean()
    if points.disagreement(probes[found], twins).mean() > DISAGREEMENT * usual:
        return None
    links = np.stack([np.arange(count), equal])
    if size.any():
        radius = np.quantile(distances[size > 0, size[size > 0] - 1], 0.9) / GAP**0.75
        # Where most rows have twins, so have those whose gap happens to be narrow.
        gap = 1.0 if np.mean(size > 0) > 0.5 else GAP
        links = np.hstack([links, leaders[_within(points.X[leaders], radius, gap)]])
    return links[:, points.disagreement(*links) <= usual]


def is_beyond_chance(found: Mask, chance: float) -> bool:
    return bool(found.sum() >= TIMES_CHANCE * chance * len(found) + FEWEST_FOUND)


def _next_equal(settings: Indices) -> Indices:
    """For each row the next with the same features, in a ring: the row itself if there is none."""
    order = np.argsort(settings, kind="stable")
    starts = np.flatnonzero(np.diff(settings[order], prepend=-1))
    following, ring = np.roll(order, -1), np.empty_like(order)
    following[starts - 1] = np.roll(order[starts], 1)
    ring[order] = following
    return ring


def _nearest(X: Floats, probes: Indices, rows: Indices, own: Indices) -> tuple[Indices, Floats]:
    """The nearest of `rows` to each probe, in order, and their distances. `own` is its place among them."""
    candidates, count = X[rows], min(NEIGHBOURS, len(rows) - 1)
    near, squares = np.empty((len(probes), count), dtype=np.intp), np.empty((len(probes), count))
    lengths = row_squares(candidates)

    def search(part: slice) -> None:
        block = (-2 * X[probes[part]]) @ candidates.T
        block += lengths
        block[np.arange(len(block)), own[part]] = np.inf
        near[part] = np.argpartition(block, count - 1)[:, :count]
        squares[part] = np.take_along_axis(block, near[part], 1) + row_squares(X[probes[part]])[:, None]

    parts = slices(len(probes), NUMBERS_AT_ONCE // len(rows) + 1)
    parallel_map(search, parts, len(parts) > 2)
    # Below the floor, the product's rounding rules.
    return rows[np.take_along_axis(near, np.argsort(squares), 1)], np.sqrt(np.sort(squares).clip(1e-12))


def _widest_gaps(distances: Floats) -> tuple[Indices, Floats]:
    """How many neighbours come before each row's widest gap, and the ratio of the distances across it."""
    most = min(MOST_TWINS - 1, distances.shape[1] // 2)
    ratios = distances[:, :most] / distances[:, 1 : most + 1]
    return ratios.argmin(axis=1) + 1, ratios.min(axis=1)


def _dimension(distances: Floats) -> float:
    """In d dimensions, twice as many rows lie within a distance that is 2^(1/d) times as large."""
    doubling = np.median(np.log2(distances[:, -1] / distances[:, distances.shape[1] // 2 - 1]))
    return float(1 / np.clip(doubling, 0.01, 1))


def _unlikely_gaps(ratio: Floats, dimension: Floats, repeated: Mask) -> Mask:
    """Among independent rows in d dimensions, a ratio r or less at the gap has a chance of about r^d."""
    for gap, chance, share in EVIDENCE:
        found = (ratio < gap) & (ratio**dimension < chance)
        if (found | repeated).mean() >= share and is_beyond_chance(found, chance):
            return np.asarray((ratio < GAP) & (ratio**dimension < chance))
    return np.zeros(len(ratio), dtype=bool)


def _equal_by_chance(differing: Mask, unlike: Floats) -> float:
    """How many probes would have an equal row by chance.

    Rows that are equal by chance come with near misses, which differ in one column alone. The odds that two
    rows agree in that column turn misses into hits, however the other columns depend on each other.
    """
    misses = (differing & (differing.sum(axis=2, keepdims=True) == 1)).sum(axis=1)
    return float(np.minimum(misses * (1 - unlike) / np.maximum(unlike, 1e-3), 1).sum(axis=0).max())


def _within(X: Floats, radius: float, gap: float) -> Indices:
    """Each row paired with the neighbours within the radius that come before a gap so wide."""
    if X.shape[1] > TREE_COLUMNS:
        X, radius = projected(X, TREE_COLUMNS), 1.3 * radius
    tree, pairs = scipy_module("spatial").KDTree(X), []
    for part in slices(len(X), NUMBERS_AT_ONCE // (10 * MOST_TWINS)):
        # Past the radius, an approximate search will do, which is far quicker in many dimensions.
        distances, near = tree.query(
            X[part], range(2, 2 * MOST_TWINS), eps=1 / GAP - 1, distance_upper_bound=radius / GAP
        )
        size, ratio = _widest_gaps(distances.clip(1e-6, radius / GAP))
        before_gap = np.arange(near.shape[1]) < (size * (ratio < gap))[:, None]
        rows, places = np.nonzero(before_gap & (distances < radius))
        pairs.append(np.stack([part.start + rows, near[rows, places]]))
    return np.hstack(pairs)
