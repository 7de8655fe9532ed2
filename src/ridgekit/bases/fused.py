"""Products with a radial kernel's matrix on a CUDA card, whose values never leave the registers.

Plain torch writes each strip of values to the card's memory several times over. Here one Triton program makes
a tile of them on the tensor cores and sums it at once. Those cores multiply 11-bit numbers, so each float32
factor is split into a high and a low float16 part, whose products give float32's accuracy back.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ridgekit.bases.kernel_shapes import Matern, Shape, left_factor, right_factor
from ridgekit.errors import RidgekitWarning
from ridgekit.linalg.backend import Array, join, like, namespace, on_card_of, on_gpu, single, to_device
from ridgekit.linalg.memory import slices

TILE_ROWS, TILE_OTHERS, DEPTH_STEP, VECTORS_AT_ONCE = 128, 64, 64, 8
# So many values are summed in float32, and those sums in float64.
RUN = 4096
# Fewer values do not repay the compiler. With more vectors, storing the values beats making them again.
FEWEST_VALUES, MOST_VECTORS = 200_000_000, 32
# Scaled up to here, a factor's small entries keep their low parts above float16's underflow.
LARGEST_HALF = 2.0**15
CHECK_TOLERANCE = 2e-5


@dataclass(frozen=True)
class Fused:
    """K = shape(scale·rows·centresᵀ), where both factors are split, and padded with rows of zeros."""

    shape: Shape
    rows: Array
    centres: Array
    scale: float
    counts: tuple[int, int]  # of K's rows and columns

    @classmethod
    def of(cls, shape: Shape, left: Array, right: Array) -> "Fused | None":
        """None where a point lies too far out for float16, or is not a number."""
        largest = [float(abs(factor).max()) for factor in (left, right)]
        if not all(size <= LARGEST_HALF for size in largest):
            return None
        scales = [2.0 ** math.floor(math.log2(LARGEST_HALF / size)) for size in largest]
        (high, low), (their_high, their_low) = _halves(left * scales[0]), _halves(right.T * scales[1])
        # The small terms come first, as the tensor cores cut off their running sum and do not round it.
        factors = join([low, high, high], axis=1), join([their_high, their_low, their_high], axis=1)
        rows, centres = (_padded(factor, TILE_ROWS, DEPTH_STEP) for factor in factors)
        return cls(shape, rows, centres, 1 / math.prod(scales), (len(left), right.shape[1]))

    def times(self, vectors: Array) -> Array:
        """K·vectors, in float32."""
        return single(self._product(self.rows, self.centres, vectors)[: self.counts[0]])

    def transposed_times(self, vectors: Array) -> Array:
        """Kᵀ·vectors, in float64."""
        return self._product(self.centres, self.rows, vectors)[: self.counts[1]]

    def _product(self, left: Array, right: Array, vectors: Array) -> Array:
        program, xp = import_module("ridgekit.bases.fused_kernel").shape_times, namespace(left)
        runs, products = -(-len(right) // RUN), []
        for some in slices(vectors.shape[1], VECTORS_AT_ONCE):
            padded = _padded(single(vectors[:, some]).T, 1, TILE_ROWS)
            fixed = constants(self.shape, left.shape[1], len(padded))
            sums = xp.empty((runs, len(left), fixed["PLACES"]), dtype=xp.float32, device=left.device)
            with on_card_of(left):
                launch = program[(runs * len(left) // TILE_ROWS,)]
                launch(left, right, padded, sums, self.scale, len(left), len(right), **fixed)
            products.append(sums[..., : len(padded)].sum(0, dtype=xp.float64))
        return join(products, axis=1)


def fused_matrix(shape: Shape, left: Array, right: Array, coef: Array) -> Fused | None:
    """Of shape(left·right), for as many vectors as `coef` has. None leaves the products to plain torch."""
    suits = on_gpu(left) and left.dtype.itemsize == 4 and coef.ndim == 2 and 0 < coef.shape[1] <= MOST_VECTORS
    if not (suits and len(left) * right.shape[1] >= FEWEST_VALUES):
        return None
    trusted = _agrees_with_float64(shape, left.device, left.shape[1] - 2, coef.shape[1])
    return Fused.of(shape, left, like(right, left)) if trusted else None


def constants(shape: Shape, depth: int, vectors: int) -> dict[str, Any]:
    """What the program is compiled for."""
    polynomial = shape.polynomial if isinstance(shape, Matern) else ()
    square, linear, _ = [0.0, 0.0, 0.0, *(one / polynomial[-1] for one in polynomial)][-3:]
    return {
        "DEGREE": len(polynomial) - 1,
        "SQUARE": square,
        "LINEAR": linear,
        "DEPTH": depth,
        "STEP": DEPTH_STEP,
        "VECTORS": vectors,
        "PLACES": 1 << (vectors - 1).bit_length(),
        "TILE_ROWS": TILE_ROWS,
        "TILE_OTHERS": TILE_OTHERS,
        "RUN": RUN,
        "enable_fp_fusion": True,
    }


@cache
def _agrees_with_float64(shape: Shape, device: Any, columns: int, vectors: int) -> bool:
    """Each compiled program has to prove itself on the user's own card and Triton before it is used."""
    if find_spec("triton") is None:
        return False
    random = np.random.default_rng(0)
    sizes = (TILE_ROWS + 1, columns), (RUN + 1, columns), (RUN + 1, vectors), (TILE_ROWS + 1, vectors)
    X, centres, coef, residuals = (to_device(random.standard_normal(size), device) for size in sizes)
    # The two sets lie apart, as a square root would magnify the rounding of a distance near 0.
    spread = 0.2 / max(columns, 1) ** 0.5
    left, right = left_factor(spread * (X + 8)), right_factor(spread * centres, shape)
    fused, exact = Fused.of(shape, single(left), single(right)), shape.value(left @ right)
    assert fused is not None
    try:
        pairs = (fused.times(coef), exact @ coef), (fused.transposed_times(residuals), exact.T @ residuals)
        if all((found - right).norm() <= CHECK_TOLERANCE * right.norm() for found, right in pairs):
            return True
        reason = "they differ from plain torch's"
    # Triton raises many kinds of error: for an old card, a missing C compiler or too little shared memory.
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    warnings.warn(
        f"Triton's kernel products are not used ({reason}); plain torch takes longer", RidgekitWarning, 2
    )
    return False


def _halves(factor: Array) -> tuple[Array, Array]:
    high = factor.half()
    return high, (factor - high.float()).half()


def _padded(matrix: Array, row_step: int, column_step: int) -> Array:
    """A contiguous copy, with zeros up to whole steps."""
    rows, columns = matrix.shape
    padded = matrix.new_zeros((rows + -rows % row_step, columns + -columns % column_step))
    padded[:rows, :columns] = matrix
    return padded
