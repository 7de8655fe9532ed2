"""Deciding, edge by edge, whether the linear model's slope goes on past the training rows."""

import numpy as np

from ridgekit.diagnostics.edges import Edges
from ridgekit.diagnostics.held_out_scores import Scoring, Tested
from ridgekit.linalg.backend import Array, Floats, is_sparse, to_numpy
from ridgekit.model.fence import Fence
from ridgekit.model.predictor import Predictor

# The share of a column's range by which the default follows its curves past the training rows.
MARGIN = 0.1
SAMPLE_NUMBERS, SAMPLE_ROWS = 4_000_000, (200, 20_000)
CLEARLY = 3.0  # standard errors
NEGLIGIBLE_BEND = 0.05  # of the slope
# Nothing stops a flag or a wave, which cannot leave its range.
NO_END = 1e100


def fitted_fence(scoring: Scoring, predictor: Predictor, linear: Floats, held_out: Floats) -> Fence:
    """`linear` holds the linear model's slopes. One that an edge does not bear out gives way to its own."""
    ranges, noise = scoring.dataset.ranges(), score_noise(scoring, held_out)
    straight = np.tile(linear, (2, 1))
    limited, rows = np.zeros_like(straight), int(np.clip(SAMPLE_NUMBERS // (len(linear) or 1), *SAMPLE_ROWS))
    X = to_numpy(scoring.dataset.source.resident.sample(rows, scoring.seed).X)
    edges = Edges.of(ranges.values(X).astype(np.float64), ranges.columns)
    # A few far rows decide the slope of a long tail, so there it has to show in the other rows too.
    shown = np.ones(linear.shape, dtype=bool)
    shown[ranges.columns] = np.abs(linear[ranges.columns]) * edges.spread[:, None] > CLEARLY * noise
    shown = np.tile(shown, (2, 1))
    if len(places := edges.places(np.arange(len(linear)))):
        line, long_tailed = straight[places], edges.long_tailed[:, None] | edges.tails_are_common
        straight *= shown | (not edges.tails_are_common)
        rises = predictor.scores(X[edges.rows]) - predictor.scores(_inside(X[edges.rows], edges))
        bends, errors = edges.slopes(rises - edges.overshoot @ line, noise)
        agrees = np.abs(bends) <= CLEARLY * errors + NEGLIGIBLE_BEND * np.abs(line)
        goes_on = agrees & ((shown[places] & (np.abs(line) > errors)) | ~long_tailed)
        own = np.where(long_tailed, edges.slopes(rises, noise)[0], line + bends)
        least = CLEARLY * np.maximum(errors, noise / edges.shared_reach[:, None].clip(1e-100)) * long_tailed
        straight[places], limited[places] = line * goes_on, own * (~goes_on & (np.abs(own) > least))
    low, high = np.full(len(linear), -NO_END), np.full(len(linear), NO_END)
    margin = MARGIN * (ranges.high - ranges.low)
    low[ranges.columns], high[ranges.columns] = ranges.low - margin, ranges.high + margin
    return Fence(low, high, straight, limited)


def _inside(X: Array, edges: Edges) -> Array:
    moves = np.add(*np.split(edges.overshoot, 2, axis=1))
    rows, places = np.nonzero(moves)
    if is_sparse(X):
        from scipy.sparse import csr_array

        return X - csr_array((moves[rows, places], (rows, edges.inner.columns[places])), X.shape)
    inside = X.astype(np.float64)
    inside[:, edges.inner.columns] -= moves
    return inside


def score_noise(scoring: Scoring, held_out: Floats) -> Floats:
    """On the scale of the scores. For the squared loss it is the held-out error's root."""
    tested = Tested.of(held_out, scoring.block)
    scores = tested.pick(held_out)
    pull, curvature = scoring.loss.gradient(tested.y, scores), scoring.loss.curvature(tested.y, scores)
    return np.asarray(np.sqrt(tested.mean(pull**2)) / tested.mean(curvature).clip(1e-100))
