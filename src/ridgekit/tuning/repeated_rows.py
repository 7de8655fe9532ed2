"""Putting copies to use. Held out together, they never show a model that a known row's target is known."""

from dataclasses import replace

import numpy as np

from ridgekit.data.hashing import row_hashes
from ridgekit.diagnostics.held_out_scores import per_row
from ridgekit.linalg.backend import Floats, double, scipy_module, to_numpy
from ridgekit.losses.classification import probabilities
from ridgekit.model.repeats import Repeats
from ridgekit.tuning.selection import Selection, in_logits
from ridgekit.tuning.training import Training
from ridgekit.validation.significance import gains_clearly

# How many rows the model's own prediction is worth, beside a row's copies.
PRIOR_ROWS = 10.0 ** np.arange(-2, 1.6, 0.5)
CLEARLY = 3.0  # standard errors
WORTHWHILE = 0.01  # of the error on all rows


def with_repeats(training: Training, selection: Selection) -> Selection:
    """A known row gets a mean of its copies' targets and its held-out prediction. The stated error stays."""
    if not _may_remember(training):
        return selection
    classes = training.dataset.target.classes is not None
    scaled = in_logits(training, selection) if classes else selection
    if (repeats := _worthwhile_repeats(training, scaled, classes)) is None:
        return selection
    return replace(scaled, predictor=replace(scaled.predictor, repeats=repeats))


def _may_remember(training: Training) -> bool:
    dataset, settings = training.dataset, training.settings
    has_copies = training.validation.units is not None and not dataset.grouped
    promised = settings.private or settings.monotone
    plain = dataset.in_memory and training.has_closed_form and not dataset.target.offset
    return has_copies and plain and not promised


def _worthwhile_repeats(training: Training, selection: Selection, classes: bool) -> Repeats | None:
    block = training.block
    X, y, weights = (
        to_numpy(block.X),
        double(to_numpy(block.y)),
        to_numpy(block.weights / block.weights.mean()),
    )
    scores = per_row(selection.held_out).copy()
    if len(untested := np.flatnonzero(np.isnan(scores[:, 0]))):
        scores[untested] = selection.predictor.scores(X[untested])
    actual, expected = (probabilities(100 * y), probabilities(scores)) if classes else (y, scores)
    _, firsts, kinds = np.unique(row_hashes(X), return_index=True, return_inverse=True)
    members = scipy_module("sparse").csr_array((weights, (kinds, np.arange(len(y)))))
    sums, totals = members @ actual, members.sum(axis=1)[:, None]
    loss = training.logistic.loss if classes else training.loss

    def mixed(sums: Floats, totals: Floats, expected: Floats, prior: float) -> Floats:
        means = (sums + prior * expected) / (totals + prior)
        return _logits(means) if classes else means

    def losses(scores: Floats) -> Floats:
        return np.asarray(weights * (loss.value(y, scores) @ training.target_weights))

    # Each row is predicted from its copies, without itself.
    others = sums[kinds] - weights[:, None] * actual, totals[kinds] - weights[:, None]
    prior = min(PRIOR_ROWS, key=lambda prior: losses(mixed(*others, expected, prior)).sum())
    gains = losses(scores) - losses(mixed(*others, expected, prior))
    if gains.sum() < WORTHWHILE * losses(scores).sum() or not gains_clearly(gains, CLEARLY):
        return None
    coef = mixed(sums, totals, expected[firsts], prior) - selection.predictor.scores(X[firsts])
    return Repeats(X[firsts], coef)


def _logits(shares: Floats) -> Floats:
    logs = np.log(shares.clip(1e-12))
    return np.asarray(np.diff(logs) if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True))
