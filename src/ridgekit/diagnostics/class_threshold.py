"""Which of two classes is the one sought, and above which probability the second is predicted."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ridgekit.data.frames import loose_text
from ridgekit.data.targets import Target
from ridgekit.errors import RidgekitError, listed
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.model.class_measures import Ranking
from ridgekit.model.logits import EVEN, Calibration, logit

RARE = 1 / 3
AFFIRMING = ("1", "y", "yes", "positive")

# Each takes the weights flagged rightly and wrongly, and then all of the positive class and of the other.
MEASURES: dict[str, Callable[[Floats, Floats, float, float], Floats]] = {
    "f1": lambda right, wrong, own, others: 2 * right / (right + wrong + own),
    "f2": lambda right, wrong, own, others: 5 * right / (right + wrong + 4 * own),
    "balanced_accuracy": lambda right, wrong, own, others: (1 + right / own - wrong / others) / 2,
    "accuracy": lambda right, wrong, own, others: (right + others - wrong) / (own + others),
}


def check_threshold(setting: Any, target: Target) -> None:
    is_probability = isinstance(setting, Real) and 0 < float(setting) < 1
    if not is_probability and not (isinstance(setting, str) and setting in MEASURES):
        raise RidgekitError(
            f"threshold must be a probability between 0 and 1 or one of {listed(MEASURES)}, not {setting!r}"
        )
    if setting != EVEN and (target.classes is None or target.count > 1):
        raise RidgekitError("a threshold needs a target of exactly two classes; leave it out")


def with_threshold(
    calibration: Calibration, setting: Any, target: Target, logits: Floats, actual: Indices, weight: Floats
) -> Calibration:
    """A measure's name is tuned on the held-out `logits`."""
    if target.count > 1:
        return calibration
    positive = _positive(target, float(np.average(actual, weights=weight)))
    if isinstance(setting, str):
        best = _best(Ranking.of_two(logits, actual, weight, positive), setting)
        setting = best if positive else round(1 - best, 12)
    return replace(calibration, threshold=float(setting), positive=positive)


def _positive(target: Target, second_share: float) -> int:
    """The second, as 1 or True is. Names are sorted by chance, so a rare 'fraud' goes before 'genuine'."""
    second = np.asarray(target.classes).tolist()[1]
    return int(not isinstance(second, str) or loose_text(second) in AFFIRMING or second_share <= 1 - RARE)


def _best(ranking: Ranking, measure: str) -> float:
    """Among probabilities of three digits; of several that do equally well, the middle one."""
    own, others = ranking.own.sum(), ranking.others.sum()
    if not own * others:
        raise RidgekitError(
            f"the held-out rows lack a class, so {measure!r} cannot be tuned; give a probability"
        )
    low = np.outer(10.0 ** np.arange(-9, -2), np.arange(100, 1000)).ravel()
    grid = np.unique(np.append(low[low <= EVEN], 1 - low[low <= EVEN]).round(12))
    values = MEASURES[measure](*ranking.above(logit(grid)), own, others)
    best = grid[values >= values.max() - 1e-12]
    return float(best[len(best) // 2])
