"""The promise that a prediction never falls, or never rises, with a column."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from ridgekit.bases.specs import Linear, Spline, Trees
from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Floats
from ridgekit.model.fence import Fence
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training


def directions(training: Training) -> Floats:
    """For each encoded column: 1 where the scores must not fall with it, −1 where not rise, and else 0."""
    encoding, given = training.dataset.encoding, training.settings.monotone
    signs = np.zeros(len(encoding.owners))
    if given is None:
        return signs
    if not isinstance(given, Mapping):
        raise RidgekitError(f"monotone must be a dict such as {{'price': -1}}, not {given!r}")
    names = encoding.inputs or encoding.used
    for key, sign in given.items():
        name = names[int(key)] if isinstance(key, Integral) and 0 <= int(key) < len(names) else key
        if name not in names:
            raise unknown("monotone column", key, names)
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, -1, 0):
            raise RidgekitError(f"monotone takes 1 or -1 for a column, but {key!r} has {sign!r}")
        if name not in encoding.used or not sign:
            continue
        if (place := encoding.used.index(name)) >= len(encoding.fill):
            raise RidgekitError(f"monotone needs columns of numbers, but {name!r} holds text or dates")
        signs[place] = float(sign)
    if signs.any():
        _check(training)
    return signs


def _check(training: Training) -> None:
    settings, target = training.settings, training.dataset.target
    if not all(isinstance(basis, Linear | Spline | Trees) for basis in settings.bases()):
        raise RidgekitError("monotone needs the linear, spline or tree basis, or 'auto'")
    if settings.has_own_penalty or not is_word(settings.solver, "auto"):
        raise RidgekitError("monotone needs the default solver, and no penalty of your own")
    if target.classes is not None and len(target.classes) > 2:
        raise RidgekitError(f"monotone needs a quantity or two classes, not {len(target.classes):,} classes")


def keeping_directions(training: Training, fence: Fence) -> Fence:
    """Without any slope past the training rows that would break the promise."""
    signs = np.tile(directions(training)[: len(fence.low)], 2)[:, None]
    straight, limited = (slopes * (slopes * signs >= 0) for slopes in (fence.straight, fence.limited))
    return replace(fence, straight=straight, limited=limited)
