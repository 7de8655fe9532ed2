"""Levels of one or two rows. Where there are many, they may be people, and must earn their place."""

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.frames import Labels
from ridgekit.linalg.backend import Array, Floats, Indices, to_numpy

FEWEST_LEVEL_ROWS = 3
# Fewer are kinds rather than people. Without columns of their own, so few rows would also set the intercept.
MANY_RARE = 20
EVIDENCE = 2.0  # standard errors
ROWS_PER_LEVEL, ROWS_PER_NUMBER, MOST_TARGETS = 20, 5, 100
ALL_RARE = "every value is rare, like an identifier"


def levels_tell(labels: Labels, targets: Array | Labels, numbers: Array) -> bool:
    """Whether the rows of a level have like targets, beyond what a line in the `numbers` explains."""
    rows = _compared_rows(labels.codes)
    if not len(codes := labels.codes[rows]):
        return False
    if isinstance(targets, Labels):
        commonest = np.argsort(-np.bincount(targets.codes[rows]))[:MOST_TARGETS]
        scores = _centred(targets.codes[rows, None] == commonest)
    else:
        scores = _centred(to_numpy(targets[rows, :MOST_TARGETS]))
    if ROWS_PER_NUMBER * numbers.shape[1] < len(rows):
        known = _centred(numbers[rows])
        scores -= known @ np.linalg.lstsq(known, scores)[0]
    ranks = _centred(np.column_stack([np.searchsorted(np.sort(one), one) for one in scores.T]))
    products = np.array([(np.bincount(codes, one) ** 2).sum() - one @ one for one in ranks.T])
    by_chance = ranks.var(axis=0) * np.sqrt(2 * (counts := np.bincount(codes)) @ (counts - 1))
    return bool((products > np.sqrt(EVIDENCE**2 + 2 * np.log(len(products))) * by_chance).any())


def lacks_levels(encoding: Encoding, X: Array) -> bool:
    """Whether some of the encoded rows are 0 in all columns of a category, as those of a rare level are."""
    spans = zip(encoding.level_starts, encoding.categories)
    return any(X[:, start : start + category.size].sum() < X.shape[0] for start, category in spans)


def _compared_rows(codes: Indices) -> Indices:
    """The first few of each level that has several."""
    ordered = codes[order := np.argsort(codes, kind="stable")]
    earlier = np.arange(len(codes)) - np.searchsorted(ordered, ordered)
    has_several = np.bincount(codes + 1)[ordered + 1] > 1
    return np.asarray(order[(ordered >= 0) & has_several & (earlier < ROWS_PER_LEVEL)])


def _centred(values: Array) -> Floats:
    """With 0 in the gaps, and at most 1 in size."""
    centred = (masked := np.ma.masked_invalid(values.astype(np.float64))) - masked.mean(axis=0)
    return np.asarray((centred / np.abs(centred).max(axis=0)).filled(0.0))
