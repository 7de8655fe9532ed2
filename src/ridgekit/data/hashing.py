"""Pseudo-random numbers that depend on a value alone, and so not on how rows are cut into blocks."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def scramble(values: NDArray[np.integer], seed: int = 0) -> Hashes:
    """The SplitMix64 finaliser of each value."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def absorb(hashes: Hashes, column: NDArray[np.number]) -> Hashes:
    """Row hashes that also cover one more column. Adding zero makes −0.0 equal to 0.0."""
    return scramble(hashes ^ (column.astype(np.float64) + 0.0).view(np.uint64))
