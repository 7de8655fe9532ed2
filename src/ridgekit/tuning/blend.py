"""Weights for the candidates, from their held-out predictions: none negative, and summing to 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ridgekit.data.sources.source import sample_rows
from ridgekit.diagnostics.held_out_scores import Tested, only
from ridgekit.linalg.backend import Floats, Indices, Mask, scipy_module
from ridgekit.losses.loss import Loss
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.training import Training
from ridgekit.validation.significance import gains_clearly, row_worth

MOST_NUMBERS = 200_000
MOST_TARGETS_APART = 16
# A member stays if it lowers the error by this share, with the pull towards even weights counted in.
WORTHWHILE = 1e-3
# A blend must beat the simplest candidate, which extrapolates best, by this many standard errors.
# Probabilities cannot run wild, and need none.
EVIDENCE = 0.75
# Its weights were fitted to the same rows, which flatters it by about the loss of so many.
LUCKY_ROWS = 2.0
# Weights are drawn towards even ones, as few rows cannot tell good members apart. It is worth so many rows.
PRIOR_ROWS = 30.0


@dataclass(frozen=True)
class _Predictions:
    predicted: Floats  # (members, rows, targets)
    y: Floats
    weight: Floats
    loss: Loss
    irreducible: float
    target_weights: Floats
    trusted: Mask
    worth: float  # of a row as evidence, where a group's rows err together

    def __getitem__(self, rows: Indices) -> "_Predictions":
        return replace(
            self,
            predicted=self.predicted[:, rows],
            y=self.y[rows],
            weight=self.weight[rows],
            trusted=self.trusted[rows],
        )

    def losses(self, shares: Floats) -> Floats:
        losses = self.loss.value(self.y, np.tensordot(shares, self.predicted, 1)) @ self.target_weights
        return np.asarray(losses * self.weight / self.weight.mean() - self.irreducible)

    def honest_losses(self, shares: Floats) -> Floats:
        return self.losses(shares)[self.trusted if self.trusted.any() else slice(None)]

    @property
    def pull(self) -> Floats:
        """‖pull·shares‖² is the penalty, as a share of the least error. The simplest is not drawn up."""
        count = len(self.predicted)
        even = np.append(0, np.full(count - 1, 1 / max(count - 1, 1)))
        return np.asarray((PRIOR_ROWS / len(self.y)) ** 0.5 * (np.eye(count) - even[:, None]))

    def mean_loss_and_gradient(self, shares: Floats) -> tuple[float, Floats]:
        losses, slopes = self.loss.value_and_gradient(self.y, np.tensordot(shares, self.predicted, 1))
        weights = np.outer(self.weight / self.weight.sum(), self.target_weights)
        return float(np.vdot(losses, weights)) - self.irreducible, np.tensordot(
            self.predicted, slopes * weights
        )


def blend_shares(training: Training, fits: list[CandidateFit], trusted: Mask | None) -> tuple[Floats, Floats]:
    """The (fits, targets) shares, and held-out predictions that do not profit from how those were chosen.

    Fits come simplest first. All rows set the weights, but only the `trusted` ones can show a gain.
    """
    held_out = np.stack([fit.held_out for fit in fits])
    tested, targets = Tested.of(held_out[0], training.block), held_out.shape[-1]
    judging = True if training.judging_rows is None else training.judging_rows[tested.rows]
    apart = (
        training.settings.blend and training.dataset.target.classes is None and targets <= MOST_TARGETS_APART
    )
    shares, honest = np.empty((len(fits), targets)), np.full(held_out.shape[1:], np.nan)
    predicted, folds = held_out[:, tested.layers, tested.rows], training.scoring.inner_folds()[tested.rows]
    honest_rows = np.ones(len(folds), dtype=bool) if trusted is None else trusted[tested.rows]
    worth = 1.0
    if (groups := training.block.group) is not None:
        units = np.unique(groups[tested.rows], return_inverse=True)[1]
        worth = row_worth(training.loss.gradient(tested.y, predicted[0])[:, 0], units)
    for part in [slice(k, k + 1) for k in range(targets)] if apart else [slice(None)]:
        loss, weights = training.loss.of_targets(part), training.target_weights[part]
        irreducible = float(np.broadcast_to(training.irreducible, targets)[part] @ weights)
        rows = _Predictions(
            predicted[:, :, part],
            tested.y[:, part],
            tested.weight * judging,
            loss,
            irreducible,
            weights,
            honest_rows,
            worth,
        )
        some = sample_rows(len(folds), max(MOST_NUMBERS // rows.y.shape[1], 1000), training.seed)
        choose = _blend if training.settings.blend else _single
        shares[:, part] = choose(rows[some])[:, None]
        for fold in np.unique(folds):
            inside, outside = folds == fold, some[folds[some] != fold]
            theirs = choose(rows[outside]) if len(outside) else shares[:, part][:, 0]
            honest[tested.layers[inside], tested.rows[inside], part] = np.tensordot(
                theirs, rows.predicted[:, inside], 1
            )
    if training.settings.scorer is not None:
        best = int(np.argmin([fit.merit for fit in fits]))
        if (
            not training.settings.blend
            or -training.scoring.scores(only(honest, trusted), per_target=False).mean() >= fits[best].merit
        ):
            return np.repeat(np.eye(len(fits))[best][:, None], targets, axis=1), held_out[best]
    return shares, honest


def _single(rows: _Predictions) -> Floats:
    """The simplest member within a standard error of the best."""
    options = np.eye(len(rows.predicted))
    losses = np.array([rows.honest_losses(option) for option in options])
    gaps = losses - losses[losses.mean(axis=1).argmin()]
    chosen: Floats = options[[gains_clearly(gap, rows.worth**-0.5) for gap in gaps].index(False)]
    return chosen


def _blend(rows: _Predictions) -> Floats:
    solve = _least_squares(rows) if rows.loss.is_squared else _least_loss(rows)
    shares, error = solve(np.arange(len(rows.predicted)))
    simplest = np.eye(len(shares))[0]
    losses = rows.honest_losses(shares)
    luck = LUCKY_ROWS * abs(losses.mean()) / (rows.worth * len(rows.y))
    evidence = 0.0 if rows.loss.gives_logits else EVIDENCE / rows.worth**0.5
    if not gains_clearly(rows.honest_losses(simplest) - losses - luck, evidence):
        return np.asarray(simplest)
    for member in reversed(range(len(shares))):
        others = np.flatnonzero((shares > 0) & (np.arange(len(shares)) != member))
        if (
            shares[member] > 0
            and len(others)
            and (without := solve(others))[1] <= error + WORTHWHILE * abs(error)
        ):
            shares, error = without
    return shares


def _least_squares(rows: _Predictions) -> Callable[[Indices], tuple[Floats, float]]:
    nnls = scipy_module("optimize").nnls
    roots = np.sqrt(np.outer(rows.weight, rows.target_weights))
    residuals = ((rows.predicted - rows.y) * roots).reshape(len(rows.predicted), -1)
    root = np.asarray(np.linalg.qr(residuals.T, mode="r"))
    # Errors below the target's rounding count as equal.
    rounding = 1e-7 * np.sqrt(rows.weight.sum() * rows.y.var(axis=0) @ rows.target_weights)
    least = np.linalg.norm(root, axis=0).min()
    root, unit = np.vstack([root, least * rows.pull]), max(least, rounding, 1e-150)

    def solve(members: Indices) -> tuple[Floats, float]:
        # With a row of ones, non-negative least squares gives a multiple of the best weights that sum to 1.
        system = np.vstack([root[:, members] / unit, np.ones(len(members))])
        shares = np.zeros(len(residuals))
        shares[members] = nnls(system, np.eye(len(system))[-1], maxiter=1000)[0]
        if not shares.any():
            shares[members[np.linalg.norm(system, axis=0).argmin()]] = 1
        shares /= shares.sum()
        return shares, float(max(np.sum((root @ shares / unit) ** 2), 1e-3))

    return solve


def _least_loss(rows: _Predictions) -> Callable[[Indices], tuple[Floats, float]]:
    minimize = scipy_module("optimize").minimize
    options = np.eye(len(rows.predicted))
    unit = min(abs(rows.losses(option).mean()) for option in options) or 1.0
    pull = rows.pull

    def solve(members: Indices) -> tuple[Floats, float]:
        def objective(some: Floats) -> tuple[float, Floats]:
            value, gradient = rows.mean_loss_and_gradient(some @ options[members])
            apart = pull[:, members] @ some
            return value / unit + float(apart @ apart), gradient[members] / unit + 2 * apart @ pull[
                :, members
            ]

        found = minimize(
            objective,
            np.full(len(members), 1 / len(members)),
            jac=True,
            tol=1e-5,
            method="SLSQP",
            bounds=[(0, 1)] * len(members),
            constraints={"type": "eq", "fun": lambda some: some.sum() - 1, "jac": np.ones_like},
        )
        shares = np.where(found.x > 1e-6, found.x, 0) @ options[members]
        return shares / shares.sum(), float(found.fun)

    return solve
