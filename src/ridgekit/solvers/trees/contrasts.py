"""Pairs of columns that rise together. Trees split on one column at a time, and so miss how two compare."""

import numpy as np

from ridgekit.linalg.backend import Floats, Indices, Mask

PROBED_ROWS, FEWEST_VALUES = 2000, 20
LEAST_CORRELATION, MOST_PAIRS = 0.7, 100


def close_pairs(X: Floats, usable: Mask) -> Indices:
    """As (pairs, 2), the closest in rank first. There are no more of them than usable columns."""
    sample = X[:: len(X) // PROBED_ROWS + 1]
    ordered = np.sort(sample, axis=0)
    columns = np.flatnonzero(usable & ((np.diff(ordered, axis=0) > 0).sum(axis=0) >= FEWEST_VALUES))
    if len(columns) < 2:
        return np.empty((0, 2), np.intp)
    ranks = np.array([np.searchsorted(ordered[:, column], sample[:, column]) for column in columns])
    pairs = np.transpose(np.triu_indices(len(columns), 1))
    correlations = np.corrcoef(ranks)[tuple(pairs.T)]
    closest = np.argsort(-correlations, kind="stable")[: min(len(columns), MOST_PAIRS)]
    return np.asarray(columns[pairs[closest[correlations[closest] > LEAST_CORRELATION]]])
