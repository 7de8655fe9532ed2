"""Centres for a kernel that are no training rows: means of three, which keep clear of every row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.data.hashing import row_hashes
from ridgekit.linalg.backend import Array, Floats, Indices, dense, row_squares, scipy_module, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.tuning.training import Training

# With unequal weights, a centre's levels could be sorted back into rows.
MIXED_ROWS = 3
# A row's partners are drawn from this many of its neighbours. Each size fills what the last left open.
NEIGHBOURHOODS = (2, 8, 32, 128)
CLEARANCE = 0.25  # of the usual distance to the nearest row
ROWS_PER_CENTRE, TRIES_PER_CENTRE, PROBES = 10, 1.5, 200


@dataclass(frozen=True)
class _Points:
    dense: Floats
    sparse: Array | None

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | Indices) -> "_Points":
        return _Points(self.dense[rows], None if self.sparse is None else self.sparse[rows])

    def mixed(self, rows: Indices, shares: Floats | float) -> "_Points":
        """A point for each row of `rows`."""
        entries = np.broadcast_to(shares, rows.shape).ravel(), rows.ravel()
        mixing = scipy_module("sparse").csr_array(
            (*entries, np.arange(len(rows) + 1) * rows.shape[1]), (len(rows), len(self))
        )
        return _Points(mixing @ self.dense, None if self.sparse is None else mixing @ self.sparse)

    def toward(self, others: "_Points", function: Callable[[Floats], Array]) -> Array:
        """`function` of the squared distances, a few points at a time."""
        own, theirs = self._squares(), others._squares()
        turned = None if others.sparse is None else others.sparse.T.tocsr()

        def of_strip(rows: slice) -> Array:
            squares = -2 * self.dense[rows] @ others.dense.T
            if self.sparse is not None:
                squares -= 2 * dense(self.sparse[rows] @ turned)
            squares += theirs
            squares += own[rows, None]
            return function(squares)

        return np.concatenate(parallel_map(of_strip, slices(len(self), block_rows(len(others), least=16))))

    def _squares(self) -> Array:
        return row_squares(self.dense) + (0 if self.sparse is None else self.sparse.power(2).sum(axis=1))


def with_made_up_centres(training: Training, kernel: KernelMap, count: int) -> KernelMap:
    """At most `count`, and at most half as many as there are distinct rows."""
    random, scales = np.random.default_rng(training.seed), training.columns.scales
    rows, unit = _distinct_rows(training, kernel), np.where(training.columns.measured, scales.deviation, 1.0)

    def standardised(points: _Points) -> _Points:
        return replace(points, dense=(points.dense - scales.mean) / unit)

    count, judged = max(min(count, len(rows) // 2), 1), standardised(rows)
    pool = rows[random.permutation(len(rows))[: ROWS_PER_CENTRE * count]]
    embedded, least = _embedded(kernel, pool), CLEARANCE**2 * _usual_square(judged, random)
    chosen = np.empty((0, MIXED_ROWS), np.intp)
    for size in NEIGHBOURHOODS:
        if len(chosen) == count or len(pool) < MIXED_ROWS:
            break
        seeds = random.permutation(len(pool))[: int(TRIES_PER_CENTRE * (count - len(chosen))) + size]
        trios = _trios(embedded, seeds, min(size, len(pool) - 1), random)
        trios = trios[_nearest(standardised(pool.mixed(trios, 1 / MIXED_ROWS)), judged) > least]
        chosen = np.vstack([chosen, trios])
        chosen = chosen[np.sort(np.unique(chosen, axis=0, return_index=True)[1])[:count]]
    centres = pool.mixed(chosen, 1 / MIXED_ROWS)
    if not len(chosen):
        # Among so few rows, only a point beyond them all is clear.
        beyond = rows.dense.max(axis=0) + np.ptp(rows.dense, axis=0) + unit
        centres = replace(pool.mixed(np.zeros((1, 1), np.intp), 0.0), dense=beyond[None])
    sparse = scipy_module("sparse")
    if centres.sparse is None:
        return replace(kernel, centres=centres.dense, made_up=True)
    whole = sparse.hstack([sparse.csr_array(centres.dense), centres.sparse], format="csr")
    # The order of the entries would tell which came from one row.
    return replace(kernel, centres=whole.sorted_indices(), made_up=True)


def _distinct_rows(training: Training, kernel: KernelMap) -> _Points:
    X = to_numpy(training.block.X) if kernel.overlap else training.columns.all_rows
    X = X[np.sort(np.unique(row_hashes(X), return_index=True)[1])]
    if kernel.overlap is None:
        return _Points(X, None)
    # A term's value tells the length of its text, and so which terms were in one. Its mean tells nothing.
    columns = kernel.overlap.columns(X).astype(np.float64)
    present = columns != 0
    means = columns.sum(axis=0) / present.sum(axis=0).clip(1)
    return _Points(training.columns.of(X), present.multiply(means).tocsr())


def _embedded(kernel: KernelMap, rows: _Points) -> _Points:
    if kernel.overlap is None or rows.sparse is None:
        return _Points(kernel.embedding(rows.dense), None)
    return _Points(
        kernel.embedding(rows.dense), rows.sparse.multiply(np.sqrt(kernel.overlap.near / 2)).tocsr()
    )


def _nearest(points: _Points, rows: _Points) -> Array:
    return points.toward(rows, lambda squares: squares.min(axis=1))


def _usual_square(rows: _Points, random: np.random.Generator) -> float:
    """Of the distance to the nearest row: from another, or if that is more, from a point between two.

    Where rows come in tight clusters, the first alone would let a centre sit in one.
    """
    if len(rows) < MIXED_ROWS:
        return np.inf
    pairs, shares = random.integers(len(rows), size=(PROBES, 2)), random.random(PROBES)
    between = _nearest(rows.mixed(pairs, np.column_stack([shares, 1 - shares])), rows)
    apart = rows[pairs[:, 0]].toward(rows, lambda squares: np.partition(squares, 1, axis=1)[:, 1])
    return float(max(np.median(between), np.median(apart)))


def _trios(points: _Points, seeds: Indices, size: int, random: np.random.Generator) -> Indices:
    """Each seed with some of its `size` nearest points, in sorted order."""
    nearest = points[seeds].toward(
        points, lambda squares: squares.argpartition(size, axis=1)[:, : size + 1].copy()
    )
    order = np.argsort(random.random(nearest.shape) + (nearest == seeds[:, None]), axis=1)
    partners = np.take_along_axis(nearest, order[:, : MIXED_ROWS - 1], axis=1)
    return np.sort(np.column_stack([seeds, partners]), axis=1)
