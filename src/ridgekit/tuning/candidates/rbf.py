"""Gaussian bumps as features: their centres and widths."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ridgekit.bases.kernel import KernelMap
from ridgekit.bases.maps import Affine, Penalty
from ridgekit.bases.specs import RBF, choices
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, Mask, to_numpy
from ridgekit.linalg.clusters import k_means
from ridgekit.tuning.candidates.kernel import scaled_by, typical_distance
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.routes import feature_solver
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import is_word
from ridgekit.tuning.trial import Best, Contest, Entry, honest
from ridgekit.tuning.widths.blind import blind_sets
from ridgekit.tuning.widths.learning import learn_metrics, widths_by_name
from ridgekit.tuning.widths.scale import search_scale

SEARCHED_COUNTS = (20, 80, 320)
ROWS_PER_CENTRE = 30


def rbf_entries(contest: Contest, basis: RBF) -> list[Entry]:
    setup, best, blind = contest.setup, Best(), list[Mask]()
    for width in choices(basis.width):
        tuned = isinstance(width, str)
        if is_word(width, "auto") and len(setup.dataset.encoding.used) > 1:
            blind = blind_sets(setup, may_cross_fit=False)
            found = learn_metrics(setup, ["gaussian"], blind)
            width = _per_input(setup, widths_by_name(setup, found[0][0].spreads)) if found else 1.0
        elif tuned:
            width = 1.0
        for centres in _centre_sets(setup, basis, scaled_by(setup, width)):

            def merit(factor: float, width: Any = width, centres: Floats = centres) -> float:
                scaled = (
                    {key: factor * value for key, value in width.items()}
                    if isinstance(width, Mapping)
                    else factor * width
                )
                features = KernelMap(scaled_by(setup, scaled), "gaussian", centres)
                penalty = Penalty(penalty_factors(setup, len(centres), by_column=False), alike=True)
                problem = setup.problem(features, penalty)
                trial = contest.run(RBF(centres, scaled), features, feature_solver(setup, problem))
                best.offer(trial)
                return trial.merit

            if tuned:
                search_scale(merit, typical_distance(setup, scaled_by(setup, width)))
            else:
                merit(1.0)
    return [honest(setup, entry, blind) for entry in best.entries] if blind else best.entries


def _per_input(setup: Setup, widths: dict[str, float]) -> dict[str, float]:
    """From standard deviations to the units of the basis's inputs."""
    owners = setup.dataset.encoding.owners[: setup.columns]
    spreads = np.sqrt(np.bincount(owners, setup.scales.variance * setup.centring.factor**2))
    found = {name: float(width * (spread or 1.0)) for (name, width), spread in zip(widths.items(), spreads)}
    return dict.fromkeys(setup.dataset.encoding.used, 1.0) | found


def _centre_sets(setup: Setup, basis: RBF, embedding: Affine) -> list[Floats]:
    if basis.has_given_centers:
        try:
            return [setup.columns_of(setup.dataset.encoding.encode(basis.centers))]
        except RidgekitError as error:
            raise RidgekitError(f"the RBF centers must be rows like those of X: {error}") from None
    searched = sorted({min(count, max(len(setup.block) // 2, 1)) for count in SEARCHED_COUNTS})
    counts = itertools.chain(
        *(searched if is_word(count, "auto") else [count] for count in choices(basis.centers))
    )
    return [
        _rows(setup) if is_word(count, "rows") else _clustered(setup, embedding, int(count))
        for count in counts
    ]


def _rows(setup: Setup) -> Floats:
    if not setup.dataset.in_memory:
        raise RidgekitError("a bump on every row needs the rows in memory; give a number of centers")
    return setup.dense_rows


def _clustered(setup: Setup, embedding: Affine, count: int) -> Floats:
    some = setup.dataset.source.resident.sample(max(ROWS_PER_CENTRE * count, 3000), setup.seed)
    points = np.round(to_numpy(embedding(some.X)), 9)
    centres, _ = k_means(points, count, setup.seed, to_numpy(some.weights))
    return centres / np.where(embedding.factor > 0, embedding.factor, 1.0) + embedding.shift
