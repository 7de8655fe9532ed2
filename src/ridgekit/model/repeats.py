"""What a model knows of a row that it has seen before, in a table whose rows come again and again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.data.hashing import Hashes, row_hashes
from ridgekit.linalg.backend import Array, Floats, Indices, dense, is_sparse, like, scipy_module, to_numpy


@dataclass(frozen=True)
class Repeats:
    """A kernel of no width: a row that equals one of the `centres` gains its `coef`."""

    centres: Array  # distinct encoded rows
    coef: Floats

    def added_to(self, scores: Array, X: Array) -> Array:
        known, order = self._sorted_hashes
        rows = scipy_module("sparse").csr_array(X) if is_sparse(self.centres) else dense(to_numpy(X))
        places = known.searchsorted(hashes := row_hashes(rows)).clip(max=len(known) - 1)
        return scores + like(self.coef[order[places]] * (known[places] == hashes)[:, None], scores)

    @cached_property
    def _sorted_hashes(self) -> tuple[Hashes, Indices]:
        order = np.argsort(hashes := row_hashes(self.centres))
        return hashes[order], order
