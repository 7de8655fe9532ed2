"""One α for each group of features, by climbing the marginal likelihood.

Its gradient in log α_g is (df_g − α_g‖θ_g‖²/σ²) / 2, where df_g is the group's degrees of freedom. Each step
moves every α_g towards where that would vanish. Targets whose α are alike share one factorisation.
"""

from typing import Protocol

import numpy as np

from ridgekit.linalg import backend
from ridgekit.linalg.backend import (
    Array,
    Floats,
    Indices,
    add_to_diagonal,
    dense,
    like,
    row_squares,
    scipy_module,
    to_numpy,
)
from ridgekit.linalg.kmeans import k_means
from ridgekit.linalg.moments import Moments
from ridgekit.solvers.primal.summary_fit import PrimalFit, summarise
from ridgekit.solvers.scaled_features import ScaledFeatures
from ridgekit.solvers.solver import Problem

FACTORISATIONS_BY_STEP = (1, 1, 4, 8, 16, 24, 32, 32, 48, 48, 48)
SHARED_STEPS = 20
# How far α may go from a group's own scale: down to no penalty, and up to no coefficients.
LOWEST, HIGHEST = 1e-9, 1e3
LONGEST_STEP = 30.0
COLLINEAR = 1e-10


class _BandProblem(Protocol):
    traces: Floats  # each group's sum of squares
    freedom: int

    def at(self, alphas: Floats, targets: Indices) -> tuple[Floats, Floats, Floats]:
        """Each group's df, its ‖θ‖² as (groups, targets), and each target's objective."""


def band_alphas(problem: Problem, bands: Indices, wide: bool, per_target: bool, seed: int) -> Floats:
    """As (groups, targets), or (groups, 1) for one set that serves all targets.

    Features whose band is −1 are unpenalised, and are projected out.
    """
    form: _BandProblem = _DualBands(problem, bands) if wide else _PrimalBands(problem, bands)
    scales = np.where(form.traces > 0, form.traces, 1.0)[:, None]
    alphas = np.repeat(scales / form.freedom * 10, problem.targets if per_target else 1, axis=1)
    for count in FACTORISATIONS_BY_STEP if per_target else (1,) * SHARED_STEPS:
        # Beyond a group's own scale, a larger α changes little, so it should not split clusters.
        _, labels = k_means(np.log(alphas * scales / (alphas + scales)).T, count, seed)
        for cluster in np.unique(labels):
            members = np.flatnonzero(labels == cluster)
            shared = np.exp(np.log(alphas[:, members]).mean(axis=1))
            df, norms, objective = form.at(shared, members if per_target else np.arange(problem.targets))
            pulls = shared[:, None] * norms * form.freedom / objective.clip(1e-300)
            ratios = df[:, None].clip(1e-300) / (
                pulls if per_target else pulls.mean(axis=1, keepdims=True)
            ).clip(1e-300)
            alphas[:, members] = shared[:, None] * ratios.clip(1 / LONGEST_STEP, LONGEST_STEP)
        alphas = alphas.clip(LOWEST * scales, HIGHEST * scales)
    return alphas


class _PrimalBands:
    def __init__(self, problem: Problem, bands: Indices) -> None:
        fit = PrimalFit(summarise(problem, Moments, ())[0, 0], problem.penalty, problem.intercept)
        assert isinstance(fit.summary, Moments)
        scale = fit.live / np.sqrt(fit.diagonal)
        self._gram = to_numpy(fit.summary.xx) * scale * scale[:, None]
        self._right = to_numpy(fit.summary.xy) * scale[:, None]
        self._squares = to_numpy(fit.summary.yy)
        self.freedom = fit.summary.count - problem.intercept
        if (free := bands < 0).any():
            unit = self._gram.diagonal()[free].clip(1e-300)[:, None] ** -0.5
            values, vectors = np.linalg.eigh(unit * self._gram[np.ix_(free, free)] * unit.T)
            whitener = (unit * vectors)[:, values > COLLINEAR] / np.sqrt(values[values > COLLINEAR])
            across, taken = self._gram[np.ix_(~free, free)] @ whitener, whitener.T @ self._right[free]
            self._gram = self._gram[np.ix_(~free, ~free)] - across @ across.T
            self._right, self._squares = (
                self._right[~free] - across @ taken,
                self._squares - row_squares(taken.T),
            )
            self.freedom = max(self.freedom - len(taken), 1)
        self._bands = bands[~free]
        self._members = np.eye(bands.max() + 1)[:, self._bands]
        # Of the whole columns, as a group that the free ones explain leaves only rounding.
        self.traces = self._members @ (to_numpy(fit.summary.x_squares) * scale**2)[~free]

    def at(self, alphas: Floats, targets: Indices) -> tuple[Floats, Floats, Floats]:
        root = backend.invert_upper(backend.cholesky(add_to_diagonal(self._gram.copy(), alphas[self._bands])))
        whitened = root.T @ self._right[:, targets]
        df = self._members @ (1 - alphas[self._bands] * row_squares(root))
        return df, self._members @ (root @ whitened) ** 2, self._squares[targets] - row_squares(whitened.T)


class _DualBands:
    def __init__(self, problem: Problem, bands: Indices) -> None:
        features = ScaledFeatures(problem)
        weights = to_numpy(features.block.weights)
        roots, free = np.sqrt(weights)[:, None], np.flatnonzero(bands < 0)
        columns = to_numpy(dense(features.matrix[:, like(free, features.block.y)]))
        columns = roots * np.hstack([np.ones((len(roots), int(problem.intercept))), columns])
        basis = scipy_module("linalg").orth(columns / np.linalg.norm(columns, axis=0).clip(1e-300))

        def centred(matrix: Array) -> Floats:
            return np.asarray(roots * matrix - basis @ ((roots * basis).T @ matrix))

        factors = (features.factor * (bands == band) for band in range(bands.max() + 1))
        grams = [centred(centred(to_numpy(features.gram(factor))).T) for factor in factors]
        self._grams, self._y = np.array(grams), centred(to_numpy(features.block.y))
        self.traces, self.freedom = np.trace(self._grams, 0, 1, 2), max(len(weights) - len(basis.T), 1)

    def at(self, alphas: Floats, targets: Indices) -> tuple[Floats, Floats, Floats]:
        root = backend.invert_upper(
            backend.cholesky(add_to_diagonal(np.tensordot(1 / alphas, self._grams, 1), 1.0))
        )
        inverse, y = backend.product(root, root.T), self._y[:, targets]
        coef = inverse @ y
        norms = ((self._grams @ coef) * coef).sum(axis=1) / alphas[:, None] ** 2
        return np.tensordot(self._grams, inverse) / alphas, norms, (y * coef).sum(axis=0)
