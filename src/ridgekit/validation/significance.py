"""Telling a gain from noise."""

import numpy as np

from ridgekit.linalg.backend import Floats


def gains_clearly(gains: Floats, standard_errors: float) -> bool:
    """Whether the rows' mean gain exceeds so many of its standard errors."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))
