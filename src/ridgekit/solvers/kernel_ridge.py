"""Kernel ridge through the other solvers: exactly in the dual, or on a few centres as whitened features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.kernel_functions import Convert
from ridgekit.bases.similarities import SimilarityMap
from ridgekit.data.sources.source import Block
from ridgekit.linalg import backend
from ridgekit.linalg.backend import Array, Floats, double, join, like, to_numpy
from ridgekit.solvers.dual.dual_solver import Dual, Gram
from ridgekit.solvers.solver import Solution
from ridgekit.validation.splits import Validation


class ExactKernel(Dual):
    """The kernel's centres are the block's rows."""

    def __init__(
        self,
        kernel: KernelMap | SimilarityMap,
        block: Block,
        intercept: bool,
        validation: Validation,
        only_alpha: float | None,
        convert: Convert = double,
    ) -> None:
        self._kernel = kernel
        matrix = partial(kernel.gram, like(kernel.centres, block.y), convert)
        super().__init__(Gram.beside_intercept(matrix, len(block), intercept), block, validation, only_alpha)

    def solve(self, alpha: Floats) -> Solution:
        solution = super().solve(alpha)
        return replace(solution, coef=self._kernel.with_trend(solution.coef))


@dataclass(frozen=True)
class Whitened:
    """Kernel values times K^(−1/2) at the centres, which turns the penalty θᵀKθ into ‖θ‖²."""

    kernel: KernelMap | SimilarityMap
    whitener: Floats

    @classmethod
    def of(cls, kernel: KernelMap | SimilarityMap) -> "Whitened":
        function = kernel.radial if isinstance(kernel, KernelMap) else kernel
        values, vectors = backend.eigh(function.gram(kernel.centres))
        kept = values > 1e-12 * values[-1]
        return cls(kernel, vectors[:, kept] / np.sqrt(values[kept]))

    @property
    def size(self) -> int:
        return len(self.whitener.T) + self.kernel.size - len(self.whitener)

    def __call__(self, X: Array) -> Array:
        values, count = self.kernel(X), len(self.whitener)
        return join([values[:, :count] @ like(self.whitener, values), values[:, count:]], axis=1)

    def on_kernel(self, solution: Solution) -> Solution:
        """The same fit with the kernel's own values as its features, which predicts faster."""
        covariance = solution.covariance
        if covariance is not None and covariance.prior is None:
            unwhitener = self.whitener / (self.whitener**2).sum(axis=0)
            centre = self._turned(unwhitener, covariance.centre[:, None])[:, 0]
            covariance = replace(
                covariance, vectors=self._turned(self.whitener, covariance.vectors), centre=centre
            )
        else:
            covariance = None
        return replace(
            solution, coef=self._turned(self.whitener, solution.coef), covariance=covariance, summary=None
        )

    @staticmethod
    def _turned(matrix: Floats, coef: Floats) -> Floats:
        return np.vstack([matrix @ to_numpy(coef[: matrix.shape[1]]), coef[matrix.shape[1] :]])
