"""How the default goes on past the training rows, where curves cannot be trusted."""

from collections.abc import Callable
from dataclasses import dataclass

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.linalg.backend import Array, Floats, double, is_sparse, join, like, scipy_module


@dataclass(frozen=True)
class Fence:
    """Rows are moved inside the fence, and slopes cover the rest of the way.

    The slopes have a row for each column's lower side, and then one for each upper side.
    """

    low: Floats
    high: Floats
    straight: Floats  # (2·columns, targets): slopes that go on for ever
    limited: Floats  # the same for those that stop after one more width of the fence

    def split(self, X: Array) -> tuple[Array, Array]:
        """The rows moved inside the fence, and the rest of the way."""
        if is_sparse(X) and len(self.low) == X.shape[1] and ((self.low <= 0) & (self.high >= 0)).all():
            inside = _clipped(X, self.low, self.high)
            return inside, X - inside
        columns = double(leading_columns(X, len(self.low)))
        inside = _clipped(columns, self.low, self.high)
        if len(self.low) == X.shape[1]:
            return inside, columns - inside
        rest, sparse = X[:, len(self.low) :], scipy_module("sparse")
        if is_sparse(X):
            return sparse.hstack([sparse.csr_array(inside), rest], format="csr"), columns - inside
        return join([inside, rest], axis=1), columns - inside

    def continued(self, beyond: Array) -> Array:
        """What the rest of the way adds to the scores."""
        widths = self.high - self.low
        straight = _by_side(beyond) @ like(self.straight, beyond)
        return straight + _by_side(_clipped(beyond, -widths, widths)) @ like(self.limited, beyond)

    def around(self, scores_inside: Callable[[Array], Array], X: Array) -> Array:
        """The scores of any rows, from a function that gives those of rows inside the fence."""
        inside, beyond = self.split(X)
        scores = scores_inside(inside)
        rows = beyond.indptr[1:] > beyond.indptr[:-1] if is_sparse(beyond) else beyond.any(1)
        if rows.any():
            scores[rows] += self.continued(beyond[rows])
        return scores


def _clipped(X: Array, low: Floats, high: Floats) -> Array:
    """For a sparse matrix, 0 has to lie between the ends."""
    if not is_sparse(X):
        return X.clip(like(low, X), like(high, X))
    return type(X)((X.data.clip(low[X.indices], high[X.indices]), X.indices, X.indptr), X.shape)


def _by_side(beyond: Array) -> Array:
    if is_sparse(beyond):
        return scipy_module("sparse").hstack([beyond.minimum(0), beyond.maximum(0)], format="csr")
    return join([beyond.clip(max=0), beyond.clip(min=0)], axis=1)
