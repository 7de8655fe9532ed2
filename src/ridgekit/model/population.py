"""What a model remembers of how its training rows were spread: summaries, and no row."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense


@dataclass(frozen=True)
class MadeUpRows:
    """Encoded rows, by their cells that are not 0."""

    count: int
    rows: Indices
    columns: Indices
    values: Floats

    def matrix(self, width: int, as_sparse: bool) -> Array:
        if as_sparse:
            from scipy.sparse import csr_array

            return csr_array((self.values, (self.rows, self.columns)), (self.count, width))
        matrix = np.zeros((self.count, width))
        matrix[self.rows, self.columns] = self.values
        return matrix


@dataclass(frozen=True)
class Histograms:
    """Of some training rows. The measured columns are the numbers and the dates, without their gaps."""

    rows: int
    means: Floats
    deviations: Floats
    gaps: Floats  # the share of the rows, for each column used
    edges: Floats  # (edges, measured columns)
    below: Floats  # the share of the values up to each edge
    common: Indices  # the encoded columns of common levels and terms
    having: Floats  # the share of the rows that have each of those


@dataclass(frozen=True)
class Population:
    background: MadeUpRows  # that explanations are measured against
    histograms: Histograms | None  # None for a sparse matrix


def flagged_gaps(encoding: Encoding, X: Array) -> Mask:
    """As (rows, columns used): the gaps of the columns that had some in training."""
    numbers, dates = len(encoding.fill), len(encoding.dates)
    flags = {place: column for column, place in enumerate(encoding.flagged.tolist(), numbers)}
    for place, date in enumerate(encoding.dates, numbers):
        if date.flagged:
            flags[place] = int(np.flatnonzero(encoding.owners == place)[-1])
    for place, (start, category) in enumerate(
        zip(encoding.level_starts, encoding.categories), numbers + dates
    ):
        if category.flagged:
            flags[place] = start + len(category.levels)
    gaps = np.zeros((X.shape[0], len(encoding.used)), dtype=bool)
    gaps[:, list(flags)] = dense(X[:, list(flags.values())]) > 0
    return gaps
