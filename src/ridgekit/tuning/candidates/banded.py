"""Banded ridge.

The marginal likelihood proposes the ratios between the groups' α. It takes the noise for independent, so the
validation corrects them where it clearly knows better, and sets their level.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap
from ridgekit.bases.specs import Linear
from ridgekit.data.sources.source import with_targets
from ridgekit.errors import ConvergenceError, RidgekitError
from ridgekit.linalg.backend import Floats, Indices, like
from ridgekit.linalg.kmeans import k_means
from ridgekit.linalg.moments import Summary
from ridgekit.model.predictor import Bands, Member
from ridgekit.solvers.band_evidence import band_alphas
from ridgekit.solvers.primal.primal_solver import Summaries, shared_summaries
from ridgekit.solvers.primal.summary_fit import Cells
from ridgekit.solvers.solver import Problem, Solution, Solver
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.routes.feature_routes import FeatureRoute, is_wide
from ridgekit.tuning.search import (
    fitted,
    solved,
    tuned_alpha,
)
from ridgekit.tuning.settings import is_word, non_negative
from ridgekit.tuning.training import Training

# Each pattern of ratios between the groups costs a decomposition, so targets with like patterns share one.
MOST_PATTERNS = 24
STEP, WITHIN_REACH = 10.0, 100.0
MOST_STEPS, MOST_SWEEPS, MOST_MOVED_GROUPS, PATIENCE = 6, 3, 32, 3
# A step that gains less than the first ends a move. A move that gains less than the second is mere noise.
LEVEL_NATS, WORTHWHILE_NATS = 0.05, 1.0


def banded_fit(training: Training, problem: Problem, route: FeatureRoute) -> CandidateFit:
    encoding = training.dataset.encoding
    names, found = training.settings.penalty.of_columns(
        encoding.inputs or encoding.used, list(encoding.left_out)
    )
    present, bands = np.unique(
        np.array([found[name] for name in encoding.used])[encoding.owners], return_inverse=True
    )
    free = (present == len(names) - 1) & (training.settings.penalty.unpenalised is not None)
    if free.all():
        raise RidgekitError("Banded leaves no column to penalise; use alpha=0 without it")
    if (given := _given_alphas(training, len(present))) is None:
        ratios, labels = _proposed(training, problem, np.where(free[bands], -1, bands))
        ratios = np.vstack([ratios, np.zeros((free.sum(), len(labels)))])
    else:
        levels = np.where(given > 0, given, given.max(axis=0).clip(1e-300)).min(axis=0)
        ratios, alpha = (
            given / levels * ~free[:, None],
            dict(enumerate(levels)) if len(levels) > 1 else levels[0],
        )
        training = replace(training, settings=replace(training.settings, alpha=alpha))
        labels = np.unique(np.log(ratios.clip(1e-300)).round(9), axis=1, return_inverse=True)[1].ravel()
    members = sorted((np.flatnonzero(labels == label) for label in np.unique(labels)), key=len, reverse=True)
    summaries, patterns = shared_summaries(problem), []
    for targets in members:
        some = _for_targets(training, targets) if len(members) > 1 else training
        theirs = partial(_summaries_of, summaries, targets) if len(members) > 1 else summaries
        start = np.exp(np.log(ratios[:, targets].clip(1e-300)).mean(axis=1)) * ratios[:, targets].any(axis=1)
        solver_for = partial(
            _solver, some, route, some.problem(problem.features, problem.penalty), theirs, bands
        )
        patterns.append(_Pattern(some, problem.features, solver_for, start))
    if given is None and (~free).sum() > 1 and not is_word(training.settings.cv, "evidence"):
        order = np.argsort(np.log(ratios[~free]).mean(axis=1), kind="stable")
        _validate(patterns, order[:MOST_MOVED_GROUPS])
    for targets, pattern in zip(members, patterns):
        ratios[:, targets] = pattern.ratios[:, None]
    fits = [pattern.fit for pattern in patterns]
    fit = fits[0] if len(fits) == 1 else _side_by_side(fits, np.argsort(np.concatenate(members)))
    described = Bands(tuple(names[number] for number in present), bands, ratios * fit.member.alpha)
    return replace(fit, member=replace(fit.member, bands=described))


def _given_alphas(training: Training, groups: int) -> Floats | None:
    """An `alpha` that is shaped as `alpha_` is, as (groups, 1 or targets). Other values are for the level."""
    alpha, targets = training.settings.alpha, training.dataset.target.count
    if not isinstance(alpha, np.ndarray) or not alpha.ndim or (alpha.ndim == 1 and len(alpha) != groups):
        return None
    if alpha.ndim > 1 and alpha.shape not in [(groups, 1), (groups, targets)]:
        raise RidgekitError(
            f"alpha needs a row for each group and a column for each target, so shape {groups, targets}"
        )
    values = non_negative("alpha", alpha.ravel().tolist(), "numbers").reshape(groups, -1)
    is_grid = (
        alpha.ndim == 1 and groups > 2 and values.all() and abs(np.log(values[1] / values[0])).item() > 0
    )
    return None if is_grid and np.allclose(np.diff(np.log(values[:, 0]), 2), 0) else values


def _proposed(training: Training, problem: Problem, bands: Indices) -> tuple[Floats, Indices]:
    """The ratios between the penalised groups' α as (groups, 1 or targets), and each target's pattern."""
    wide = is_wide(training, len(bands))
    need = 8 * (training.rows**2 * (int(bands.max()) + 5) if wide else 5 * len(bands) ** 2)
    training.budget.require(need, f"Banded ridge on {len(bands):,} features", "use fewer rows or features")
    # A scorer of classes needs all their scores at once.
    apart = training.alpha_per_target and (
        training.settings.scorer is None or training.dataset.target.classes is None
    )
    alphas = band_alphas(problem, bands, wide, apart, training.seed)
    # A pattern is told apart by the groups that matter, not by how firmly the others are shut out.
    ratios = alphas / alphas.min(axis=0)
    return ratios, k_means(np.log(ratios / (1 + ratios / 300)).T, MOST_PATTERNS, training.seed)[1]


class _Pattern:
    """The ratios between the groups' α that some targets share, and their fit."""

    def __init__(
        self, training: Training, features: FeatureMap, solver_for: Callable[[Floats], Solver], ratios: Floats
    ) -> None:
        self._training, self._features, self._solver_for = training, features, solver_for
        self.ratios, self.fit = ratios, fitted(training, Linear(), features, solver_for(ratios))

    def moves(self, group: int, factor: float) -> bool:
        """Steps one group's α by `factor` while the error falls, and says whether the gain was worth it."""
        ratios, merit, best = self.ratios, self.fit.merit, None
        for _ in range(MOST_STEPS):
            ratios = ratios.copy()
            # Where a group is shut out, a step would change nothing, so it comes back within reach at once.
            ratios[group] = (
                ratios[group] * factor if factor > 1 else min(ratios[group], WITHIN_REACH) * factor
            )
            ratios /= ratios[ratios > 0].min()
            try:
                tuned = tuned_alpha(self._training, Linear(), solver := self._solver_for(ratios))
            except ConvergenceError:
                break
            if self._nats(merit, tuned.merit) < LEVEL_NATS:
                break
            merit, best = tuned.merit, (ratios, solver, tuned)
        if best is None or self._nats(self.fit.merit, merit) < WORTHWHILE_NATS:
            return False
        self.ratios, self.fit = best[0], solved(Linear(), self._features, *best[1:])
        return True

    def _nats(self, before: float, after: float) -> float:
        """The gain in log likelihood, were the errors independent."""
        return (
            self._training.rows
            * self._training.dataset.target.count
            / 2
            * (before - after)
            / (abs(before) or 1.0)
        )


