"""Nyström's approximation of a kernel, for a solver that wants products with its matrix among the rows."""

from dataclasses import dataclass

import numpy as np

from ridgekit.bases.kernel_functions import Convert
from ridgekit.linalg.backend import Array, Floats, join, to_numpy
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.solvers.kernel_ridge import Whitened
from ridgekit.solvers.solver import Solution


@dataclass(frozen=True)
class ProjectedKernel:
    """k(x, z) = `features`(x)·`features`(z)"""

    features: Whitened
    centres: Array  # the rows, as an exact kernel would have them

    def gram_factors(self, X: Array, convert: Convert) -> list[Array]:
        features = join([convert(self.features(X[part])) for part in self._parts])
        return [features, features.T]

    def with_trend(self, dual: Floats) -> Floats:
        """The coefficients of the underlying kernel's features, from those of the rows."""
        coef = sum(to_numpy(self.features(self.centres[part])).T @ dual[part] for part in self._parts)
        return self.features.on_kernel(Solution(np.asarray(coef), dual[0])).coef

    @property
    def _parts(self) -> list[slice]:
        return slices(self.centres.shape[0], block_rows(self.features.size, least=1024))
