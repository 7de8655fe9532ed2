"""Levels that only one or two rows have. A model keeps them only where prediction needs them."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ridgekit.data.column_kinds import FEWEST_ROWS_TO_JUDGE
from ridgekit.data.encoding import Encoding
from ridgekit.data.frames import Labels
from ridgekit.data.terms import FEWEST_ROWS
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, to_numpy

FEWEST_LEVEL_ROWS = 3
# So few levels are treatments or kinds rather than people, and an experiment may have two rows of each.
FEW_LEVELS = 20
EVIDENCE = 2.0  # standard errors
MANY_RARE = 0.02  # of the rows
ROWS_PER_NUMBER, MOST_TARGETS = 5, 100
ALL_RARE = "every value is rare, like an identifier"


def fewest_rows(counts: Indices) -> int:
    """That a level needs in order to be kept: two, or three where most levels have no more, as people do."""
    if counts.sum() < FEWEST_ROWS_TO_JUDGE:
        return 1
    return FEWEST_LEVEL_ROWS if len(counts) > FEW_LEVELS and np.median(counts) < FEWEST_LEVEL_ROWS else 2


def has_many_rare(counts: Indices) -> bool:
    """Where their targets cannot be compared, so many rows are taken to be needed."""
    return bool(counts[counts < fewest_rows(counts)].sum() > MANY_RARE * counts.sum())


def rare_levels_tell(labels: Labels, targets: Array | Labels, numbers: Array) -> bool:
    """Whether the rows of a small level have like targets, beyond what a line in the `numbers` explains."""
    counts = np.bincount(codes := labels.codes + 1) * (np.arange(codes.max() + 1) > 0)
    if not (small := (counts > 1) & (counts < FEWEST_ROWS)).any():
        return False
    rows = np.flatnonzero(small[codes])
    if isinstance(targets, Labels):
        commonest = np.argsort(-np.bincount(targets.codes[rows]))[:MOST_TARGETS]
        scores = _centred(targets.codes[rows, None] == commonest)
    else:
        scores = _centred(to_numpy(targets[rows, :MOST_TARGETS]))
    if ROWS_PER_NUMBER * numbers.shape[1] < len(rows):
        known = _centred(numbers[rows])
        scores -= known @ np.linalg.lstsq(known, scores)[0]
    ranks = _centred(np.column_stack([np.searchsorted(np.sort(one), one) for one in scores.T]))
    products = np.array([(np.bincount(codes[rows], one) ** 2).sum() - one @ one for one in ranks.T])
    by_chance = ranks.var(axis=0) * np.sqrt(2 * counts[small] @ (counts[small] - 1))
    return bool((products > np.sqrt(EVIDENCE**2 + 2 * np.log(len(products))) * by_chance).any())


def _centred(values: Array) -> Floats:
    """With 0 in the gaps, and at most 1 in size."""
    centred = (masked := np.ma.masked_invalid(values.astype(np.float64))) - masked.mean(axis=0)
    return np.asarray((centred / np.abs(centred).max(axis=0)).filled(0.0))


def without_rare_levels(encoding: Encoding, filled: Indices) -> tuple[Encoding, Mask]:
    """With the encoded columns that stay. `filled` has the count of rows for each of them."""
    kept, categories = np.ones(len(filled), dtype=bool), []
    for start, category in zip(encoding.level_starts, encoding.categories):
        counts = filled[start : start + len(category.levels)]
        common = kept[start : start + len(counts)] = (counts >= fewest_rows(counts)) | has_many_rare(counts)
        categories.append(replace(category, levels=tuple(compress(category.levels, common))))
    return replace(encoding, categories=tuple(categories)), kept


def lacks_levels(encoding: Encoding, X: Array) -> bool:
    """Whether some of the encoded rows are 0 in all columns of a category, as those of a rare level are."""
    spans = zip(encoding.level_starts, encoding.categories)
    return any(X[:, start : start + category.size].sum() < X.shape[0] for start, category in spans)
