"""Pairs of columns that rise together. Trees split on one column at a time, and so miss how two compare."""

import numpy as np

from ridgekit.linalg.backend import Floats, Indices, Mask

FEWEST_VALUES, LEAST_CORRELATION, MOST_PAIRS = 4, 0.3, 100
NO_PAIRS = np.empty((0, 2), np.intp)


def close_pairs(sample: Floats, usable: Mask) -> Indices:
    """As (pairs, 2), the closest in rank first. There are no more of them than usable columns."""
    ordered = np.sort(sample, axis=0)
    values = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    if len(columns := np.flatnonzero(usable & (values >= FEWEST_VALUES))) < 2:
        return NO_PAIRS
    ranks = np.array([np.searchsorted(ordered[:, column], sample[:, column]) for column in columns])
    pairs = np.transpose(np.triu_indices(len(columns), 1))
    correlations = np.corrcoef(ranks)[tuple(pairs.T)]
    closest = np.argsort(-correlations, kind="stable")[: min(len(columns), MOST_PAIRS)]
    return np.asarray(columns[pairs[closest[correlations[closest] > LEAST_CORRELATION]]])
