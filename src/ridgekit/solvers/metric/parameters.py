"""The parameters of a learnt kernel, K = shape(‖Z − Z′‖) + T·Tᵀ.

Z is an `Embedding` and T the standardised columns, weighted. Every weight is the product of a level that all
share, a factor for its column and one for its ramp. The factors have priors on their logs, so that few rows
leave the metric plain and many can make it sharp.
"""

from dataclasses import dataclass

import numpy as np

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.feature_maps import Affine
from ridgekit.bases.overlap import Overlap
from ridgekit.bases.ramps import Ramps
from ridgekit.data.encoding import Encoding, Span
from ridgekit.linalg.backend import Array, Floats, Indices, join, like, single, to_numpy

Parameters = dict[str, Floats]

# The prior's deviation and the relative step of each kind of parameter. Every prior is centred on 0.
PRIORS = {
    "alpha": (np.inf, 1.5),
    "warp": (2.0, 1.0),
    "warp_column": (1.0, 1.0),
    "warp_ramp": (0.5, 0.35),
    "warp_rank": (0.35, 0.3),
    "height": (2.0, 1.0),
    "height_column": (1.0, 1.0),
    "height_ramp": (0.5, 0.35),
    "trend": (2.0, 1.0),
    "trend_column": (0.7, 0.5),
    "mix": (0.7, 0.3),
    "near_span": (1.5, 1.0),
    "trend_span": (1.5, 1.0),
}
MOST_PIECES, MOST_RAMPS = 12, 1500
# With more columns than this there are too few ramps to warp by, and too many pairs to mix.
MOST_MIXED = 600


def snapped(values: Floats) -> Floats:
    """Rounded so that the last digits, which differ with the data's units, cannot steer the search."""
    return np.round(values * 4096) / 4096


