"""A fitted additive model as a cubic on each piece, so that a few rows cost no call for each curve."""

from dataclasses import replace

import numpy as np

from ridgekit.bases.b_splines import DEGREE, Curve, SplineMap
from ridgekit.linalg.backend import Array, Floats, double

# With more rows, the calls no longer count.
FEW_ROWS = 32


class SplineSum:
    """`features(X) @ coef`, for rows on the host."""

    def __init__(self, features: SplineMap, coef: Floats) -> None:
        self._inputs, self._slopes = features.inputs, coef[: features.inputs.size]
        fitted = [replace(curve, mixing=curve.mixing @ own) for curve, own in features.by_curve(coef)]
        self._cycles = [one for one in fitted if not isinstance(one, Curve)]
        pieces = [_pieces(one) for one in fitted if isinstance(one, Curve)]
        none = np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty((0, DEGREE + 1, coef.shape[1]))
        self._columns, self._starts, self._lengths, cubics = map(np.concatenate, zip(none, *pieces))
        # Every piece adds its rise so far, so none has to be looked for.
        self._constant = sum(own[0, 0] for *_, own in pieces)
        self._rises = cubics[:, 1:].reshape(-1, coef.shape[1])

    def __call__(self, X: Array) -> Floats:
        inputs = double(self._inputs(X))
        along = ((inputs.take(self._columns, axis=1) - self._starts) / self._lengths).clip(0.0, 1.0)
        powers = np.stack([along, squares := along * along, squares * along], axis=-1)
        scores = powers.reshape(len(inputs), len(self._rises)) @ self._rises + self._constant
        return np.asarray(sum((cycle(inputs) for cycle in self._cycles), scores + inputs @ self._slopes))


def _pieces(curve: Curve) -> tuple[Array, Floats, Floats, Floats]:
    """Each piece's column, start and length, and the cubic through four of its values, from 0 to 1."""
    knots, along = np.unique(curve.knots), np.linspace(0, 1, DEGREE + 1)
    starts, lengths = knots[:-1], np.diff(knots)
    values = replace(curve, column=0)((starts[:, None] + lengths[:, None] * along).reshape(-1, 1))
    cubics = np.linalg.inv(np.vander(along, increasing=True)) @ values.reshape(len(starts), len(along), -1)
    return np.full(len(starts), curve.column), starts, lengths, cubics
