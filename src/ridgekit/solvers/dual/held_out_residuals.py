"""Held-out residuals in the dual: those of a set of rows S are (M_SS)⁻¹·c_S.

For single rows that is cᵢ / Mᵢᵢ, which does not cancel as leverage nears 1.
"""

from collections.abc import Iterator

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    double,
    join,
    like,
    namespace,
    row_squares,
    to_numpy,
)
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.spectrum import Filter
from ridgekit.linalg.threads import parallel_map
from ridgekit.solvers.dual.gram_inverse import times
from ridgekit.solvers.spectral import equal_columns
from ridgekit.solvers.split_predictions import tested_rows
from ridgekit.validation.splits import Folds, Validation

SOLUTIONS_AT_ONCE = 256

Sets = list[tuple[int, Indices]]
"""Sets of rows of one size, as (partition, (sets, size) array)."""


def held_out_sets(validation: Validation, block: Block) -> Sets | None:
    """None where single rows are held out."""
    if isinstance(validation, Folds):
        return [(layer, rows[None]) for layer, rows in tested_rows(validation, block) if len(rows)]
    if validation.units is None:
        return None
    rows = block_rows(len(block), least=256)
    return [
        (0, units[part])
        for units in validation.by_size
        for part in slices(len(units), -(-rows // units.shape[1]))
    ]


def residuals(solutions: Filter, sets: Sets | None, layers: int, per_target: bool) -> Iterator[Floats]:
    """For some of the α at a time, residuals times √weight as (alphas, partitions, rows, targets)."""
    vectors, gains, loadings = solutions.vectors, solutions.gains, solutions.loadings
    (rows, size), targets = vectors.shape, loadings.shape[1]
    diagonal = _diagonal(vectors, gains) if sets is None else None
    for part in [slice(None)] if per_target else slices(gains.shape[1], max(SOLUTIONS_AT_ONCE // targets, 1)):
        # The last axis holds the solutions that share an α.
        shrunk = like(gains[:, part, None], loadings) * (
            loadings[:, :, None] if per_target else loadings[:, None]
        )
        coefficients = times(vectors, shrunk.reshape(size, -1)).reshape(rows, *shrunk.shape[1:])
        if diagonal is not None:
            left_out = to_numpy(coefficients / diagonal[:, part, None])[None]
        else:
            left_out = _of_sets(vectors, gains[:, part], coefficients, sets or [], layers)
        yield np.moveaxis(left_out.reshape(layers, rows, -1, targets), 2, 0)


def _diagonal(vectors: Array, gains: Floats) -> Array:
    if (gains == 1).all():
        return double(row_squares(vectors))[:, None] * like(gains[:1], vectors)
    weights = like(gains, vectors)
    return join(
        [vectors[rows] ** 2 @ weights for rows in slices(len(vectors), block_rows(len(gains), like=vectors))]
    )


def _of_sets(vectors: Array, gains: Floats, coefficients: Array, sets: Sets, layers: int) -> Floats:
    left_out = np.full((layers, *coefficients.shape), np.nan)

    def solve(task: tuple[Indices, int, Indices]) -> None:
        chosen, layer, units = task
        index = like(units, vectors)
        scaled = vectors[index]
        scaled *= like(np.sqrt(gains[:, chosen[0]]), vectors, vectors.dtype)
        right = coefficients[index[..., None], like(chosen, vectors)]
        solved = namespace(vectors).linalg.solve(double(scaled @ scaled.mT), right.reshape(*units.shape, -1))
        left_out[layer, units[..., None], chosen] = to_numpy(solved).reshape(right.shape)

    parallel_map(solve, [(chosen, *held) for chosen in equal_columns(gains) for held in sets])
    return left_out
