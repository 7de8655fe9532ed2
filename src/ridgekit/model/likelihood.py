"""The log marginal likelihood of a ridge fit, with the noise variance at its best value."""

import numpy as np

from ridgekit.linalg.backend import Floats
from ridgekit.model.predictor import Predictor
from ridgekit.solvers.solver import Solution, Solver


def log_likelihoods(solver: Solver, solution: Solution, alpha: Floats) -> Floats | None:
    """For each target, where the solver knows its determinant. Free directions are projected out."""
    if solution.noise is None or not alpha.all():
        return None
    distinct, which = np.unique(alpha, return_inverse=True)
    if (path := solver.path(distinct)).complexity is None:
        return None
    freedom, losses = max(path.rows - path.complexity()[1], 1), path.evidence_loss()
    squares = (losses[which, np.arange(losses.shape[1])] * path.weight).clip(1e-300)
    return np.asarray(-freedom / 2 * (np.log(2 * np.pi * squares / freedom) + 1))


def log_likelihoods_of(predictor: Predictor) -> Floats:
    member = predictor.leader
    if predictor.shares is not None or member.log_scale or (found := member.log_likelihood) is None:
        raise AttributeError(
            "log_marginal_likelihood_ needs one basis, fitted in closed form with the squared loss and α > 0"
        )
    return found
