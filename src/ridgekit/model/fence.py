"""How the default goes on past the training rows, where curves cannot be trusted."""

from dataclasses import dataclass

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.linalg.backend import Array, Floats, double, join, like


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
        columns = double(leading_columns(X, len(self.low)))
        inside = columns.clip(like(self.low, columns), like(self.high, columns))
        if len(self.low) == X.shape[1]:
            return inside, columns - inside
        from scipy import sparse

        return sparse.hstack(
            [sparse.csr_array(inside), X[:, len(self.low) :]], format="csr"
        ), columns - inside

    def continued(self, beyond: Array) -> Array:
        """What the rest of the way adds to the scores."""
        widths = like(self.high - self.low, beyond)
        straight = _by_side(beyond) @ like(self.straight, beyond)
        return straight + _by_side(beyond.clip(-widths, widths)) @ like(self.limited, beyond)


def _by_side(beyond: Array) -> Array:
    return join([beyond.clip(max=0), beyond.clip(min=0)], axis=1)