def _solver(
    training: Training,
    route: FeatureRoute,
    problem: Problem,
    summaries: Summaries,
    bands: Indices,
    ratios: Floats,
) -> Solver:
    return route.solver(
        training, replace(problem, penalty=replace(problem.penalty, factors=ratios[bands])), summaries
    )


def _validate(patterns: list[_Pattern], groups: Indices) -> None:
    """Tries each move on the largest patterns first, and on the others for as long as it helps some."""
    for _ in range(MOST_SWEEPS):
        moved = 0
        for factor, group in itertools.product((STEP, 1 / STEP), groups.tolist()):
            misses = 0
            for pattern in patterns:
                misses = 0 if pattern.moves(group, factor) else misses + 1
                moved += not misses
                if misses == PATIENCE:
                    break
        if moved < len(patterns) / 2:
            return


def _summaries_of(summaries: Summaries, targets: Indices, kind: type[Summary]) -> Cells:
    return {key: part.of_targets(like(targets, part.y_mean)) for key, part in summaries(kind).items()}


def _for_targets(training: Training, targets: Indices) -> Training:
    dataset = training.dataset
    source = dataset.source.changed(partial(with_targets, targets))
    return training.on(
        replace(dataset, source=source, target=replace(dataset.target, count=len(targets), names=None)),
        settings=training.settings.of_targets(dataset.target.labels, targets),
        loss=training.loss.of_targets(targets),
        irreducible=np.broadcast_to(training.irreducible, dataset.target.count)[targets],
    )


def _side_by_side(fits: list[CandidateFit], order: Indices) -> CandidateFit:
    def joined(parts: list[Floats]) -> Floats:
        return np.concatenate(parts, axis=-1)[..., order]

    members, largest = [fit.member for fit in fits], max(fits, key=lambda fit: len(fit.errors))
    solution = Solution(
        joined([one.solution.coef for one in members]), joined([one.solution.intercept for one in members])
    )
    member = Member(Linear(), largest.member.features, solution, joined([one.alpha for one in members]))
    likelihoods = [one.log_likelihood for one in members if one.log_likelihood is not None]
    if len(likelihoods) == len(members):
        member = replace(member, log_likelihood=joined(likelihoods))
    errors = joined([fit.errors for fit in fits])
    table = {k: v for k, v in largest.path.items() if k != "coef"}
    merit = float(np.average([one.merit for one in fits], weights=[len(one.errors) for one in fits]))
    return CandidateFit(
        member,
        joined([fit.held_out for fit in fits]),
        errors,
        merit,
        table,
        sum((one.tried for one in fits), ()),
    )
