"""A prior variance for each term of an additive model, by Newton's method on the marginal likelihood.

For the squared loss that is restricted maximum likelihood. Other losses stand in with their quadratic
approximation at the current fit. A variance is relative to the noise's, so its inverse is a penalty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ridgekit.linalg.backend import Floats, Indices, Mask, add_to_diagonal, cholesky, invert_upper, to_numpy
from ridgekit.linalg.moments import Moments, Summary

MOST_STEPS, MOST_HALVINGS, LONGEST_STEP, LEVEL_NATS = 40, 5, 5.0, 0.1
# The deviation of a weak prior that draws the terms' log variances together.
SPREAD = 5.0
# A term has to earn its place by this much log likelihood.
WORTHWHILE_NATS = 0.5
# A feature whose degrees of freedom cannot reach this adds nothing but work.
NEGLIGIBLE_DF = 0.01
# The data cannot rule out a term whose squares sum to this many times the noise variance.
DOUBTED_SIGNAL = 4.0
# Moments cannot tell a stronger signal from rounding. The noise is kept where a line can stay below it.
HIGHEST_SIGNAL, LEAST_NOISE = 1e12, 1e-11
NEAR_HIGHEST = 7.0


@dataclass(frozen=True)
class WorkingQuadratic:
    """A weighted least-squares problem, for one or more targets, with the intercept taken out."""

    gram: Floats
    right: Floats  # (features, targets)
    squares: Floats
    freedom: int
    noise: Floats | None = None  # the variance at weight 1, if the residuals cannot tell it

    @classmethod
    def of(cls, summary: Summary, intercept: bool, noise: Floats | None = None) -> "WorkingQuadratic":
        moments = summary if intercept else summary.about_origin()
        assert isinstance(moments, Moments)
        live = (summary.x_variance() if intercept else to_numpy(moments.x_squares)) > 0
        gram, right = to_numpy(moments.xx) * live * live[:, None], to_numpy(moments.xy) * live[:, None]
        return cls(gram, right, to_numpy(moments.yy), max(moments.count - intercept, 1), noise)

    def only(self, kept: Mask) -> "WorkingQuadratic":
        return replace(self, gram=self.gram[np.ix_(kept, kept)], right=self.right[kept])

    def of_target(self, target: int) -> "WorkingQuadratic":
        return replace(self, right=self.right[:, [target]], squares=self.squares[[target]])

    def resolved(self, variances: Floats, alpha: float) -> Floats:
        """The variances over α, or as high as moments can tell where that is endless."""
        highest = HIGHEST_SIGNAL / self.gram.diagonal().clip(1e-100)
        return np.asarray(np.minimum(variances, highest * max(alpha, 1e-100)) / max(alpha, 1e-100))


class Posterior:
    """Of θ, in units of its prior deviation."""

    def __init__(self, problem: WorkingQuadratic, variances: Floats) -> None:
        self.problem, self.scale = problem, np.sqrt(variances)
        precision = add_to_diagonal(problem.gram * self.scale * self.scale[:, None], 1.0)
        root = invert_upper(cholesky(precision))
        self.covariance: Floats = root @ root.T
        right = problem.right * self.scale[:, None]
        self.mean: Floats = self.covariance @ right
        explained, self.loss = (right * self.mean).sum(axis=0), -np.log(root.diagonal()).sum() * len(right.T)
        if problem.noise is None:
            least = LEAST_NOISE * problem.squares + 1e-300
            self.noise = (problem.squares - explained).clip(0) / problem.freedom + least
            self.loss += problem.freedom / 2 * np.log(self.noise).sum()
        else:
            self.noise = problem.noise
            self.loss -= (explained / self.noise).sum() / 2

    @property
    def coef(self) -> Floats:
        return self.scale[:, None] * self.mean

    @property
    def df(self) -> Floats:
        """Each feature's degrees of freedom."""
        return 1 - self.covariance.diagonal()

    def derivatives(self, starts: Indices) -> tuple[Floats, Floats]:
        """Of `loss`, the negative log likelihood, in the log variances of the terms at `starts`."""
        hat, mean = add_to_diagonal(-self.covariance, 1.0), self.mean / np.sqrt(self.noise)
        norms, targets = np.add.reduceat(mean**2, starts), len(mean.T)
        gradient = (targets * np.add.reduceat(self.df, starts) - norms.sum(axis=1)) / 2
        hessian = np.add.reduceat(
            np.add.reduceat(hat * (mean @ mean.T - targets / 2 * hat), starts), starts, 1
        )
        if self.problem.noise is None:
            hessian -= norms @ norms.T / (2 * self.problem.freedom)
        return gradient, add_to_diagonal(hessian, gradient)

    def worth(self, term: slice) -> float:
        """The log likelihood that would be lost without a term."""
        covariance, mean = self.covariance[term, term], self.mean[term] / np.sqrt(self.noise)
        evidence = (mean * np.linalg.solve(covariance, mean)).sum()
        return float(evidence + len(mean.T) * np.linalg.slogdet(covariance)[1]) / 2

    def remove(self, term: slice) -> None:
        pull = np.linalg.solve(self.covariance[term, term], self.covariance[term]).T
        self.mean = self.mean - pull @ self.mean[term]
        self.covariance = self.covariance - pull @ self.covariance[term]