@dataclass(frozen=True)
class RampCoding:
    """The fixed part: the columns' ramps, and how far each climbs."""

    standardizer: Affine
    ramps: Ramps
    centre: Floats
    rise: Floats  # in standard deviations
    rank_rise: Floats  # the same for the column's ranks
    group_of_column: Indices  # the levels of a category share their factors
    spans: tuple[Span, ...]  # of the sparse columns, which each get a weight in the distance and in the trend
    sparse_size: int

    @classmethod
    def of(cls, sample: Floats, encoding: Encoding) -> "RampCoding":
        """`sample` has the dense columns of some rows."""
        dense = encoding.dense_size
        measured, owners = encoding.measured[:dense], encoding.owners[:dense]
        spans = tuple(Span(start - dense, stop - dense, text) for start, stop, text in encoding.sparse_spans)
        pieces = int(np.clip(MOST_RAMPS // max(measured.sum(), 1), 1, MOST_PIECES))
        ramps, deviation = Ramps.of(sample, range(len(measured)), pieces), sample.std(axis=0)
        counts = np.bincount(ramps.columns, minlength=len(measured))
        level = ~measured & (counts <= 1) & ~np.isin(owners, owners[measured])
        levels = np.bincount(owners, level)[owners]
        factor = np.where(
            level, np.where(levels == 2, 2**0.5, 1.0), 1 / np.where(counts > 0, deviation, np.inf)
        )
        factor = np.where(~measured & ~level & (counts == 1), 1.0, factor) * (counts > 0)
        rise = ramps.lengths * factor[ramps.columns]
        rank_rise = np.where(counts[ramps.columns] > 1, _rank_rises(sample, ramps), rise)
        groups = np.unique(
            np.where(level, owners, len(owners) + np.arange(len(owners))), return_inverse=True
        )[1]
        rise, rank_rise = (np.exp(snapped(np.log(values))) for values in (rise, rank_rise))
        return cls(
            Affine(sample.mean(axis=0), factor),
            ramps,
            ramps(sample).mean(axis=0),
            rise,
            rank_rise,
            groups,
            spans,
            len(encoding.owners) - dense,
        )

    @property
    def groups(self) -> Indices:
        """The group of each ramp."""
        return self.group_of_column[self.ramps.columns]

    @property
    def side(self) -> int:
        return self.standardizer.size if self.standardizer.size <= MOST_MIXED else 0

    def views(self, X: Floats) -> tuple[Array, Array]:
        """The ramps and the standardised columns that the search works on."""
        return single(snapped(self.ramps(X) - self.centre)), single(snapped(self.standardizer(X)))

    def start(self) -> Parameters:
        groups = int(self.group_of_column.max(initial=-1)) + 1
        sizes = {
            "column": (groups,),
            "rank": (groups,),
            "ramp": self.rise.shape,
            "mix": (self.side, self.side),
            "span": (len(self.spans),),
        }
        return {name: np.zeros(sizes.get(name.split("_")[-1], (1,))) for name in PRIORS}


def _rank_rises(sample: Floats, ramps: Ramps) -> Floats:
    rises = np.empty(len(ramps.columns))
    for column in np.unique(ramps.columns):
        values, counts = np.unique(sample[:, column], return_counts=True)
        ranks, mine = (np.cumsum(counts) - counts / 2) / len(sample), ramps.columns == column
        knots = np.interp(np.append(ramps.starts[mine], values[-1]), values, ranks)
        rises[mine] = np.diff(knots) / np.sqrt(np.average((ranks - 0.5) ** 2, weights=counts))
    return rises


class Metric:
    """The kernel at some parameters."""

    def __init__(self, code: RampCoding, p: Parameters) -> None:
        self._code, groups, unit = code, code.groups, -0.5 * np.log(len(p["warp_column"]) + len(code.spans))
        self._to_rank = np.log(code.rank_rise / code.rise)
        warp = (
            p["warp"]
            + p["warp_column"][groups]
            + p["warp_ramp"]
            + (0.5 + p["warp_rank"][groups]) * self._to_rank
        )
        height = p["height"] + p["height_column"][groups] + p["height_ramp"]
        self._slopes = code.rise * np.exp(unit + warp)
        self._heights = (code.rise * code.rank_rise) ** 0.25 * np.exp(unit - 0.5 + height)
        self._trend = np.exp(unit - 1 + p["trend"] + p["trend_column"][code.group_of_column])
        self._mix = (
            (np.eye(code.side) + p["mix"])[code.ramps.columns] if code.side else np.zeros((len(groups), 0))
        )
        self._mixing = self._slopes[:, None] * self._mix
        self.span_near = np.exp(2 * (unit - 0.5 + p["near_span"]))
        self.span_trend = np.exp(2 * (unit - 1 + p["trend_span"]))
        self.alpha = 0.1 * float(np.exp(p["alpha"][0]))

    @property
    def embedding(self) -> Embedding:
        code = self._code
        return Embedding(code.standardizer.size, code.ramps, code.centre, self._mixing, self._heights)

    @property
    def trend(self) -> Affine:
        return Affine(self._code.standardizer.shift, self._code.standardizer.factor * self._trend)

    @property
    def overlap(self) -> Overlap | None:
        if not self._code.spans:
            return None
        near, trend = weights = np.zeros((2, self._code.sparse_size))
        for span, *both in zip(self._code.spans, self.span_near, self.span_trend):
            weights[:, span.start : span.stop] = np.c_[both]
        return Overlap(float(self.span_near.sum()), near, trend)

    def embedded(self, ramps: Array) -> Array:
        mixing, heights = (like(part, ramps, ramps.dtype) for part in (self._mixing, self._heights))
        return join([ramps @ mixing, ramps * heights], axis=1)

    def trended(self, columns: Array) -> Array:
        return columns * like(self._trend, columns, columns.dtype)

    def pulled_back(self, ramps: Array, Z: Array, T: Array, dZ: Array, dT: Array) -> Parameters:
        """The gradient in the parameters, given that in Z and in T."""
        code, side, count = self._code, self._code.side, int(self._code.group_of_column.max(initial=-1)) + 1
        d_mixing = to_numpy(ramps.T @ dZ[:, :side])
        warp = (d_mixing * self._mixing).sum(axis=1)
        height, trend = to_numpy((dZ[:, side:] * Z[:, side:]).sum(0)), to_numpy((dT * T).sum(0))
        mix, firsts = np.zeros((side, side)), np.flatnonzero(np.diff(code.ramps.columns, prepend=-1))
        if side:
            mix[code.ramps.columns[firsts]] = np.add.reduceat(self._slopes[:, None] * d_mixing, firsts)
        return {
            "mix": mix,
            "warp": warp.sum(),
            "warp_column": np.bincount(code.groups, warp, count),
            "warp_ramp": warp,
            "warp_rank": np.bincount(code.groups, warp * self._to_rank, count),
            "height": height.sum(),
            "height_column": np.bincount(code.groups, height, count),
            "height_ramp": height,
            "trend": trend.sum(),
            "trend_column": np.bincount(code.group_of_column, trend, count),
        }

    def spreads(self, sample: Floats) -> Floats:
        """For each column, the variance that it gives the embedding: 1/width², if it were simply scaled."""
        code = self._code
        ramps, columns = code.ramps(sample) - code.centre, code.ramps.columns
        firsts = np.flatnonzero(np.diff(columns, prepend=-1))
        warped = np.add.reduceat(ramps * self._slopes, firsts, axis=1).var(axis=0) * (
            self._mix[firsts] ** 2
        ).sum(axis=1)
        size = code.standardizer.size
        stepped = np.bincount(columns, ramps.var(axis=0) * self._heights**2, size)
        return np.asarray(stepped + np.bincount(columns[firsts], warped, size), dtype=np.float64)
