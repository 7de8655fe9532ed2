"""Telling a gain from noise."""

import numpy as np

from ridgekit.linalg.backend import Floats, Indices


def gains_clearly(gains: Floats, standard_errors: float) -> bool:
    """Whether the rows' mean gain exceeds so many of its standard errors."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def row_worth(residuals: Floats, units: Indices | None) -> float:
    """What a row is worth as evidence, by the correlation of the residuals' ranks within units."""
    if units is None:
        return 1.0
    ranks = residuals.argsort().argsort() - (len(residuals) - 1) / 2
    return float(1 / max((np.bincount(units, ranks) ** 2).sum() / max(ranks @ ranks, 1e-300), 1))
