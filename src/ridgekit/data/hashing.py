"""Pseudo-random numbers that depend on a value alone, and so not on how rows are cut into blocks."""

import zlib

import numpy as np
from numpy.typing import NDArray

from ridgekit.linalg.backend import Array, Floats, is_sparse, to_numpy

Hashes = NDArray[np.uint64]


def scramble(values: NDArray[np.integer], seed: int = 0) -> Hashes:
    """The SplitMix64 finaliser of each value."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def text_hashes(texts: list[str]) -> Hashes:
    """The same in every process, which Python's own hashes are not."""
    encoded = (text.encode(errors="replace") for text in texts)
    return scramble(np.array([zlib.crc32(text) << 32 | zlib.adler32(text) for text in encoded], np.uint64))


def absorb(hashes: Hashes, column: NDArray[np.number]) -> Hashes:
    """Row hashes that also cover one more column. Adding zero makes −0.0 equal to 0.0."""
    return scramble(hashes ^ (column.astype(np.float64) + 0.0).view(np.uint64))


def row_hashes(matrix: Array, hashes: Hashes | None = None) -> Hashes:
    """Equal for equal rows. `hashes` are those of earlier columns."""
    hashes = np.zeros(matrix.shape[0], dtype=np.uint64) if hashes is None else hashes
    for column in to_numpy(projected(matrix, 1) if is_sparse(matrix) else matrix).T:
        hashes = absorb(hashes, column)
    return hashes


def projected(matrix: Array, size: int) -> Floats:
    """A few dense columns in which rows lie about as far apart as in all of them."""
    # The order of a row's entries changes the rounding of their sum, and equal rows have to stay equal.
    if is_sparse(matrix) and not (matrix := matrix.tocsr()).has_sorted_indices:
        matrix = matrix.sorted_indices()
    return np.asarray(matrix @ np.random.default_rng(0).normal(0, size**-0.5, (matrix.shape[1], size)))


def repeats(values: Array) -> int:
    """How many equal an earlier one. Sorting is many times faster than `np.unique`, which hashes."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
