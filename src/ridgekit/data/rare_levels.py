"""Levels that only one or two rows have. A name and a coefficient would give those rows away."""

from dataclasses import replace

import numpy as np

from ridgekit.data.column_kinds import FEWEST_ROWS_TO_JUDGE
from ridgekit.data.encoding import Encoding
from ridgekit.data.frames import Labels
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.linalg.backend import Array, Indices, Mask, to_numpy

FEWEST_LEVEL_ROWS = 3
# So few levels are treatments or kinds rather than people, and an experiment may have two rows of each.
FEW_LEVELS = 20
EVIDENCE = 2.0  # standard errors
ALL_RARE = "every value is rare, like an identifier"


def fewest_rows(counts: Indices) -> int:
    """That a level needs in order to be kept: two, or three where most levels have no more, as people do."""
    if counts.sum() < FEWEST_ROWS_TO_JUDGE:
        return 1
    return FEWEST_LEVEL_ROWS if len(counts) > FEW_LEVELS and np.median(counts) < FEWEST_LEVEL_ROWS else 2


def rare_levels_tell(labels: Labels, targets: Array | Labels) -> bool:
    """Whether the column has rare levels, and the rows of its small levels have like targets."""
    counts = np.bincount(codes := labels.codes + 1) * (np.arange(codes.max() + 1) > 0)
    small, present = (counts > 1) & (counts < FEWEST_ROWS), counts[counts > 0]
    if not small.any() or present.min() >= fewest_rows(present):
        return False
    rows = np.flatnonzero(small[codes])
    if isinstance(targets, Labels):
        scores = 1.0 * (targets.codes[rows] == np.bincount(targets.codes[rows]).argmax())
    else:
        scores = np.searchsorted(np.sort(values := to_numpy(targets[:, 0])[rows]), values)
    scores = scores - scores.mean()
    products = (np.bincount(codes[rows], scores) ** 2).sum() - scores @ scores
    return bool(products > EVIDENCE * scores.var() * np.sqrt(2 * counts[small] @ (counts[small] - 1)))


def without_rare_levels(encoding: Encoding, filled: Indices) -> tuple[Encoding, Mask]:
    """With the encoded columns that stay. `filled` has the count of rows for each of them."""
    kept, categories, left_out = np.ones(len(filled), dtype=bool), [], dict(encoding.left_out)
    for start, category in zip(encoding.level_starts, encoding.categories):
        counts = filled[start : start + len(category.levels)]
        common = kept[start : start + len(counts)] = counts >= fewest_rows(counts)
        levels = tuple(level for level, stays in zip(category.levels, common) if stays)
        if levels or category.pooled:
            categories.append(replace(category, levels=levels))
        else:
            kept[start : start + category.size], left_out[category.name] = False, ALL_RARE
    return replace(encoding, categories=tuple(categories), left_out=left_out), kept


def lacks_levels(encoding: Encoding, X: Array) -> bool:
    """Whether some of the encoded rows are 0 in all columns of a category, as those of a rare level are."""
    spans = zip(encoding.level_starts, encoding.categories)
    return any(X[:, start : start + category.size].sum() < X.shape[0] for start, category in spans)
