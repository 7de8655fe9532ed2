"""An exact kernel's posterior, rebuilt from its centres: a model file need not hold an n × n factor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.bases.similarities import SimilarityMap
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import (
    Array,
    Floats,
    NotPositiveDefiniteError,
    add_to_diagonal,
    cholesky,
    row_squares,
    solve_upper,
)
from ridgekit.linalg.memory import Budget, block_rows, slices
from ridgekit.linalg.threads import using_threads
from ridgekit.model.predictor import Member


def has_process(member: Member) -> bool:
    return member.row_weights is not None and len(member.alpha) == 1 and bool(member.alpha[0] > 0)


@dataclass(frozen=True)
class Process:
    """Variances are relative to the noise's."""

    at_centres: Callable[[Array], Floats]
    diagonal: Callable[[Array], Floats]
    gram: Callable[[Array], Floats]
    alpha: float
    factor: Floats  # R with RᵀR = K + α/w
    ones: Floats | None  # R⁻ᵀ·1, if there is an intercept

    @classmethod
    def of(cls, member: Member, least_alpha: float = 0.0) -> "Process":
        """`least_alpha` is a share of the kernel's mean diagonal."""
        features, weights = member.features, member.row_weights
        kernel = features if isinstance(features, SimilarityMap) else member.kernel
        assert kernel is not None and weights is not None
        Budget().require(12 * len(weights) ** 2, "The posterior of this kernel", "use predict_interval")
        with using_threads(None):
            gram = kernel.gram(kernel.centres)
            alpha = float(max(member.alpha.mean(), least_alpha * np.mean(gram.diagonal() * weights)))
            try:
                factor = cholesky(add_to_diagonal(gram, alpha / weights))
            except NotPositiveDefiniteError:
                raise RidgekitError(
                    "this kernel's α is too small for a posterior; use predict_interval"
                ) from None
        ones = (
            solve_upper(factor, np.ones(len(factor)), transposed=True)
            if member.solution.intercept.any()
            else None
        )
        if isinstance(kernel, SimilarityMap):
            return cls(kernel, kernel.diagonal, kernel.among, alpha, factor, ones)
        function, centres = kernel.function, kernel.centres
        return cls(
            lambda X: function.values(X, centres), function.diagonal, function.gram, alpha, factor, ones
        )

    def variance(self, X: Array) -> Floats:
        variances = []
        for rows in slices(max(X.shape[0], 1), block_rows(len(self.factor), least=1024)):
            with using_threads(None):
                explained, added = self._parts(X[rows])
            variances.append(self.diagonal(X[rows]) - row_squares(explained) + added**2)
        return np.asarray(np.concatenate(variances).clip(0)[:, None] / self.alpha)

    def root(self, X: Array) -> Floats:
        Budget().require(40 * X.shape[0] ** 2, f"A joint draw at {X.shape[0]:,} rows", "draw at fewer rows")
        explained, added = self._parts(X)
        values, vectors = np.linalg.eigh(self.gram(X) - explained @ explained.T + np.outer(added, added))
        root: Floats = vectors * np.sqrt(values.clip(0) / self.alpha)
        return root

    def _parts(self, X: Array) -> tuple[Floats, Floats]:
        """Roots of what the training rows explain, and of what not knowing the intercept adds back."""
        explained = solve_upper(self.factor, self.at_centres(X).T, transposed=True).T
        if self.ones is None:
            return explained, np.zeros(len(explained))
        return explained, (1 - explained @ self.ones) / np.linalg.norm(self.ones)
