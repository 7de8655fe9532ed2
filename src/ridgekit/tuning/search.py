"""Trying the settings of one candidate, each with α tuned, and keeping the best."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap, LinearMap
from ridgekit.bases.monomials import PolynomialMap
from ridgekit.bases.specs import Basis, Linear
from ridgekit.diagnostics.held_out_scores import only
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Mask
from ridgekit.model.likelihood import log_likelihoods
from ridgekit.model.predictor import Member
from ridgekit.solvers.solver import Solver
from ridgekit.tuning.alpha_search import best_rows, search_alpha
from ridgekit.tuning.cancelling import steady_rows
from ridgekit.tuning.candidate import CandidateFit, PathTable
from ridgekit.tuning.one_standard_error import error_deviations, search_strongest, strongest_rows
from ridgekit.tuning.settings import by_name_or_position, is_word
from ridgekit.tuning.training import Training

# A scorer may be flat in α or jump, so refining it far would only chase noise.
SCORER_TOLERANCE = 1e-4
# Numbers that a model keeps of each target's errors along α.
MOST_ERRORS_KEPT = 250_000


@dataclass(frozen=True)
class TunedAlpha:
    alpha: Floats
    errors: Floats
    merit: float
    path: PathTable


class Search:
    """Only a setting that is the best so far is solved, and no solver is kept, as its matrices are large."""

    def __init__(self, training: Training, margin: float = 1e-9) -> None:
        """Simpler settings come first, so a later one has to win by the share `margin`."""
        self.training, self._margin = training, margin
        self._tried: list[tuple[Basis, PathTable]] = []
        self.best: CandidateFit | None = None
        self.last_merit = math.inf

    def offer(
        self, basis: Basis, features: FeatureMap, solver: Solver, alphas: Floats | None = None
    ) -> CandidateFit | None:
        """Tunes α, and gives the fit if this setting is the best so far."""
        before, self.last_merit = self.best, math.inf
        for variant in solver.variants():
            tuned = tuned_alpha(self.training, basis, variant, alphas)
            self._tried.append((basis, tuned.path))
            self.last_merit = min(self.last_merit, tuned.merit)
            if self.best is None or tuned.merit < self.best.merit - self._margin * abs(self.best.merit):
                self.best = solved(basis, features, variant, tuned)
        return None if self.best is before else self.best

    def revise(self, fit: CandidateFit) -> None:
        """Replaces the best fit, which must be that of the last setting."""
        self.best, self._tried[-1] = fit, (self._tried[-1][0], fit.path)

    def result(self) -> CandidateFit:
        assert self.best is not None
        return replace(self.best, tried=tuple(self._tried))


def fitted(training: Training, basis: Basis, features: FeatureMap, solver: Solver) -> CandidateFit:
    """For a candidate with a single setting."""
    (search := Search(training)).offer(basis, features, solver)
    return search.result()


def tuned_alpha(training: Training, basis: Basis, solver: Solver, alphas: Floats | None = None) -> TunedAlpha:
    """`alphas` stand in for a search, where the user left α open."""
    settings, objective, fixed = training.settings, _AlphaObjective(training, solver), None
    if isinstance(settings.alpha, Mapping):
        fixed = by_name_or_position("alpha", settings.alpha, training.dataset.target.labels, default=None)
    listed = settings.listed_alphas() if fixed is None else np.unique(fixed)
    if listed is not None or alphas is not None:
        objective(np.asarray(alphas if listed is None else listed))
    else:
        bounds = solver.range()
        search_alpha(
            objective, bounds if settings.scorer is None else replace(bounds, tolerance=SCORER_TOLERANCE)
        )
        if is_word(settings.alpha, "1se"):
            search_strongest(objective, partial(objective.table, in_order=True), bounds.highest)
    path = objective.table(in_order=listed is None)
    strongest = strongest_rows(path) if is_word(settings.alpha, "1se") else None
    tried, errors, values, _ = path["alpha"], path["errors"], path.pop("value"), path.pop("value_std", None)
    if fixed is not None:
        best = np.searchsorted(tried, fixed)
    elif isinstance(basis, Linear):
        best = steady_rows(training, solver, path, values)
    else:
        best = best_rows(tried, values)
    chosen_errors = errors[best, np.arange(errors.shape[1])]
    chosen_values = values[best, np.arange(values.shape[1])]
    merit = float(training.merit(chosen_errors) if settings.scorer is None else chosen_values.mean())
    if not math.isfinite(merit):
        raise RidgekitError(f"the held-out error of {basis} is not finite; rescale huge values, or raise α")
    if errors.size > MOST_ERRORS_KEPT:
        del path["errors"]
    # Settings are compared at their best, since noise decides how far each then gives way.
    best = best if strongest is None else strongest
    return TunedAlpha(tried[best], errors[best, np.arange(errors.shape[1])], merit, path)


def solved(basis: Basis, features: FeatureMap, solver: Solver, tuned: TunedAlpha) -> CandidateFit:
    solution, path = solver.solve(tuned.alpha), tuned.path
    likelihood = log_likelihoods(solver, solution, tuned.alpha)
    member = Member(basis, features, solution, tuned.alpha * solver.alpha_units, log_likelihood=likelihood)
    wanted = (
        isinstance(features, LinearMap | PolynomialMap)
        and len(path["alpha"]) * solution.coef.size <= solver.longest_path
    )
    if wanted and (coef := solver.coefficients(path["alpha"])) is not None:
        path = path | {"coef": coef}
    return CandidateFit(
        member, solver.predictions(tuned.alpha), tuned.errors, tuned.merit, path, ((basis, path),)
    )


def on_blind_rows(training: Training, fit: CandidateFit, blind: list[Mask]) -> CandidateFit:
    """The fit as scored on the rows that its search did not see."""
    trusted = np.any(blind, axis=0)
    return rescored(training, replace(fit, trusted=None if trusted.all() else trusted))


def rescored(training: Training, fit: CandidateFit) -> CandidateFit:
    """With the errors and the merit of its trusted held-out predictions."""
    held_out, scoring = only(fit.held_out, fit.trusted), training.scoring
    errors = scoring.mean_losses(held_out)
    if training.settings.scorer is None:
        return replace(fit, errors=errors, merit=float(training.merit(errors)))
    return replace(
        fit, errors=errors, merit=-float(scoring.scores(held_out, training.alpha_per_target).mean())
    )


def with_path_moved(before: CandidateFit, after: CandidateFit) -> CandidateFit:
    """`after`, with every α's error and score moved from `before` as those of the chosen α have."""
    path = dict(before.path)
    if "errors" in path:
        path["errors"] = path["errors"] * (after.errors / np.where(before.errors > 0, before.errors, 1.0))
        path["error"] = path["errors"].mean(axis=1)
    else:
        path["error"] = path["error"] * (after.errors.mean() / (before.errors.mean() or 1.0))
    if "score" in path:
        path["score"] = path["score"] + (before.merit - after.merit)
    return replace(after, path=path, tried=((after.member.basis, path),))


