"""The error that a model states, and its baseline's on the same rows."""

from dataclasses import dataclass

import numpy as np

from ridgekit.bases.feature_maps import leading_columns
from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.baseline import baseline_on, baseline_on_source
from ridgekit.diagnostics.class_threshold import with_threshold
from ridgekit.diagnostics.held_out_sample import HeldOutSample
from ridgekit.diagnostics.held_out_scores import Tested, only, per_row
from ridgekit.diagnostics.steadied_error import fitted_scores, steadied_errors
from ridgekit.linalg.backend import Floats, Indices, Mask, row_squares
from ridgekit.model.logits import Calibration
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training
from ridgekit.validation.splits import Folds

# The error on all rows is optimistic. Where it is still this much higher, the blind rows were lucky.
LUCKY = 1.1
TUNED_ROWS, LEAST_ALLOWANCE, MOST_COLUMNS = 2.0, 0.05, 1000


@dataclass(frozen=True)
class StatedError:
    errors: Floats
    baseline_errors: Floats
    rows: Mask | None  # that both rest on, if not every tested one
    predicted: Floats  # each row's held-out value on the target's scale, or its logits
    calibration: Calibration | None = None
    fitted: Floats | None = None  # the model's scores for its own rows, where one sample was held out


def stated_error(training: Training, selection: Selection) -> StatedError:
    held_out, rows = selection.held_out, selection.trusted
    if training.dataset.target.classes is not None:
        tested = Tested.of(held_out, training.block)
        calibration, logits = training.scoring.class_logits(tested, held_out, rows, to_state=True)
        logits = tested.placed(logits, held_out)
        tested = Tested.of(only(logits, rows), training.block)
        judged, actual = tested.pick(logits), class_numbers(tested.y)
        setting, weight = (
            training.settings.threshold,
            own_weights(training, tested.weight, actual),
        )
        calibration = with_threshold(calibration, setting, training.dataset.target, judged, actual, weight)
        errors = tested.mean(1.0 * (calibration.decided(judged) != actual)[:, None])
        return StatedError(errors, baseline_on(training.scoring, tested), rows, per_row(logits), calibration)
    predicted = selection.predictor.mean(per_row(held_out))
    if len(selection.fits) == 1 and rows is None and not _has_one_split(training):
        # The solver's own errors cover rows that are not in memory too.
        (fit,) = selection.fits
        return StatedError(
            fit.errors, baseline_on_source(training.scoring, fit.member.solution.summary), None, predicted
        )
    if is_steadied(training, selection):
        every_row = Tested.of(np.zeros((1, *held_out.shape[1:])), training.block)
        fitted = fitted_scores(training.scoring, selection.predictor) if _has_one_split(training) else None
        errors = steadied_errors(training.scoring, held_out, rows, fitted)
        return StatedError(errors, baseline_on(training.scoring, every_row), rows, predicted, fitted=fitted)
    errors = training.scoring.mean_losses(only(held_out, rows))
    if rows is not None and np.any((overall := training.scoring.mean_losses(held_out)) > LUCKY * errors):
        errors, rows = overall, None
    tested = Tested.of(only(held_out, rows), training.block)
    return StatedError(errors, baseline_on(training.scoring, tested), rows, predicted)


def is_steadied(training: Training, selection: Selection) -> bool:
    """Whether candidates were judged on a random part of the rows, whose luck the others can correct."""
    is_blind_blend = len(selection.fits) > 1 and selection.trusted is not None
    at_random = training.validation.shuffled and (is_blind_blend or _has_one_split(training))
    # A score cannot be corrected, and the error should agree with it.
    return at_random and training.dataset.target.classes is None and training.settings.scorer is None


def tuning_allowance(training: Training, kept: HeldOutSample) -> float:
    """The factor by which a few groups flatter the error of a model that they also tuned.

    It is Akaike's for one parameter, as far as a group's rows err together and a column tells groups apart.
    """
    settings = training.settings
    tuned = is_word(settings.cv, "auto") and is_word(settings.alpha, "auto")
    if kept.units is None or not (tuned and kept.grouped) or LEAST_ALLOWANCE * kept.independent > TUNED_ROWS:
        return 1.0
    columns = leading_columns(kept.X, min(training.columns.count, MOST_COLUMNS)).astype(np.float64)
    columns -= columns.mean(axis=0)
    np.add.at(sums := np.zeros((kept.units.max() + 1, columns.shape[1])), kept.units, columns)
    between = (1 / np.bincount(kept.units)) @ sums**2 / row_squares(columns.T).clip(1e-300)
    allowance = TUNED_ROWS * between.max(initial=0) * (1 - kept.worth) / kept.independent
    return float(1 + allowance * (allowance >= LEAST_ALLOWANCE))


def own_weights(training: Training, weight: Floats, actual: Indices) -> Floats:
    """Without `class_weight`, under which a rare class would seem common, and its precision high."""
    factors = training.dataset.class_weight
    return weight if factors is None else weight / factors[actual]


def _has_one_split(training: Training) -> bool:
    """As a large kernel has, whose last step is judged on the resident rows alone."""
    validation = training.validation
    single = isinstance(validation, Folds) and sum(len(part.train) for part in validation.partitions) == 1
    return single and training.some_rows is None
