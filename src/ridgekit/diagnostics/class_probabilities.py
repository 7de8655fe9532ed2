"""A multinomial logistic map from held-out scores to probabilities.

One temperature serves most tables. A matrix replaces it where it predicts better, as when least squares hides
a class that lies between two others. It has many slopes, so it is chosen and judged by folds of its own.
With two classes the line may bend: least squares estimates a probability, not a logit, so a straight line is
far too sure of the highest scores of a rare class.
"""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.sources.source import sample_rows
from ridgekit.diagnostics.class_likelihoods import Bent, Mixed, Scored, Tempered, likeliest
from ridgekit.diagnostics.discriminant import discriminants, has_few_examples, telling_directions
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, row_squares
from ridgekit.linalg.memory import block_rows, slices
from ridgekit.linalg.threads import parallel_map
from ridgekit.model.logits import Calibration
from ridgekit.validation.significance import gains_clearly

MOST_NUMBERS, ENOUGH_ROWS = 200_000, 5000
MOST_CLASSES_MIXED = 50
# The priors on the matrix's slopes, tried for as long as each predicts better than the one before.
MIXING_DEVIATIONS = (0.3, 2.0, 10.0)
# Nats by which the scores must beat the class shares before more is read into them.
SKILL = 8.0
CLEARLY, TELLING = 1.0, 3.0  # standard errors
# With fewer examples of a class, offsets and a matrix must prove their worth: fitted to noise, they cost
# accuracy and flatter the stated error.
FEW_EXAMPLES, NO_OFFSETS = 50, 1e-4
# At most this logit for a typical training row's own class, where the rows cannot tell how sure to be.
MARGIN = 2.0
# A bend needs this many examples of each class, and has to win these nats beyond what its prior costs.
FEWEST_TO_BEND, BEND_GAIN = 25, 1.5
# Where it may turn: quantiles of the scores, with both classes weighing the same.
BEND_QUANTILES = (0.05, 0.2, 0.5, 0.8, 0.95)
# For scores that are logits already: the deviations of the offsets from 0, and of the log temperature.
LOGIT_OFFSET_DEVIATION, LOGIT_TEMPERATURE_DEVIATION = 0.3, 0.3
# Nats that are not worth another step: for the temperature, and for each slope of a matrix or a bend.
NEGLIGIBLE, NEGLIGIBLE_PER_SLOPE = 1e-12, 1e-3


@dataclass(frozen=True)
class Calibrated:
    calibration: Calibration
    blind: tuple[Calibration, ...] = ()  # for a matrix: the same, learnt without each of the folds

    def honest_logits(self, scores: Floats, folds: Indices) -> Floats:
        """In place, as many rows of many classes are large."""

        def convert(rows: slice) -> None:
            part = scores[rows]
            if not self.blind:
                part[:] = self.calibration.logits(part)
            for fold, calibration in enumerate(self.blind):
                part[folds[rows] == fold] = calibration.logits(part[folds[rows] == fold])

        parts = slices(len(scores), block_rows(scores.shape[1]))
        parallel_map(convert, parts, len(parts) > 16)
        return scores


