"""The spline basis, which has nothing to tune but α."""

from dataclasses import replace

import numpy as np

from ridgekit.bases.b_splines import SplineMap
from ridgekit.bases.feature_maps import Penalty
from ridgekit.bases.specs import Spline
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.routes.feature_routes import FeatureRoute, feature_route
from ridgekit.tuning.search import fitted
from ridgekit.tuning.training import Training

MOST_FEATURES = 2000


def spline(training: Training, most_features: int = MOST_FEATURES) -> Candidate:
    return _candidate(training, _features(training, most_features))


def spline_if_curved(training: Training, most_features: int) -> Candidate:
    """Nothing to try if no column has three values, or if the columns are too many for even small curves."""
    features = _features(training, most_features)
    useful = features.curves and min(features.size, training.rows) <= MOST_FEATURES
    candidate = _candidate(training, features)
    return candidate if useful else replace(candidate, routes=[])


def _features(training: Training, most: int) -> SplineMap:
    return SplineMap.of(training.columns.standardizer, training.columns.sample, most)


def _candidate(training: Training, features: SplineMap) -> Candidate:
    route = feature_route(training, features.size)
    return Candidate("spline", [route], lambda training, _: _fit(training, features, route))


def _fit(training: Training, features: SplineMap, route: FeatureRoute) -> CandidateFit:
    factors = penalty_factors(training, len(training.dataset.encoding.owners))[: training.columns.count]
    # A factor of 0 frees a column's straight line. Its curve cannot be fitted without a penalty.
    per_curve = [np.full(len(curve.mixing), factors[curve.column] or 1.0) for curve in features.curves]
    penalty = Penalty(np.concatenate([factors, *per_curve]), alike=training.settings.standardize)
    return fitted(
        training, Spline(), features, route.solver(training, training.problem(features, penalty), None)
    )
