"""The error that a model states, and its baseline's on the same rows."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.validation import Folds
from ridgekit.linalg.backend import Floats, Mask
from ridgekit.model.calibration import Calibration
from ridgekit.tuning import judging
from ridgekit.tuning.baseline import baseline_on, baseline_on_source
from ridgekit.tuning.choice import Choice
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.setup import Setup

# The error on all rows is optimistic. Where it is still this much higher, the blind rows were lucky.
LUCKY = 1.1


@dataclass(frozen=True)
class StatedError:
    errors: Floats
    baseline_errors: Floats
    rows: Mask | None  # that both rest on, if not every tested one
    predicted: Floats  # each row's held-out value on the target's scale, or its logits
    calibration: Calibration | None = None


def stated_error(setup: Setup, choice: Choice) -> StatedError:
    held_out, rows = choice.held_out, choice.trusted
    if setup.dataset.target.classes is not None:
        tested = Tested.of(held_out, setup.block)
        calibration, logits = judging.class_logits(setup, tested, held_out, rows)
        logits = tested.placed(logits, held_out)
        tested = Tested.of(judging.only(logits, rows), setup.block)
        errors = judging.misclassified(tested, tested.pick(logits))
        return StatedError(errors, baseline_on(setup, tested), rows, judging.per_row(logits), calibration)
    predicted = choice.predictor.mean(judging.per_row(held_out))
    if len(choice.entries) == 1 and rows is None and not _has_one_split(setup):
        # The solver's own errors cover rows that are not in memory too.
        (entry,) = choice.entries
        return StatedError(
            entry.errors, baseline_on_source(setup, entry.member.solution.summary), None, predicted
        )
    errors = judging.mean_losses(setup, judging.only(held_out, rows))
    if rows is not None and np.any((overall := judging.mean_losses(setup, held_out)) > LUCKY * errors):
        errors, rows = overall, None
    tested = Tested.of(judging.only(held_out, rows), setup.block)
    return StatedError(errors, baseline_on(setup, tested), rows, predicted)


def _has_one_split(setup: Setup) -> bool:
    """As a large kernel has, whose last step is judged on the resident rows alone."""
    validation = setup.validation
    single = isinstance(validation, Folds) and sum(len(part.train) for part in validation.partitions) == 1
    return single and setup.some_rows is None
