"""Measuring held-out predictions: (partitions, rows, targets), with NaN where a row was not tested."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.hashing import scramble
from ridgekit.data.rare_levels import lacks_levels
from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.class_probabilities import ENOUGH_ROWS, calibrated, nearest_mean
from ridgekit.diagnostics.discriminant import has_few_examples
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, double, to_numpy
from ridgekit.losses.loss import Loss
from ridgekit.model.logits import Calibration
from ridgekit.validation.splits import TRAINING_ROWS, Folds, Validation, held_out_means, stratified_folds

# A scorer such as R² means little on fewer rows, so smaller folds are scored together. So are folds that lack
# a class.
SMALLEST_SCORED_FOLD = 5
MOST_REPEATS = 10
INNER_FOLDS = 5
FLATTERING_CLASSES = 128

Scorer = Callable[[Array, Array, Floats | None, Array | None], float]
"""From actual values, predictions, weights and the classes to a score, higher for better.

With classes, the actual values are places among them and the predictions are logits.
"""


@dataclass(frozen=True)
class Tested:
    """The held-out predictions that exist, flat: a row comes once for each partition that tests it."""

    layers: Indices
    rows: Indices
    y: Floats
    weight: Floats

    @classmethod
    def of(cls, held_out: Floats, block: Block) -> "Tested":
        layers, rows = np.nonzero(~np.isnan(held_out[:, :, 0]))
        y = double(to_numpy(block.y))
        return cls(
            layers, rows, y if _is_everything(rows, held_out) else y[rows], to_numpy(block.weights)[rows]
        )

    def pick(self, held_out: Floats) -> Floats:
        return np.asarray(
            held_out[0] if _is_everything(self.rows, held_out) else held_out[self.layers, self.rows]
        )

    def placed(self, values: Floats, held_out: Floats) -> Floats:
        """The reverse of `pick`: values for the tested rows, laid out like `held_out`."""
        if _is_everything(self.rows, held_out):
            return values[None]
        layers = np.full(held_out.shape, np.nan)
        layers[self.layers, self.rows] = values
        return layers

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.weight @ values / self.weight.sum())


def _is_everything(rows: Indices, held_out: Floats) -> bool:
    """Then nothing needs copying, which counts with many rows and classes."""
    return len(held_out) == 1 and len(rows) == held_out.shape[1]


@dataclass(frozen=True)
class Scoring:
    """How one fit's held-out scores become errors."""

    dataset: Dataset
    validation: Validation
    loss: Loss
    scorer: Scorer | None
    intercept: bool
    seed: int
    has_logits: bool = False

    @property
    def block(self) -> Block:
        return self.dataset.source.resident.block

    def inner_folds(self) -> Indices:
        """Each row's fold, for judging what is itself learnt from held-out predictions."""
        validation, block = self.validation, self.block
        units = block.group if validation.units is None else validation.units
        classes = self.dataset.target.classes
        if units is None and classes is not None and has_few_examples(len(block), len(classes)):
            # A fold drawn by chance might hold every example of a class.
            return stratified_folds(class_numbers(block.y), INNER_FOLDS, self.seed)
        hashes = scramble(np.arange(len(block)) if units is None else units, self.seed)
        return (hashes % np.uint64(INNER_FOLDS)).astype(np.intp)

    def class_logits(
        self, tested: Tested, held_out: Floats, trusted: Mask | None = None, to_state: bool = False
    ) -> tuple[Calibration, Floats]:
        """The map from scores to logits, learnt on the `trusted` rows, and the held-out logits.

        An offset for each of many classes flatters the rows that it was fitted to. Where the resident rows
        are a sample, those get NaN in logits that are `to_state` the error.
        """
        scores = tested.pick(held_out)
        if self.validation is TRAINING_ROWS:
            calibration = nearest_mean(scores, class_numbers(tested.y), tested.weight)
            return calibration, calibration.logits(scores)
        if self.loss.gives_logits:
            return Calibration(np.array(1.0), np.zeros(1)), scores
        if self.intercept and not self.has_logits:
            # Holding a row out moves the intercept away from its class, which would give the class away.
            means = tested.pick(self._intercept_moves())
            scores = np.subtract(scores, means, out=means)
        else:
            scores = scores.copy()
        some: Array = slice(None) if trusted is None else trusted[tested.rows]
        is_sample = len(self.block) < self.dataset.source.count
        if apart := to_state and is_sample and trusted is None and scores.shape[1] >= FLATTERING_CLASSES:
            some = sample_rows(len(scores), min(ENOUGH_ROWS, len(scores) // 2), self.seed)
        counts = _as_counts(tested.weight[some], tested.rows[some], self.block.group)
        folds = self.inner_folds()[tested.rows]
        found = calibrated(
            scores[some],
            class_numbers(tested.y)[some],
            counts,
            folds[some],
            self.seed,
            self.has_logits,
            self.block.y,
        )
        if apart:
            scores[some] = np.nan
        return found.calibration, found.honest_logits(scores, folds)

    def _intercept_moves(self) -> Floats:
        block, units = self.block, self.validation.units
        weights, y = to_numpy(block.weights), to_numpy(block.y)
        moves = held_out_means(self.validation, block)
        moves -= weights @ y / weights.sum()
        # A sample's own means move further than those of all rows.
        share = len(block) / self.dataset.source.count
        if units is None:
            return np.multiply(moves, share, out=moves)
        # Undoing too much tells the class too. Rows without a level can hold the intercept in place.
        if lacks_levels(self.dataset.encoding, block.X):
            return 0 * moves
        # A model that can tell the units apart gives each one vote.
        weights = weights / np.bincount(units, weights)[units]
        evenly = held_out_means(self.validation, replace(block, weight=weights)) - weights @ y / weights.sum()
        return np.asarray(share * np.median([moves, evenly, 0 * moves], axis=0))

    def mean_losses(self, held_out: Floats) -> Floats:
        tested = Tested.of(held_out, self.block)
        return tested.mean(self.loss.value(tested.y, tested.pick(held_out)))

    def scores(self, held_out: Floats, per_target: bool) -> Floats:
        """The user's scorer, averaged over the folds: one value, or one for each target."""
        scorer, target, tested = self.scorer, self.dataset.target, Tested.of(held_out, self.block)
        assert scorer is not None
        pairs: list[tuple[Array, Array]]
        if target.classes is not None:
            pairs = [(class_numbers(tested.y), self.class_logits(tested, held_out)[1])]
        else:
            predicted = self.loss.link.mean(tested.pick(held_out))
            pairs = (
                list(zip(tested.y.T, predicted.T))
                if per_target or target.count == 1
                else [(tested.y, predicted)]
            )
        weighted, folds = self.block.weight is not None, self._scored_together(tested)
        table = np.array(
            [
                [
                    scorer(y[rows], f[rows], tested.weight[rows] if weighted else None, target.classes)
                    for y, f in pairs
                ]
                for rows in folds
            ]
        )
        if np.isnan(table).any():
            raise RidgekitError("the scorer gave NaN on held-out rows; use larger folds or another scorer")
        means: Floats = table.mean(axis=0)
        return means

    def _scored_together(self, tested: Tested) -> list[Indices]:
        everything = [np.arange(len(tested.rows))]
        if not isinstance(self.validation, Folds):
            return everything
        folds = [
            np.flatnonzero((tested.layers == layer) & test[tested.rows])
            for layer, partition in enumerate(self.validation.partitions)
            for _, test in partition.splits(self.block)
        ]
        folds = [rows for rows in folds if len(rows)]
        classes = self.dataset.target.classes
        whole = classes is None or all(
            len(set(class_numbers(tested.y[rows]))) == len(classes) for rows in folds
        )
        return folds if whole and min(map(len, folds)) >= SMALLEST_SCORED_FOLD else everything


def _as_counts(weight: Floats, rows: Indices, group: Indices | None) -> Floats:
    """Weights that sum to what the rows are worth as independent evidence. Small whole numbers count rows."""
    repeats = len(rows) / np.count_nonzero(np.bincount(rows))
    if group is not None:
        totals = np.bincount(np.unique(group[rows], return_inverse=True)[1], weight)
        # Groups are seldom wholly alike, so this lies between their number and that of their rows.
        worth = np.sqrt(totals.sum() ** 2 / (totals @ totals) * len(rows) / repeats)
    elif weight.mean() <= MOST_REPEATS and (weight == np.round(weight)).all():
        worth = weight.sum() / repeats
    else:
        worth = weight.sum() ** 2 / (weight @ weight) / repeats
    return np.asarray(weight * (worth / weight.sum()))


def only(held_out: Floats, rows: Mask | None) -> Floats:
    """With the other rows counted as not tested."""
    return held_out if rows is None else np.where(rows[:, None], held_out, np.nan)


def per_row(held_out: Floats) -> Floats:
    """Each row's mean over the partitions that test it."""
    if len(held_out) == 1:
        return np.asarray(held_out[0])
    counts = (~np.isnan(held_out)).sum(axis=0)
    return np.asarray(np.nansum(held_out, axis=0) / np.where(counts > 0, counts, np.nan))
