"""Gaussian bumps as features: their centres and widths."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ridgekit.bases.feature_maps import Penalty
from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.specs import RBF, choices
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Mask, to_numpy
from ridgekit.linalg.kmeans import k_means
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.candidates.metric_learning import learn_metrics, widths_by_name
from ridgekit.tuning.candidates.width_search import search_scale
from ridgekit.tuning.made_up_centres import with_made_up_centres
from ridgekit.tuning.routes.feature_routes import FeatureRoute, feature_route
from ridgekit.tuning.search import (
    Search,
    on_blind_rows,
)
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import blind_sets

SEARCHED_COUNTS = (20, 80, 320)
ROWS_PER_CENTRE = 30
# For a width of each column. A third of fewer rows could not show the error.
FEWEST_ROWS = 50


def rbf(training: Training, basis: RBF) -> Candidate:
    if training.settings.private and basis.has_given_centers:
        raise RidgekitError("private=True makes up the centers itself; give their number")
    given = _given_centres(training, basis) if basis.has_given_centers else None
    counts = _counts(training, basis) if given is None else [len(given)]
    routes = [feature_route(training, count or training.rows) for count in counts]

    def fit(training: Training, _: Sequence[CandidateFit]) -> CandidateFit:
        search, blind = Search(training), list[Mask]()
        for width in choices(basis.width):
            start = 1.0 if isinstance(width, str) else width
            if (
                is_word(width, "auto")
                and len(training.dataset.encoding.used) > 1
                and training.rows >= FEWEST_ROWS
            ):
                classes = training.dataset.target.classes is not None
                blind = blind_sets(
                    training.block, training.validation, classes, training.seed, may_cross_fit=False
                )
                start = _learnt_widths(training, blind)
            for count, route in zip(counts, routes):
                centres = (
                    given
                    if given is not None
                    else _made_up(training, start, count)
                    if training.settings.private
                    else _clustered(training, start, count)
                    if count
                    else _rows(training)
                )
                merit = partial(_merit, search, route, centres, start)
                if isinstance(width, str):
                    search_scale(merit, training.columns.typical_distance(start))
                else:
                    merit(1.0)
        return on_blind_rows(training, search.result(), blind) if blind else search.result()

    return Candidate("rbf", routes, fit)


def _merit(search: Search, route: FeatureRoute, centres: Floats, width: Any, factor: float) -> float:
    """Offers the bumps of `factor` times that width."""
    training = search.training
    width = (
        {key: factor * value for key, value in width.items()}
        if isinstance(width, Mapping)
        else factor * width
    )
    features = KernelMap(
        training.columns.scaled_by(width), "gaussian", centres, made_up=training.settings.private
    )
    penalty = Penalty(penalty_factors(training, len(centres), by_column=False), alike=True)
    search.offer(
        RBF(centres, width), features, route.solver(training, training.problem(features, penalty), None)
    )
    return search.last_merit


def _learnt_widths(training: Training, blind: list[Mask]) -> dict[str, float] | float:
    """In the units of the basis's inputs."""
    columns = training.columns
    if not (found := learn_metrics(training, ["gaussian"], blind)):
        return 1.0
    widths = widths_by_name(training.dataset.encoding.used, found["gaussian"][0].spreads)
    spreads = np.sqrt(np.bincount(columns.owners, columns.scales.variance * columns.standardizer.factor**2))
    scaled = {name: float(width * (spread or 1.0)) for (name, width), spread in zip(widths.items(), spreads)}
    return dict.fromkeys(training.dataset.encoding.used, 1.0) | scaled


def _given_centres(training: Training, basis: RBF) -> Floats:
    try:
        return training.columns.of(training.dataset.encoding.encode(basis.centers))
    except RidgekitError as error:
        raise RidgekitError(f"the RBF centers must be rows like those of X: {error}") from None


def _counts(training: Training, basis: RBF) -> list[int]:
    """0 stands for a bump on every row."""
    named = {
        "rows": [0],
        "auto": sorted({min(count, max(len(training.block) // 2, 1)) for count in SEARCHED_COUNTS}),
    }
    return [int(count) for setting in choices(basis.centers) for count in named.get(setting, [setting])]


def _rows(training: Training) -> Floats:
    if not training.dataset.in_memory:
        raise RidgekitError("a bump on every row needs the rows in memory; give a number of centers")
    return training.columns.all_rows


def _made_up(training: Training, width: Any, count: int) -> Array:
    bumps = KernelMap(training.columns.scaled_by(width), "gaussian", None)
    return with_made_up_centres(training, bumps, count or training.rows).centres


def _clustered(training: Training, width: Any, count: int) -> Floats:
    embedding = training.columns.scaled_by(width)
    some = training.dataset.source.resident.sample(max(ROWS_PER_CENTRE * count, 3000), training.seed)
    points = np.round(to_numpy(embedding(some.X)), 9)
    centres, _ = k_means(points, count, training.seed, to_numpy(some.weights))
    return centres / np.where(embedding.factor > 0, embedding.factor, 1.0) + embedding.shift
