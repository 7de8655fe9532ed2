"""Telling a column that varies from one whose values differ by their rounding alone."""

import numpy as np

from ridgekit.linalg.backend import EPSILON, Array, Floats, Mask, dense, like, to_numpy

# The deviation that rounding explains, as a share of the mean. Float32 has few digits to spare.
DOUBLE_ROUNDING, SINGLE_ROUNDING = 16 * EPSILON, 2 * float(np.finfo(np.float32).eps)
# Larger numbers that differ by so little may well be whole ones, such as dates or serial numbers.
LARGEST_SINGLE = 1e6
MOST_ROUNDED_VALUES = 32


def variance(squares: Floats, weight: float, mean: Floats, single: Mask | bool) -> Floats:
    """The variance, or exactly 0 where rounding explains it. `single` comes from `rounded_to_single`."""
    spread = squares / weight
    return np.where(spread > (np.where(single, SINGLE_ROUNDING, DOUBLE_ROUNDING) * mean) ** 2, spread, 0.0)


def rounded_to_single(X: Array, squares: Array, weight: float, mean: Array) -> Mask:
    """The columns that barely vary and hold float32 numbers, whatever type they have come in since."""
    single: Mask = to_numpy(squares < (16 * SINGLE_ROUNDING**2 * weight) * mean * mean)
    for column in single.nonzero()[0]:
        values = np.unique(to_numpy(dense(X[:, like(np.array([column]), X)])))
        single[column] = len(values) <= MOST_ROUNDED_VALUES and _are_single(values.astype(np.float64))
    return single


def _are_single(values: Floats) -> bool:
    if abs(values[0]) > LARGEST_SINGLE or np.ptp(values) >= 1:
        return False
    narrow = values.astype(np.float32)
    # A text file holds a float32's shortest digits, and the mean that fills gaps is no float32 at all.
    others = (values != narrow) & (values != narrow.astype(str).astype(np.float64))
    return not others[[0, -1]].any() and others.sum() <= 1
