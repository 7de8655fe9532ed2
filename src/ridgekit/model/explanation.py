"""Each of the user's columns' share of a prediction."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np

from ridgekit.bases.feature_maps import FeatureMap, LinearMap
from ridgekit.bases.forest import Forest
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.data.encoding import Encoding
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, dense, double, is_sparse, scipy_module, to_numpy
from ridgekit.linalg.memory import slices
from ridgekit.losses.links import Link
from ridgekit.model.logits import Calibration
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member, Predictor
from ridgekit.model.shapley import Shapley
from ridgekit.model.single_precision import in_single_precision
from ridgekit.model.walks import NUMBERS_AT_ONCE, LinearWalker, Walker

# A row's evaluations are this much work, within these limits.
WORK, FEWEST_EVALUATIONS, MOST_EVALUATIONS = 2_500_000, 100, 1000
LINEAR_EVALUATIONS, OVERLAP_WORK = 5000, 3
PROBED_ROWS, NEAR_ENOUGH = 32, 2e-3


def linear_member(predictor: Predictor) -> Member | None:
    """The only member, if the scores are linear in the encoded columns."""
    member = predictor.leader
    alone = len(predictor.members) == 1 and not (predictor.fence or predictor.repeats)
    plain = isinstance(member.features, LinearMap) and not (member.log_scale or member.calibration)
    return member if alone and plain else None


def walker_of(encoding: Encoding, predictor: Predictor, calibration: Calibration | None) -> Walker:
    """Of the prediction, or of a classifier's logits."""
    outer = partial(_outputs, predictor, calibration)
    arguments = (partial(_composed, predictor, calibration), encoding.owners, len(encoding.used))
    if (member := linear_member(predictor)) is None:
        return Walker(*arguments)
    return LinearWalker(*arguments, member.solution.coef, member.solution.intercept, outer)


def quick_walker(exact: Walker, predictor: Predictor, calibration: Calibration | None, X: Array) -> Walker:
    """In single precision, if that is near enough on the rows X. A kernel without noise may need more."""
    if not any(member.kernel for member in predictor.members):
        return exact
    quick = replace(exact, function=partial(_composed, in_single_precision(predictor), calibration))
    ours, theirs = (walker.function(X[:PROBED_ROWS]) for walker in (exact, quick))
    return quick if (np.abs(ours - theirs) <= NEAR_ENOUGH * ours.std(axis=0)).all() else exact


def evaluations_for(predictor: Predictor) -> int:
    """What one row may cost."""
    if linear_member(predictor):
        return LINEAR_EVALUATIONS
    work = sum(_work(member.features) for member in predictor.members)
    return int(np.clip(WORK // max(work, 1), FEWEST_EVALUATIONS, MOST_EVALUATIONS))


def _work(features: FeatureMap) -> int:
    """Of one evaluation, in units of a kernel's value."""
    if isinstance(features, KernelStack):
        return sum(map(_work, features.kernels))
    if isinstance(features, KernelMap):
        return features.size * (OVERLAP_WORK if features.overlap else 1)
    if isinstance(features, Forest):
        return len(features.outputs)
    return 0 if isinstance(features, LinearMap) else features.size


def _outputs(predictor: Predictor, calibration: Calibration | None, scores: Floats) -> Floats:
    values = predictor.mean(scores if predictor.floor is None else np.maximum(scores, predictor.floor))
    return np.asarray(values if calibration is None else calibration.logits(values))


def _composed(predictor: Predictor, calibration: Calibration | None, X: Array) -> Floats:
    return _outputs(predictor, calibration, predictor.scores(X))


@dataclass(frozen=True)
class Contributions:
    base: Floats
    values: Floats  # (rows, columns used, outputs)
    errors: Floats


class Explainer:
    """Explains encoded rows against encoded background rows, by default the model's made-up ones."""

    def __init__(self, model: Model, background: Array | None = None, evaluations: int | None = None) -> None:
        if evaluations is not None and (not isinstance(evaluations, Integral) or evaluations < 1):
            raise RidgekitError(f"evaluations must be a whole number above 0, not {evaluations!r}")
        if background is not None and not background.shape[0]:
            raise RidgekitError("the background has no rows; give some, or leave it out")
        self._walker = walker_of(model.encoding, model.predictor, model.calibration)
        rows = _own_background(model) if background is None else double(to_numpy(background))
        self._background = self._walker.points(rows)
        quick = quick_walker(self._walker, model.predictor, model.calibration, rows)
        self._shapley = Shapley(self._walker, quick, self._background, evaluations_for(model.predictor))
        if evaluations is not None:
            self._shapley = replace(self._shapley, budget=evaluations, goal=0.0, insists=False)
        bent = model.calibration is not None and model.calibration.bends is not None
        self._straight = model.predictor.link is Link.IDENTITY and model.predictor.floor is None and not bent

    def __call__(self, X: Array) -> Contributions:
        X, walker, base = _like(double(to_numpy(X)), self._background.X), self._walker, self._shapley.base
        if not X.shape[0]:
            values = errors = np.zeros((0, walker.columns, len(base)))
        elif isinstance(walker, LinearWalker) and self._straight:
            slopes = walker.outer(walker.coef) - walker.outer(0 * walker.coef[:1])
            usual = walker.by_owner(np.asarray(self._background.X.mean(axis=0))[None], slopes)
            parts = slices(X.shape[0], max(NUMBERS_AT_ONCE // (walker.width(X) * len(base)), 1))
            values = np.concatenate([walker.by_owner(X[part], slopes) - usual for part in parts])
            errors = np.zeros(values.shape)
        else:
            values, errors = self._shapley.values(X)
        return Contributions(base, values, errors)


def _own_background(model: Model) -> Array:
    """A file of format 1 has only a typical row."""
    encoding = model.encoding
    sparse = encoding.dense_size < len(encoding.owners)
    if model.population is None:
        typical = model.diagnostics.value.typical[None]
        return _as_csr(typical) if sparse else typical
    population = model.population.value
    return population.background.matrix(len(encoding.owners), sparse or population.histograms is None)


def _like(X: Array, background: Array) -> Array:
    return _as_csr(X) if is_sparse(background) else dense(X)


def _as_csr(X: Array) -> Array:
    return scipy_module("sparse").csr_array(X)
