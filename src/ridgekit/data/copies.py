"""Finding rows that were copied. A copy left in training gives away the row that is held out."""

import numpy as np

from ridgekit.data.hashing import Hashes, absorb
from ridgekit.data.source import Block
from ridgekit.linalg.backend import Array, Indices, Mask, is_sparse, like, to_numpy

FEW_TARGET_VALUES = 30
# Columns beyond these tell rows apart, but add nothing to the test for chance.
SHUFFLED_COLUMNS = 256


def copied_units(block: Block, seed: int) -> Indices | None:
    """Numbers that are equal for equal rows, or None if no row repeats or chance explains the repeats."""
    rows, hashes = _repeating(block)
    if not len(rows) or _by_chance(block, rows, hashes, seed):
        return None
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    leaders = np.arange(len(block))
    leaders[rows] = rows[first][inverse]
    units: Indices = (np.cumsum(leaders == np.arange(len(block))) - 1)[leaders]
    return units if units.max() > 1 else None


def has_more_distinct_rows(X: Array, count: int) -> bool:
    rows = _fingerprint(X[: 16 * (count + 1)])
    if len(np.unique(to_numpy(rows[:, 0]))) > count or X.shape[0] > len(rows):
        return True
    return len(np.unique(_hashed(rows))) > count


def _repeating(block: Block) -> tuple[Indices, Hashes]:
    """The rows that have an equal, with their hashes. Most tables run out of suspects in a column or two."""
    if not _repeats(to_numpy(block.y[:, 0])):
        return np.arange(0), np.zeros(0, dtype=np.uint64)
    X, rows, hashes, start = _fingerprint(block.X), np.arange(len(block)), _hashed(block.y[:, :1]), 0
    while start < X.shape[1] and len(rows):
        hashes = _hashed(X[:, start : 4 * start + 1][like(rows, X)], hashes)
        suspects = _has_equal(hashes)
        rows, hashes, start = rows[suspects], hashes[suspects], 4 * start + 1
    hashes = _hashed(block.y[like(rows, X)][:, 1:], hashes) if len(rows) else hashes
    suspects = _has_equal(hashes)
    return rows[suspects], hashes[suspects]


def _by_chance(block: Block, rows: Indices, hashes: Hashes, seed: int) -> bool:
    random, count = np.random.default_rng(seed), len(block)
    X, y = block.X, to_numpy(block.y)
    targets = _hashed(y)
    # Would independent columns, with the same values, repeat about as often?
    if is_sparse(X):
        entries = X.tocsc().tocoo()
        terms = entries.data * _probe(X)[entries.col]
        shuffled = absorb(targets, np.bincount(random.integers(count, size=len(terms)), terms, count))
    else:
        order, shuffled = random.permutation(count), targets
        for column in to_numpy(X[:, :SHUFFLED_COLUMNS]).T:
            shuffled = absorb(shuffled, np.roll(column[order], random.integers(count)))
    if 2 * _repeats(shuffled) >= _repeats(hashes):
        return True
    if count - _repeats(targets) > FEW_TARGET_VALUES:
        return False
    # Copies agree on the target. Replicates of one setting often do not.
    settings = np.unique(_hashed(_fingerprint(X)), return_inverse=True)[1]
    example = np.empty(count, dtype=np.uint64)
    example[settings] = targets
    disputed = np.bincount(settings, targets != example[settings]) > 0
    return bool(disputed[settings[rows]].mean() > 0.25)


def _fingerprint(X: Array) -> Array:
    """Dense columns that are equal where the rows of X are."""
    return (X @ _probe(X))[:, None] if is_sparse(X) else X


def _probe(X: Array) -> Array:
    return np.random.default_rng(0).standard_normal(X.shape[1])


def _hashed(matrix: Array, hashes: Hashes | None = None) -> Hashes:
    hashes = np.zeros(len(matrix), dtype=np.uint64) if hashes is None else hashes
    for column in to_numpy(matrix).T:
        hashes = absorb(hashes, column)
    return hashes


def _has_equal(hashes: Hashes) -> Mask:
    found = np.zeros(len(hashes), dtype=bool)
    if _repeats(hashes):
        order = np.argsort(hashes)
        pairs = np.flatnonzero(np.diff(hashes[order]) == 0)
        found[order[pairs]] = found[order[pairs + 1]] = True
    return found


def _repeats(values: Array) -> int:
    """How many equal an earlier one. Sorting is many times faster than `np.unique`, which hashes."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