class _AlphaObjective:
    """What the search for α minimises. It remembers all that it was asked."""

    def __init__(self, training: Training, solver: Solver) -> None:
        self._training, self._solver = training, solver
        self._tables: list[PathTable] = []

    def __call__(self, alphas: Floats) -> Floats:
        training, settings, solver = self._training, self._training.settings, self._solver
        errors = None if is_word(settings.cv, "gcv") else solver.held_out(alphas)
        path, per_target = solver.path(alphas), training.alpha_per_target
        errors = path.gcv() if errors is None else errors
        table = {"alpha": alphas, "error": errors.mean(axis=1), "train_error": path.train_error.mean(axis=1)}
        table |= {"df": path.df, "norm": path.norm.sum(axis=1), "errors": errors}
        if settings.scorer is not None:
            values = np.full(errors.shape if per_target else (len(alphas), 1), np.inf)
            for number in np.flatnonzero(np.isfinite(errors).all(axis=1)):
                values[number] = -training.scoring.scores(solver.predictions(alphas[[number]]), per_target)
            table["score"] = -values.mean(axis=1)
        elif is_word(settings.cv, "evidence"):
            values = path.evidence_loss()
            values = values if per_target else np.exp(np.log(values.clip(1e-300)).mean(axis=1, keepdims=True))
        else:
            judged = errors if (rows := training.judging_rows) is None else self._on(rows, alphas, errors)
            values = judged - training.irreducible if per_target else training.merit(judged)[:, None]
        if is_word(settings.alpha, "1se") or settings.is_elastic:
            table |= self._deviations(alphas, errors)
        if solver.l1_ratio is not None and settings.is_elastic:
            table["l1_ratio"] = np.full(len(alphas), solver.l1_ratio)
        self._tables.append(table | {"value": values})
        return values

    def _on(self, rows: Mask, alphas: Floats, errors: Floats) -> Floats:
        errors, scoring = errors.copy(), self._training.scoring
        for k in np.flatnonzero(np.isfinite(errors).all(axis=1)):
            errors[k] = scoring.mean_losses(only(self._solver.predictions(alphas[[k]]), rows))
        return errors

    def _deviations(self, alphas: Floats, errors: Floats) -> PathTable:
        of_error = np.full(len(alphas), np.nan)
        of_values = np.zeros((len(alphas), errors.shape[1] if self._training.alpha_per_target else 1))
        for k in np.flatnonzero(np.isfinite(errors).all(axis=1)):
            of_error[k], of_values[k] = error_deviations(self._training, self._solver, alphas[k])
        return {"error_std": of_error, "value_std": of_values}

    def table(self, in_order: bool) -> PathTable:
        joined = {name: np.concatenate([table[name] for table in self._tables]) for name in self._tables[0]}
        order = np.argsort(joined["alpha"]) if in_order else slice(None)
        return {name: column[order] for name, column in joined.items()}
