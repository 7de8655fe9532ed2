"""Columns that give each row a whole number of its own: identifiers, and counters of the rows."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.hashing import Hashes, absorb
from ridgekit.linalg.backend import Array, Floats

SAMPLED_ROWS = 5000
# A counter fills this much of its range, even after some rows were dropped or set aside for a test.
DENSITY = 0.7
# A short run that starts higher than this is more likely years, ages or doses.
HIGHEST_START, LONG_RUN = 5, 500
CLEARLY = 3.3  # standard errors
MOST_TARGETS = 5


@dataclass(frozen=True)
class Numbering:
    """The range of such a column, and a sample of rows. The hashes of its values pick the sample, so it is
    the same however the table is cut."""

    count: int
    low: float
    high: float
    hashes: Hashes
    values: Floats
    targets: Floats  # (rows, targets); for classes, one column with a number for each class
    others: dict[str, Floats]  # some numeric columns

    @classmethod
    def of(cls, values: Floats, targets: Floats, others: dict[str, Floats]) -> "Numbering | None":
        ordered = np.sort(values)
        if not (are_whole(ordered) and np.diff(ordered).all()):
            return None
        hashes = absorb(np.zeros(len(values), np.uint64), values)
        return cls(len(values), ordered[0], ordered[-1], hashes, values, targets, others)._sampled()

    def merge(self, other: "Numbering") -> "Numbering | None":
        if np.isin(self.hashes, other.hashes).any():
            return None
        shared = [name for name in self.others if name in other.others]
        return Numbering(
            self.count + other.count,
            min(self.low, other.low),
            max(self.high, other.high),
            np.concatenate([self.hashes, other.hashes]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.targets, other.targets]),
            {name: np.concatenate([self.others[name], other.others[name]]) for name in shared},
        )._sampled()

    @property
    def counts_rows(self) -> bool:
        starts_low = 0 <= self.low <= HIGHEST_START
        return self.count >= DENSITY * (self.high - self.low + 1) and (starts_low or self.count >= LONG_RUN)

    @property
    def sorts_target(self) -> bool:
        steps = np.diff(self.targets[:, 0])
        return bool((steps >= 0).all() or (steps <= 0).all())

    def explains_target(self, classes: bool, ignored: list[str]) -> bool:
        """Whether what the other numbers leave of the target drifts, or runs in waves, along this one."""
        targets = self.targets
        if classes:
            labels, sizes = np.unique(targets, return_counts=True)
            if np.count_nonzero(np.diff(targets[:, 0])) < len(labels):
                # The table was sorted by class and then numbered, which tells nothing about a new row.
                return False
            targets = 1.0 * (targets == labels[np.argsort(-sizes)[: min(len(labels) - 1, MOST_TARGETS)]])
        others = [column for name, column in self.others.items() if name not in ignored][: len(targets) // 4]
        design = _standardised(np.column_stack([np.zeros(len(targets)), *others]))
        left = _standardised(np.column_stack([self.values, targets]))
        left -= design @ np.linalg.lstsq(design, left)[0]
        left *= left.std(axis=0) > 1e-6
        residuals = left[:, 1:].clip(*np.quantile(left[:, 1:], [0.01, 0.99], axis=0))
        # Their size shows a column that matters only together with another.
        series = _standardised(np.hstack([residuals, np.abs(residuals)]))
        drift, waves = (
            (_standardised(left[:, :1]) * series).mean(axis=0),
            (series[1:] * series[:-1]).mean(axis=0),
        )
        correlation = max(np.abs(drift).max(), waves.max())
        return bool(correlation**2 * (len(series) - design.shape[1] - 1) > CLEARLY**2 * (1 - correlation**2))

    def _sampled(self) -> "Numbering":
        rows = np.argpartition(self.hashes, min(SAMPLED_ROWS, len(self.hashes) - 1))[:SAMPLED_ROWS]
        rows = rows[np.argsort(self.values[rows])]
        others = {name: column[rows] for name, column in self.others.items()}
        return Numbering(
            self.count, self.low, self.high, self.hashes[rows], self.values[rows], self.targets[rows], others
        )


def are_whole(values: Floats) -> Array:
    """For each column."""
    return ((values == np.round(values)) & np.isfinite(values)).all(axis=0)


def _standardised(columns: Floats) -> Floats:
    """With zeros for gaps, and for a column that does not vary."""
    present = np.isfinite(columns)
    values = np.where(present, columns, 0.0).astype(np.float64)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    centred = (values - values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)) * present
    spread = centred.std(axis=0)
    return np.asarray(centred / np.where(spread > 1e-14, spread, np.inf))
