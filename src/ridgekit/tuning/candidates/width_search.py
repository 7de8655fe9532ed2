"""The search for one width, or for one factor on all widths."""

from collections.abc import Callable

import numpy as np

HALVINGS, DOUBLINGS, REFINEMENTS, PATIENCE = 12, 6, 2, 3


def search_scale(merit: Callable[[float], float], start: float) -> float:
    """Halves and doubles from `start` while that may still help, then splits the gaps beside the best."""
    tried = {0.0: merit(start)}

    def best() -> float:
        return min(tried, key=lambda power: (tried[power], -power))

    for direction, most in ((-1, HALVINGS), (1, DOUBLINGS)):
        for power in direction * np.arange(1.0, most + 1):
            tried[power] = merit(start * 2**power)
            # Fine structure looks like noise until the width is small enough, so only a clear rise stops the
            # way down.
            clearly_worse = (
                direction > 0 or tried[power] > 1.05 * tried[best()] > 0 or abs(power - best()) > 2 * PATIENCE
            )
            if abs(power - best()) >= PATIENCE - 1 and (power - best()) * direction > 0 and clearly_worse:
                break
    for gap in 0.5 ** np.arange(1, REFINEMENTS + 1):
        tried |= {power: merit(start * 2**power) for power in (best() - gap, best() + gap)}
    return float(start * 2 ** best())
