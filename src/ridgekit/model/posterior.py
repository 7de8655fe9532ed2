"""Ridge as Bayes: with θ ~ N(0, σ²/α) and noise of variance σ², the fit is the posterior's mean."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ridgekit.bases.kernel_functions import KernelFunction
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import (
    Array,
    Floats,
    NotPositiveDefiniteError,
    add_to_diagonal,
    cholesky,
    dense,
    row_squares,
    solve_upper,
    to_numpy,
)
from ridgekit.linalg.memory import Budget, block_rows, slices
from ridgekit.linalg.threads import using_threads
from ridgekit.model.leverage import leverage
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member


def deviation_of(model: Model) -> Callable[[Array], Floats]:
    """The posterior standard deviation of a new observation, as (rows, targets)."""
    if model.parts:
        return _side_by_side(model, [deviation_of(part) for part in model.parts])
    member, noise = _member_and_noise(model)
    if member.solution.covariance is not None:
        return lambda X: np.sqrt(noise * (1 + np.asarray(leverage(member, X))))
    process = _Process.of(member)
    return lambda X: np.sqrt(noise * (1 + process.variance(to_numpy(X))))


def draws_of(model: Model, draws: int, seed: int | None) -> Callable[[Array], Floats]:
    """Draws of the fitted function, as (rows, draws, targets)."""
    if not isinstance(draws, Integral) or draws < 1:
        raise RidgekitError(f"draws must be a whole number from 1, not {draws!r}")
    random = np.random.default_rng(seed)
    if model.parts:
        return _side_by_side(
            model, [draws_of(part, draws, int(random.integers(2**31))) for part in model.parts]
        )
    member, noise = _member_and_noise(model)
    covariance, targets = member.solution.covariance, len(noise)
    if covariance is None:
        process = _Process.of(member)

        def deviations(X: Array) -> Floats:
            return process.root(X) @ random.standard_normal((X.shape[0], draws * targets))
    else:
        coef, intercept = covariance.draws(draws, targets, random)

        def deviations(X: Array) -> Floats:
            moved: Floats = (dense(member.features(X)) - covariance.centre) @ coef + intercept
            return moved

    def function_draws(X: Array) -> Floats:
        X = to_numpy(X)
        drawn: Floats = member.scores(X)[:, None] + np.sqrt(noise) * deviations(X).reshape(-1, draws, targets)
        return drawn

    return function_draws


def _side_by_side(model: Model, functions: list[Callable[[Array], Floats]]) -> Callable[[Array], Floats]:
    return lambda X: model.predictor.side_by_side([function(X) for function in functions])


def _member_and_noise(model: Model) -> tuple[Member, Floats]:
    member = model.predictor.leader
    if model.predictor.shares is not None:
        raise RidgekitError("a blend has no posterior; use predict_interval, or fit a single basis")
    exact_kernel = member.row_weights is not None and len(member.alpha) == 1 and member.alpha[0] > 0
    if member.solution.noise is None or (member.solution.covariance is None and not exact_kernel):
        raise RidgekitError(
            "this fit kept no posterior, which takes the squared loss and an exact kernel or at most 2,000 "
            "features; use predict_interval"
        )
    return member, member.solution.noise


@dataclass(frozen=True)
class _Process:
    """An exact kernel's posterior, rebuilt from its centres: a model file need not hold an n × n factor."""

    kernel: KernelFunction
    centres: Floats
    alpha: float
    factor: Floats  # R with RᵀR = K + α/w
    ones: Floats | None  # R⁻ᵀ·1, if there is an intercept

    @classmethod
    def of(cls, member: Member) -> "_Process":
        kernel, weights, alpha = member.kernel, member.row_weights, float(member.alpha[0])
        assert kernel is not None and weights is not None
        Budget().require(12 * len(weights) ** 2, "The posterior of this kernel", "use predict_interval")
        with using_threads(None):
            try:
                factor = cholesky(add_to_diagonal(kernel.gram(kernel.centres), alpha / weights))
            except NotPositiveDefiniteError:
                raise RidgekitError(
                    "this kernel's α is too small for a posterior; use predict_interval"
                ) from None
        ones = solve_upper(factor, np.ones(len(factor)), transposed=True)
        return cls(
            kernel.function, kernel.centres, alpha, factor, ones if member.solution.intercept.any() else None
        )

    def variance(self, X: Array) -> Floats:
        variances = []
        for rows in slices(max(X.shape[0], 1), block_rows(len(self.factor), least=1024)):
            with using_threads(None):
                explained, added = self._parts(X[rows])
            variances.append(self.kernel.diagonal(X[rows]) - row_squares(explained) + added**2)
        return np.asarray(np.concatenate(variances).clip(0)[:, None] / self.alpha)

    def root(self, X: Array) -> Floats:
        Budget().require(40 * X.shape[0] ** 2, f"A joint draw at {X.shape[0]:,} rows", "draw at fewer rows")
        explained, added = self._parts(X)
        values, vectors = np.linalg.eigh(
            self.kernel.gram(X) - explained @ explained.T + np.outer(added, added)
        )
        root: Floats = vectors * np.sqrt(values.clip(0) / self.alpha)
        return root

    def _parts(self, X: Array) -> tuple[Floats, Floats]:
        """Roots of what the training rows explain, and of what not knowing the intercept adds back."""
        explained = solve_upper(self.factor, self.kernel.values(X, self.centres).T, transposed=True).T
        if self.ones is None:
            return explained, np.zeros(len(explained))
        return explained, (1 - explained @ self.ones) / np.linalg.norm(self.ones)