def tuned_variances(problems: Sequence[WorkingQuadratic], starts: Indices) -> Floats:
    """For each feature; 0 where it is removed. `starts` says where each term's features begin."""
    squares = np.mean([problem.gram.diagonal() for problem in problems], axis=0)
    sizes, traces = np.diff(starts, append=len(squares)), np.add.reduceat(squares, starts)
    present = traces > 0

    def variances(signals: Floats) -> Floats:
        return np.repeat(np.exp(signals) * present / np.where(present, traces, 1.0), sizes)

    pooling = (np.diag(present * 1.0) - np.outer(present, present) / max(present.sum(), 1)) / SPREAD**2

    def evaluated(signals: Floats) -> tuple[float, list[Posterior]]:
        posteriors = [Posterior(problem, variances(signals)) for problem in problems]
        return float(sum(one.loss for one in posteriors) + signals @ pooling @ signals / 2), posteriors

    # Quick waves show only once a curve is free to follow them, so half of each term starts free.
    middles = squares[starts + sizes // 2]
    signals = np.log(
        np.minimum(4 * (traces + ~present) / np.where(middles > 0, middles, 1.0), HIGHEST_SIGNAL)
    )
    signals, posteriors = _minimum(evaluated, signals, starts, pooling)
    if signals.max() > np.log(HIGHEST_SIGNAL) - NEAR_HIGHEST:
        # With hardly any noise, a curve that took over its column's line would never hand it back.
        restart = np.where(sizes == 1, np.log(HIGHEST_SIGNAL), signals)
        signals, posteriors = _minimum(evaluated, restart, starts, pooling)
    tuned = variances(signals)
    for place in np.argsort(np.add.reduceat(posteriors[0].df, starts).round(6), kind="stable"):
        term = slice(starts[place], starts[place] + sizes[place])
        if sum(one.worth(term) for one in posteriors) < WORTHWHILE_NATS:
            tuned[term] = 0
            for one in posteriors:
                one.remove(term)
    return np.asarray(tuned * (tuned * squares > NEGLIGIBLE_DF))


def unshrunk(problems: Sequence[WorkingQuadratic], starts: Indices, variances: Floats) -> Floats:
    """The variances for bands. A term that was removed, or shrunk to a line, may yet be there."""
    squares = np.mean([problem.gram.diagonal() for problem in problems], axis=0)
    traces = np.add.reduceat(squares, starts)
    terms = np.maximum(
        np.maximum.reduceat(variances, starts), DOUBTED_SIGNAL / np.where(traces > 0, traces, np.inf)
    )
    return np.repeat(terms, np.diff(starts, append=len(squares)))


def _minimum(
    evaluated: Callable[[Floats], tuple[float, list[Posterior]]],
    signals: Floats,
    starts: Indices,
    pooling: Floats,
) -> tuple[Floats, list[Posterior]]:
    """A term's signal is the logarithm of its expected sum of squares over the noise variance."""
    loss, posteriors = evaluated(signals)
    for _ in range(MOST_STEPS):
        gradient, hessian = map(sum, zip(*(one.derivatives(starts) for one in posteriors)))
        step = _newton_step(gradient + pooling @ signals, hessian + pooling, signals)
        for _ in range(MOST_HALVINGS):
            if (found := evaluated(moved := np.minimum(signals - step, np.log(HIGHEST_SIGNAL))))[0] < loss:
                break
            step /= 2
        else:
            break
        gain, signals, (loss, posteriors) = loss - found[0], moved, found
        if gain < LEVEL_NATS:
            break
    return signals, posteriors


def _newton_step(gradient: Floats, hessian: Floats, signals: Floats) -> Floats:
    """Downhill along each of the Hessian's directions, and never far."""
    free = (signals < np.log(HIGHEST_SIGNAL)) | (gradient > 0)
    values, vectors = np.linalg.eigh(hessian * free * free[:, None])
    slopes = (gradient * free) @ vectors
    return np.asarray(vectors @ (slopes / np.maximum(abs(values), abs(slopes) / LONGEST_STEP).clip(1e-6)))
