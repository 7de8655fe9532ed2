"""The coefficients of linear and polynomial models, in the user's own units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgekit.bases.feature_maps import LinearMap
from ridgekit.bases.monomials import PolynomialMap
from ridgekit.linalg.backend import Floats
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member
from ridgekit.solvers.solver import Covariance


@dataclass(frozen=True)
class Coefficients:
    slopes: Floats  # (terms, targets)
    intercept: Floats


def formula_member(model: Model) -> Member | None:
    """The model's only member, if its features are the columns or their products.

    Of targets that were fitted apart it is the member with the most terms, which include the others'.
    """
    members = [fit.predictor.leader for fit in model.fits]
    blended = any(fit.predictor.shares is not None for fit in model.fits)
    if (
        blended
        or any(member.log_scale for member in members)
        or not all(isinstance(member.features, LinearMap | PolynomialMap) for member in members)
    ):
        return None
    return max(members, key=lambda member: member.features.size)


def model_coefficients(model: Model, of: Callable[[Member], Coefficients | None]) -> Coefficients | None:
    """`coefficients` or `standard_errors` for all targets, if the model has them."""
    if (longest := formula_member(model)) is None:
        return None
    found = [one for fit in model.fits if (one := of(fit.predictor.leader))]
    if len(found) < len(model.fits):
        return None
    if not model.parts:
        return found[0]
    slopes = [np.pad(one.slopes, ((0, longest.features.size - len(one.slopes)), (0, 0))) for one in found]
    intercepts = [one.intercept for one in found]
    return Coefficients(model.predictor.side_by_side(slopes), model.predictor.side_by_side(intercepts))


def term_names(model: Model, columns: list[str]) -> list[str]:
    member = formula_member(model)
    return (
        member.features.names(columns) if member and isinstance(member.features, PolynomialMap) else columns
    )


def coefficients(member: Member, coef: Floats | None = None) -> Coefficients:
    """Of the member's solution, or of other coefficients on its features."""
    return _in_own_units(member, member.solution.coef if coef is None else coef, member.solution.intercept)


def standard_errors(member: Member) -> Coefficients | None:
    """Posterior standard deviations. At α = 0 they are the classical ones."""
    solution = member.solution
    if solution.inference is not None and (errors := solution.inference.errors) is not None:
        return Coefficients(errors[:-1], errors[-1])
    if solution.covariance is None or solution.noise is None:
        return None
    return deviations(member, solution.covariance, solution.noise)


def deviations(member: Member, covariance: Covariance, noise: Floats | float = 1.0) -> Coefficients | None:
    vectors, gains = covariance.vectors, covariance.gains
    if covariance.prior is not None:
        if isinstance(member.features, PolynomialMap):
            return None
        slopes = vectors**2 @ gains + covariance.prior
        at_zero = covariance.leverage(np.zeros((1, len(vectors))))[0]
    else:
        directions = _in_own_units(member, vectors, -covariance.centre @ vectors)
        slopes, at_zero = directions.slopes**2 @ gains, directions.intercept**2 @ gains + covariance.intercept
    return Coefficients(np.sqrt(slopes.clip(0) * noise), np.sqrt(at_zero * noise))


def _in_own_units(member: Member, coef: Floats, intercept: Floats) -> Coefficients:
    if not isinstance(member.features, PolynomialMap):
        return Coefficients(coef, intercept)
    slopes, constant = member.features.in_own_units(coef)
    return Coefficients(slopes, intercept + constant)
