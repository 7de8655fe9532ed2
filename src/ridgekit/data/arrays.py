"""Checking the arrays that users pass, without copying those that are fit for use."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from ridgekit.data.row_numbers import RowError
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import (
    Array,
    Floats,
    dense,
    double,
    from_tensor,
    is_sparse,
    is_tensor,
    namespace,
    to_numpy,
)


def as_matrix(X: Any) -> Array:
    """X as a two-dimensional float32 or float64 array, tensor or CSR matrix."""
    if type(X) is not np.ndarray and is_tensor(X):
        X = from_tensor(X)
    if is_sparse(X):
        from scipy.sparse import csr_array

        X = csr_array(_as_floats(X, "X"))
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif type(X) is not np.ndarray or X.dtype.char not in "df":
        X = as_numbers(X, "X")
    if X.ndim != 2:
        raise RidgekitError(
            f"X must have two dimensions, rows by columns, but its shape is {tuple(X.shape)}. Reshape your "
            "data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row"
        )
    return X


def as_numbers(values: Any, what: str) -> Array:
    if is_sparse(values):
        raise RidgekitError(f"{what} cannot be sparse; pass a dense array")
    if is_tensor(values):
        return dense(from_tensor(values))
    if isinstance(values, np.ma.MaskedArray):
        numbers = np.full(values.shape, np.nan)
        numbers[~np.ma.getmaskarray(values)] = _as_floats(values.compressed(), what)
        return numbers
    return _as_floats(_rectangular(values), what)


def as_array(values: Any) -> Array:
    """Labels or times as a NumPy array, with None where they are masked."""
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    array = _rectangular(dense(to_numpy(values)))
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        # NumPy would spell a NaN among words as "nan".
        objects = np.array(values, dtype=object)
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    return array


def seconds_of(moments: Array) -> Floats:
    """NumPy's dates and durations in one unit, whatever theirs is, with NaN for NaT."""
    seconds: Floats = moments.astype(f"{moments.dtype.kind}8[us]").view("m8[us]") / np.timedelta64(1, "s")
    return seconds


def is_missing(value: Any) -> bool:
    """None, or what does not equal itself: NaN, and pandas' NA, whose comparisons are not booleans."""
    return value is None or not (isinstance(same := value == value, bool | np.bool_) and same)


def as_weights(values: Any, rows: int) -> Floats:
    weights: Floats = double(to_numpy(as_numbers(values, "the weights")))
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise RidgekitError(f"there are {rows:,} rows, but sample_weight has shape {weights.shape}")
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        cause = f" has the weight {weights[wrong[0]]:g}; weights must be finite and not negative"
        raise RowError("", wrong[0], cause)
    return weights


def is_finite(X: Array) -> bool:
    """Whether every cell is finite, by one pass that allocates nothing."""
    values = X.data if is_sparse(X) else X
    if type(values) is np.ndarray and values.flags.forc:
        flat = values.ravel(order="K")
        total = np.vdot(flat, flat)
    else:
        total = values.sum()
    # A sum that overflows says nothing, so then the cells are looked at.
    return bool(abs(total) < np.inf) or bool(namespace(values).isfinite(values).all())


def refuse_infinite(X: Array, names: Sequence[str] | None) -> None:
    """Missing cells can be filled in, except in a sparse matrix. Infinite ones mean nothing."""
    if is_sparse(X):
        cells = X.tocoo()
        wrong = np.column_stack(cells.coords)[~np.isfinite(cells.data)]
        cause = "an infinite or NaN value, which a sparse matrix cannot have"
    else:
        wrong = np.argwhere(to_numpy(namespace(X).isinf(X)))
        cause = "an infinite value; mend it or make it missing"
    if len(wrong):
        row, column = wrong[0].tolist()
        raise RowError(f"column {names[column] if names else column!r}, ", row, f", holds {cause}")


def _rectangular(values: Any) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise RidgekitError("the rows differ in length; give every row the same columns") from None


def _as_floats(array: Array, what: str) -> Array:
    if array.dtype.kind == "c":
        raise RidgekitError(f"Complex data not supported: {what} must hold real numbers")
    if array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind == "M" and what != "X":
        raise RidgekitError(f"{what} cannot be dates; give numbers, such as of days")
    if array.dtype.kind in "Mm":
        return seconds_of(array)
    try:
        try:
            return array.astype(np.float64)
        except TypeError:
            return np.vectorize(_as_float, otypes=[np.float64])(array)
    except ValueError as error:
        remedy = "pass a data frame for columns of text" if what == "X" else "use numbers"
        raise RidgekitError(f"{what} is not numeric ({error}); {remedy}") from None


def _as_float(value: Any) -> float:
    """Also of the objects that NumPy does not convert: pandas' gaps, and durations."""
    if is_missing(value):
        return np.nan
    return value.total_seconds() if isinstance(value, timedelta) else float(value)
