"""One decomposition that solves (G + αP)θ = b for every α.

Vectors V with VᵀGV = diag(g) and VᵀPV = diag(p) give (G + αP)⁻¹ = V diag(1 / (g + αp)) Vᵀ. Where the columns
have like scales, V comes from one `eigh`. Elsewhere `eigh` would lose the small columns beside the large
ones, so G + α₀P is first whitened by a factorisation that does not mind scale. That is accurate for α within
four decades of the anchor α₀, so each such window of α gets its own vectors when it is first asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgekit.linalg import backend
from ridgekit.linalg.backend import (
    EPSILON,
    Array,
    Floats,
    Indices,
    Mask,
    join,
    like,
    namespace,
    row_squares,
    to_numpy,
)

LIKE_SCALES = 1e5
MANY_ALPHAS = 64
WINDOW_SPAN = 1e8
NULL_TOLERANCE = 16 * EPSILON
# α = 0 is taken as this share of the smallest eigenvalue: the limit from above, so the minimum norm.
VANISHING = 1e-15


@dataclass(frozen=True)
class Window:
    """The diagonalised problem. The vectors and loadings stay on their device; the rest is on the host."""

    vectors: Array
    loadings: Array  # Vᵀb
    gram: Floats
    penalty: Floats
    rounding: Floats  # how far rounding may have moved each g, in units of the machine epsilon
    log_det: float = 0.0  # of the matrix that was whitened

    def filter(self, alphas: Floats) -> "Filter":
        if not self.gram.all():
            alphas = np.maximum(alphas, VANISHING * _ratios(self.gram, self.penalty).min())
        gains = 1 / np.maximum(self.gram[:, None] + self.penalty[:, None] * alphas, 1e-200)
        return Filter(
            self.vectors, self.loadings, self.gram, self.penalty, self.rounding, gains, self.log_det
        )


@dataclass(frozen=True)
class Filter:
    """The solutions at some alphas: θ(αₖ) = vectors · (gains[:, k] ∘ loadings)."""

    vectors: Array
    loadings: Array
    gram: Floats
    penalty: Floats
    rounding: Floats
    distinct_gains: Floats  # (vectors, alphas); 0 outside each α's window
    whitened_log_det: Floats | float
    which: Indices | None = None  # with many targets, each one's column there: few of their α differ

    @cached_property
    def gains(self) -> Floats:
        return np.asarray(self.per_alpha(self.distinct_gains.T).T)

    def per_alpha(self, rows: Array) -> Array:
        """From a row for each distinct α to one for each α that was asked for."""
        return rows if self.which is None else rows[like(self.which, rows)]

    def shrunk(self, chosen: slice = slice(None)) -> Array:
        """Coefficients on the vectors, as (alphas, vectors, targets)."""
        return like(self.gains.T[chosen, :, None], self.loadings) * self.loadings

    def shrunk_per_target(self) -> Array:
        """Coefficients on the vectors, where the filter has one α for all targets or one for each."""
        return self.per_alpha(like(self.distinct_gains.T, self.loadings)).T * self.loadings

    def weighted_energy(self, weights: Floats) -> Floats:
        """Σⱼ weights[j, k] · loadings[j, t]², as (alphas, targets)."""
        energy: Floats = to_numpy(like(weights.T, self.loadings) @ self.loadings**2)
        return energy

    @property
    def df(self) -> Floats:
        df: Floats = self.per_alpha(self.gram @ self.distinct_gains)
        return df

    @property
    def log_det(self) -> Floats:
        """Of G + αP."""
        logs: Floats = np.log(np.where(self.distinct_gains > 0, self.distinct_gains, 1.0)).sum(axis=0)
        return np.asarray(self.per_alpha(self.whitened_log_det - logs))

    @property
    def condition(self) -> Floats:
        """The factor by which rounding grows in the solution, for each α."""
        growth: Floats = self.per_alpha(
            (self.rounding[:, None] * self.distinct_gains).max(axis=0, initial=1.0)
        )
        return growth


class Spectrum:
    def __init__(self, decompose: Callable[[float], Window], anchors: Floats) -> None:
        self._decompose = decompose
        self._anchors = anchors
        self._windows: dict[int, Window] = {}

    @classmethod
    def of_gram(cls, gram: Array, right: Array, penalty: Floats, live: Mask, alike: bool) -> "Spectrum":
        """For a diagonal penalty. Columns that are not `live` get no coefficient.

        Where they are `alike`, the small ones need no more digits than the large ones leave them.
        """
        if not live.all():
            kept = like(np.flatnonzero(live), gram)
            gram, right, penalty = gram[kept][:, kept], right[kept], penalty[live]
        ratios = _ratios(to_numpy(gram.diagonal()), penalty)
        if not penalty.all() or (not alike and ratios.max() > LIKE_SCALES * ratios.min()):
            return cls(
                lambda anchor: _primal(_whitened(gram, right, penalty, anchor), live), _anchors(ratios)
            )
        scale = like(penalty**-0.5, gram)[:, None]
        window = _plain(gram * (scale * scale.T), right * scale)
        window = _primal(replace(window, vectors=window.vectors * scale, log_det=np.log(penalty).sum()), live)
        return cls(lambda _: window, ratios[:1])

    @classmethod
    def of_kernel(
        cls, gram: Array, right: Array, lift: Callable[[Array], Array], size: float, graded: bool
    ) -> "Spectrum":
        """For P = I and a large G, which is overwritten. `lift` maps the vectors to the caller's coordinates.

        `size` is the norm of the matrix that G was cut from, and so sets its rounding. A `graded` G has some
        rows and columns far above that.
        """

        def lifted(window: Window) -> Window:
            return _with_exact_nulls(replace(window, vectors=lift(window.vectors)))

        if graded:
            ratios = np.array([size / len(gram), float(gram.diagonal().max())])
            return cls(lambda anchor: lifted(_whitened_kernel(gram, right, anchor)), _anchors(ratios))
        window = _plain(gram, right)
        window = lifted(replace(window, rounding=np.maximum(window.rounding, size)))
        return cls(lambda _: window, np.array([size or 1.0]))

    @classmethod
    def of_factor(cls, root: Floats, projected: Array, penalty_root: Floats, live: Mask) -> "Spectrum":
        """For G = RᵀR, b = Rᵀ·`projected` and P = SᵀS, without forming any of them."""
        if not live.any():
            nothing = like(np.zeros((0, 0)), projected)
            window = _primal(_plain(nothing, projected[:0]), live)
            return cls(lambda _: window, np.ones(1))
        data, targets, penalty_root = root[:, live], to_numpy(projected), penalty_root[:, live]

        def decompose(anchor: float) -> Window:
            return _primal(_stacked(data, targets, penalty_root, anchor, projected), live)

        return cls(decompose, _anchors(_ratios(row_squares(data.T), row_squares(penalty_root.T))))

    def span(self) -> tuple[float, float]:
        """The smallest and largest eigenvalues of G relative to P: α matters between them."""
        ends = []
        for index in {0, len(self._anchors) - 1}:
            window = self._window(index)
            resolved = (window.gram > 0) & (window.penalty * self._anchors[index] > 1e-12)
            ends += [window.gram[resolved] / window.penalty[resolved]]
        values = np.concatenate(ends)
        return (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)

    def at(self, alphas: Floats) -> Filter:
        if len(alphas) > MANY_ALPHAS:
            distinct, which = np.unique(alphas, return_inverse=True)
            if len(distinct) < len(alphas):
                return replace(self.at(distinct), which=which)
        if len(self._anchors) == 1:
            return self._window(0).filter(alphas)
        owners = np.searchsorted(self._anchors[:-1] * WINDOW_SPAN**0.5, alphas)
        parts = {index: self._window(index).filter(alphas) for index in sorted(set(owners.tolist()))}
        return Filter(
            join([part.vectors for part in parts.values()], axis=1),
            join([part.loadings for part in parts.values()]),
            join([part.gram for part in parts.values()]),
            join([part.penalty for part in parts.values()]),
            join([part.rounding for part in parts.values()]),
            join([part.gains * (owners == index) for index, part in parts.items()]),
            np.array([self._window(index).log_det for index in owners.tolist()]),
        )

    def _window(self, index: int) -> Window:
        if index not in self._windows:
            self._windows[index] = self._decompose(float(self._anchors[index]))
        return self._windows[index]


def _ratios(gram_diagonal: Floats, penalty_diagonal: Floats) -> Floats:
    present = (gram_diagonal > 0) & (penalty_diagonal > 0)
    return gram_diagonal[present] / penalty_diagonal[present] if present.any() else np.ones(1)


def _anchors(ratios: Floats) -> Floats:
    lowest = max(ratios.min() * 1e-2, ratios.max() * 1e-200)
    steps = (np.log(ratios.max()) - np.log(lowest)) / np.log(WINDOW_SPAN) - 0.5
    anchors: Floats = lowest * WINDOW_SPAN ** np.arange(np.ceil(max(steps, 0)) + 1)
    return anchors


def _plain(gram: Array, right: Array) -> Window:
    values, vectors = backend.eigh(gram)
    return Window(
        vectors,
        backend.product(vectors.T, right),
        values,
        np.ones(len(values)),
        np.full(len(values), values.max(initial=0)),
    )


def _whitened(gram: Array, right: Array, penalty: Floats, anchor: float) -> Window:
    xp, anchored = namespace(gram), like(anchor * penalty, gram)
    root = backend.cholesky(backend.add_to_diagonal(xp.asarray(gram, copy=True), anchored))
    log_det = 2 * float(xp.log(root.diagonal()).sum())
    whitener = backend.invert_upper(root)
    penalty_root = xp.sqrt(anchored)[:, None] * whitener
    shares, rotation = backend.eigh(backend.product(penalty_root.T, penalty_root))
    vectors, shares = backend.product(whitener, rotation), shares.clip(0, 1)
    rounding = 1 + to_numpy(gram.diagonal() @ vectors**2)
    return Window(vectors, backend.product(vectors.T, right), 1 - shares, shares / anchor, rounding, log_det)


def _whitened_kernel(gram: Array, right: Array, anchor: float) -> Window:
    """Where the large rows depend on each other, the anchor has to rise above their rounding."""
    try:
        return _whitened(gram, right, np.ones(len(gram)), anchor)
    except backend.NotPositiveDefiniteError:
        if not anchor < float(gram.diagonal().max()):
            raise
        return _whitened_kernel(gram, right, 100 * max(anchor, 1e-300))


def _stacked(data: Floats, targets: Floats, penalty_root: Floats, anchor: float, reference: Array) -> Window:
    norms = np.sqrt(row_squares(data.T))
    # The last block is far below rounding. It keeps repeated unpenalised columns from making R singular.
    floor = np.diag(1e-12 * np.where(norms > 0, norms, ~penalty_root.any(axis=0)))
    q, whitener = backend.pivoted_qr(np.vstack([data, anchor**0.5 * penalty_root, floor]))
    # Zero rows make the SVD give a full set of right vectors where there are fewer rows than columns.
    padding = ((0, max(len(norms) - len(data), 0)), (0, 0))
    left, cosines, rotation = np.linalg.svd(np.pad(q[: len(data)], padding), full_matrices=False)
    vectors = whitener @ rotation.T
    loadings = cosines[:, None] * (left[: len(data)].T @ targets)
    shares = row_squares(rotation @ q[len(data) :].T)
    rounding = len(norms) * NULL_TOLERANCE * (1 + norms**2 @ vectors**2)
    log_det = -2 * np.linalg.slogdet(whitener)[1]
    return Window(
        like(vectors, reference), like(loadings, reference), cosines**2, shares / anchor, rounding, log_det
    )


def _with_exact_nulls(window: Window) -> Window:
    null = window.gram <= NULL_TOLERANCE * window.rounding
    return replace(window, gram=np.where(null, 0.0, window.gram))


def _primal(window: Window, live: Mask) -> Window:
    """Xᵀy has no part in the null space of XᵀX. Columns that were left out come back as zeros."""
    window = _with_exact_nulls(window)
    if not window.gram.all():
        window = replace(window, loadings=like(window.gram[:, None] > 0, window.loadings) * window.loadings)
    if live.all():
        return window
    vectors = like(np.zeros((len(live), len(window.gram))), window.loadings)
    vectors[like(live, vectors)] = window.vectors
    return replace(window, vectors=vectors)