def calibrated(
    scores: Floats,
    classes: Indices,
    weight: Floats,
    folds: Indices,
    seed: int,
    are_logits: bool = False,
    near: Array = None,
) -> Calibrated:
    """The scores estimate ±1 codes, unless they `are_logits`: those change only as the rows demand.

    Many classes are worked on the device of `near`.
    """
    size = scores.shape[1]
    some = sample_rows(len(scores), max(MOST_NUMBERS // max(size, 10), ENOUGH_ROWS), seed)
    scores, shares = scores[some], weight[some] / weight[some].sum()
    if are_logits and size > 1:
        scores -= scores.mean(axis=1, keepdims=True)
    scores -= (centre := shares @ scores)
    spread = max(float((shares @ row_squares(scores) / size) ** 0.5), 1e-9)
    rows = Scored(scores := np.divide(scores.T, spread, order="C"), classes[some], weight[some])
    if are_logits:
        plain = Tempered(rows, LOGIT_OFFSET_DEVIATION, (np.log(spread), LOGIT_TEMPERATURE_DEVIATION), near)
        plain.prior_mean[1:] = centre
    else:
        plain = Tempered(rows, near=near)
    best = _best(plain, plain.prior_mean)
    temperature, offset, losses = np.exp(best[0]), best[1:], plain.losses(best)
    if size <= MOST_CLASSES_MIXED and has_few_examples(len(some), size) and not are_logits:
        simple = discriminants(rows, folds[some], int(folds.max()) + 1, losses, centre, spread)
        if simple:
            return Calibrated(simple[0], tuple(simple[1:]))
    elif 2 < size <= MOST_CLASSES_MIXED and plain(best)[0] < _loss_of_shares(rows) - SKILL:
        directions = telling_directions(rows)
        tempered = temperature * directions.T / row_squares(directions)
        mixing = _Mixing(rows, np.pad(tempered, ((0, 0), (1, 0))), directions, folds[some])
        if found := mixing.slopes(offset, losses, int(folds.max()) + 1):
            whole, *blind = (mixing.calibration(slopes, centre, spread) for slopes in found)
            return Calibrated(whole, tuple(blind))
    if size == 1 and (bent := _bent(rows, best, losses.sum(), centre, spread)):
        return Calibrated(bent)
    if rows.weight.sum() < FEW_EXAMPLES * max(size, 2) and not are_logits:
        # A sample holds too few rows of each of many classes to tell their shares.
        codes = centre if plain.in_single else 2 * np.bincount(rows.classes, shares, max(size, 2))[-size:] - 1
        scores += ((centre - codes) / spread)[:, None]
        level = Tempered(rows, NO_OFFSETS, near=near)
        alone = _best(level, level.prior_mean)
        # By Akaike's rule an offset must win a nat. One more keeps a single offset from winning by luck.
        if level.losses(alone).sum() < losses.sum() + max(size, 2):
            temperature, offset, centre = _doubted(rows, level, alone), 0 * offset, codes
    return Calibrated(Calibration(np.array(temperature / spread), offset - centre * temperature / spread))


def _bent(rows: Scored, straight: Floats, loss: float, centre: Floats, spread: float) -> Calibration | None:
    """None unless it clearly beats the `straight` line, whose `loss` is given."""
    totals = np.bincount(rows.classes, rows.weight, 2)
    if min(totals.min(), loss) < FEWEST_TO_BEND:
        return None
    balanced = rows.weight / totals[rows.classes]
    knots = np.quantile(rows.scores[0], BEND_QUANTILES, weights=balanced, method="inverted_cdf")
    # Rounded, so that none is a row's own score.
    function = Bent(rows, knots := np.unique(knots.round(2)))
    start = np.append(np.full(len(knots) + 1, straight[0]), np.exp(straight[0]) * knots[0] + straight[1])
    best = likeliest(function, start, NEGLIGIBLE_PER_SLOPE * start.size)
    if function(best)[0] > loss - BEND_GAIN:
        return None
    slopes = np.exp(best[:-1])
    bends = np.column_stack([best[-1] + slopes[0] * (knots - knots[0]), np.diff(slopes) / slopes[0]])
    return Calibration(
        np.array(slopes[0] / spread), best[-1] - slopes[0] * (knots[0] + centre / spread), bends
    )


def _best(function: Tempered, start: Floats) -> Floats:
    return likeliest(function, start, NEGLIGIBLE_PER_SLOPE * start.size if function.in_single else NEGLIGIBLE)


def _doubted(rows: Scored, level: Tempered, best: Floats) -> float:
    """A temperature without offsets that allows for half a mistake yet to be seen.

    Were a row of the next class, its loss would be higher by the temperature times its margin.
    """
    scores, each = rows.of_each_class, np.arange(len(rows.classes))
    margins = scores[rows.classes, each] - scores[(rows.classes + 1) % len(scores), each]
    level.cost_per_temperature = np.average(margins, weights=rows.weight) / 2
    return float(np.exp(_best(level, best)[0]))


def nearest_mean(scores: Floats, classes: Indices, weight: Floats) -> Calibration:
    """From the training rows' own scores, where none could be held out: the class whose mean is nearest.

    A class's centred score is its weight times the row's product with its mean. So the score of the mean
    itself gives its squared length, half of which the offset takes away.
    """
    totals = np.bincount(classes, weight)
    means = np.stack([np.bincount(classes, weight * column) for column in scores.T], axis=1) / totals[:, None]
    margin = min(np.log(len(classes)), MARGIN)
    if len(totals) == 2:
        slope = _slope(margin, (means[1, 0] - means[0, 0]) / 2)
        return Calibration(np.array(slope), -slope * means.mean(axis=0))
    centre = totals @ means / totals.sum()
    lengths = (means.diagonal() - centre) / totals
    slopes = _slope(margin + 2 * np.log(len(totals) - 1), lengths.mean())
    matrix = np.diag(slopes / totals) if np.ptp(totals) else np.array(slopes / totals[0])
    return Calibration(matrix, -slopes * (centre / totals + lengths / 2))


def _slope(logit: float, score: float) -> float:
    """Flat where the features do not tell the classes apart."""
    return logit / score if score > 1e-14 else 0.0


@dataclass(frozen=True)
class _Mixing:
    rows: Scored
    usual: Floats  # the slopes that amount to the temperature
    directions: Floats
    folds: Indices

    def slopes(self, offset: Floats, plain_losses: Floats, fold_count: int) -> list[Floats]:
        """Those of all rows, then those without each fold; or none, if the temperature does as well."""
        # With less than a nat left for each slope to win, the folds could only chase noise.
        if not 0 < len(self.directions) * (len(offset) - 1) < plain_losses.sum() or not np.ptp(self.folds):
            return []
        blind = [np.pad(offset[:, None], ((0, 0), (0, len(self.directions))))] * fold_count
        chosen, lowest = 0.0, np.full(len(plain_losses), np.inf)
        for deviation in MIXING_DEVIATIONS:
            tried = [self._fitted(self.folds != fold, deviation, start) for fold, start in enumerate(blind)]
            losses = self._held_out_losses(tried)
            if losses.sum() >= lowest.sum():
                break
            blind, chosen, lowest = tried, deviation, losses
        # The offsets were fitted to these very rows, which flatters them by about a nat each.
        bar = TELLING if len(lowest) < FEW_EXAMPLES * len(offset) else CLEARLY
        if not gains_clearly(plain_losses + len(offset) / len(lowest) - lowest, bar):
            return []
        return [self._fitted(self.folds >= 0, chosen, np.mean(blind, axis=0)), *blind]

    def calibration(self, slopes: Floats, centre: Floats, spread: float) -> Calibration:
        matrix = ((self.usual + slopes)[:, 1:] @ self.directions).T / spread
        return Calibration(matrix, slopes[:, 0] - centre @ matrix)

    def _fitted(self, chosen: Mask, deviation: float, start: Floats) -> Floats:
        function = Mixed(self.rows[chosen], self.usual, self.directions, deviation)
        return likeliest(function, start, NEGLIGIBLE_PER_SLOPE * start.size)

    def _held_out_losses(self, blind: list[Floats]) -> Floats:
        losses = np.empty(len(self.folds))
        for fold, slopes in enumerate(blind):
            rows = self.rows[self.folds == fold]
            logits = Mixed(rows, self.usual, self.directions, 1.0).logits(slopes)
            losses[self.folds == fold] = rows.loss(logits)[0]
        return losses


def _loss_of_shares(rows: Scored) -> float:
    totals = np.bincount(rows.classes, rows.weight)
    return float(-totals @ np.log(np.maximum(totals / totals.sum(), 1e-300)))
