"""Ridge as Bayes: with θ ~ N(0, σ²/α) and noise of variance σ², the fit is the posterior's mean."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, dense, to_numpy
from ridgekit.model.leverage import leverage
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member
from ridgekit.model.process import Process, has_process

# The share of a normal distribution that lies within one deviation of its mean.
ONE_DEVIATION = 0.6827


def deviation_of(model: Model) -> Callable[[Array], Floats]:
    """The standard deviation of a new observation, as (rows, targets).

    A blend averages its members' variances. Those without a posterior go by the model's intervals.
    """
    if model.parts:
        return _side_by_side(model, [deviation_of(part) for part in model.parts])
    members, shares = model.predictor.members, model.predictor.shares
    if model.record.loss != "squared":
        raise RidgekitError("a posterior deviation needs the squared loss; use predict_interval")
    shares = np.ones((1, 1)) if shares is None else shares / shares.sum(axis=0)
    # A member's noise includes whatever it cannot fit, and the blend may fit that.
    most_noise = np.nan_to_num(model.record.errors, nan=np.inf) if len(members) > 1 else np.inf
    known = np.array([_has_posterior(member) for member in members])
    terms = [(share, _variance_of(one, most_noise)) for one, share, has in zip(members, shares, known) if has]
    if not known.all():
        terms.append((shares[~known].sum(axis=0), partial(_interval_variance, model)))
    return lambda X: np.sqrt(sum(share * variance(X) for share, variance in terms))


def _variance_of(member: Member, most_noise: Floats | float) -> Callable[[Array], Floats]:
    assert member.solution.noise is not None
    if (scale := member.log_scale) is not None:
        # The slope of the way back carries a variance over from the log scale.
        on_logs = _variance_of(replace(member, log_scale=None), np.inf)
        return lambda X: on_logs(X) * (to_numpy(member.scores(X)) + scale.shift * scale.factor) ** 2
    noise = np.minimum(member.solution.noise, most_noise)
    if member.solution.covariance is not None:
        return lambda X: noise * (1 + np.asarray(leverage(member, X)))
    process = Process.of(member)
    return lambda X: noise * (1 + process.variance(to_numpy(X)))


def _interval_variance(model: Model, X: Array) -> Floats:
    low, high = model.interval(model.inspector.inspected(X), ONE_DEVIATION)
    return ((high - low) / 2) ** 2


def _has_posterior(member: Member) -> bool:
    solution = member.solution
    return solution.noise is not None and (solution.covariance is not None or has_process(member))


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
        process = Process.of(member)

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
        raise RidgekitError("a blend has no posterior to draw from; use return_std, or fit a single basis")
    if member.solution.noise is None or member.log_scale or not _has_posterior(member):
        raise RidgekitError(
            "this fit kept no posterior, which takes the squared loss and an exact kernel or at most 2,000 "
            "features; use predict_interval"
        )
    return member, member.solution.noise
