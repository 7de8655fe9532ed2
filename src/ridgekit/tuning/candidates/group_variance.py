"""What the rows of a group add to an additive fit's variance by erring together."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.sources.source import sample_rows
from ridgekit.diagnostics.held_out_scores import per_row
from ridgekit.linalg.backend import Floats, Indices, to_numpy
from ridgekit.tuning.candidates.working_problem import SAMPLE_ROWS, WorkingProblem
from ridgekit.validation.outer_folds import row_units

MOST_GROUPS = 1000


@dataclass(frozen=True)
class GroupedPulls:
    """A sample of rows, sorted by group, with the held-out gradients by which they pull at the fit."""

    features: Floats  # centred
    pulls: Floats  # (rows, targets)
    starts: Indices  # of the groups
    factor: float  # from the sample's pairs of rows to the table's

    @classmethod
    def of(cls, working: WorkingProblem, held_out: Floats) -> "GroupedPulls | None":
        training, scores = working.training, per_row(held_out)
        if (units := row_units(training.block, training.validation)) is None or not units.any():
            return None
        count = int(units.max()) + 1
        rows = np.flatnonzero(within := np.isin(units, sample_rows(count, MOST_GROUPS, training.seed)))
        if not len(rows := rows[~np.isnan(scores[rows, 0])]):
            return None
        rows = rows[sample_rows(len(rows), SAMPLE_ROWS, training.seed)]
        block = training.block[rows := rows[np.argsort(units[rows], kind="stable")]]
        pulls = training.loss.gradient(to_numpy(block.y), scores[rows]) * to_numpy(block.weights)[:, None]
        sampled = len(rows) / within.sum() * len(units) / training.rows
        # A variance from few groups is itself uncertain, as Student's t allows for.
        factor = max(count / MOST_GROUPS, 1) / sampled**2 * (count + 1) / (count - 1)
        features = to_numpy(working.features(block.X)) - working.centre
        starts = np.flatnonzero(np.diff(units[rows], prepend=-1))
        return cls(features, pulls / (2 * working.alpha_units), starts, factor)

    def variance(self, responses: Floats, targets: slice) -> Floats:
        """Of some values, given their (features, values) `responses` to a pull on each feature."""
        moves, added = self.features @ responses, []
        for pulls in self.pulls[:, targets].T:
            own = moves * pulls[:, None]
            added.append((np.add.reduceat(own, self.starts) ** 2).sum(axis=0) - (own**2).sum(axis=0))
        return np.asarray(self.factor * np.column_stack(added).clip(0))
