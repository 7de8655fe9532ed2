"""Running the searches that a fit needs, side by side."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.data.sources.source import sample_rows
from ridgekit.linalg.backend import Floats, Indices, Mask, like, single, to_numpy
from ridgekit.linalg.threads import parallel_map, using_threads
from ridgekit.solvers.metric.adam import Schedule, learnt_metric
from ridgekit.solvers.metric.gradient import JITTER, LearningBlock
from ridgekit.solvers.metric.parameters import Metric, RampCoding, snapped
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import row_units

# Steps and their size. The rough shape has less to gain from a finely turned metric.
SMOOTH_SCHEDULE, ROUGH_SCHEDULE = (60, 0.15), (40, 0.2)
# Where several searches are averaged, each makes do with less.
BLOCK, CROSS_FIT_BLOCK = 400, 300
CROSS_FIT_STEPS, CROSS_FIT_RATE = 0.7, 1.25
# From this many rows on, a search takes more steps: it has more to learn from, and is the smaller cost.
LONGER_FROM_ROWS, LONGEST = 5000, 4.0
MOST_NUMBERS, BYTES_PER_NUMBER, FEWEST_ROWS, MOST_TARGETS = 20_000_000, 64, 1500, 128


@dataclass(frozen=True)
class Learnt:
    metric: Metric
    alpha: float
    spreads: Floats  # for each column that is used: the variance that it gives the embedding


def learn_metrics(training: Training, shapes: list[str], blind: list[Mask]) -> dict[str, list[Learnt]]:
    """For each shape, one metric for each blind set. Empty if no column varies."""
    code = RampCoding.of(training.columns.sample, training.dataset.encoding)
    if not len(code.rise) and not code.spans:
        return {}
    width = len(code.rise) + training.columns.count + len(code.spans)
    numbers = (
        MOST_NUMBERS
        if training.budget.allows(BYTES_PER_NUMBER * width * len(training.block))
        else training.budget.bytes // BYTES_PER_NUMBER
    )
    used = sample_rows(
        len(training.block), max(min(numbers, MOST_NUMBERS) // width, FEWEST_ROWS), training.seed
    )
    rows, mean_weight = _rows(training, code, used), float(training.block.weights.mean())
    fixed, classes = training.settings.only_alpha(), training.dataset.target.classes is not None

    block, length, pace = BLOCK, float(np.clip((training.rows / LONGER_FROM_ROWS) ** 0.75, 1, LONGEST)), 1.0
    if len(blind) > 1:
        block, length, pace = CROSS_FIT_BLOCK, CROSS_FIT_STEPS * length, CROSS_FIT_RATE

    def learn(job: tuple[str, int]) -> Learnt:
        shape, number = job
        steps, rate = ROUGH_SCHEDULE if shape == "laplace" else SMOOTH_SCHEDULE
        steps, rate = round(length * steps), pace * rate
        alpha = fixed / mean_weight if fixed is not None and training.has_closed_form else None
        plan = Schedule(shape, steps, rate, block, classes, training.settings.fit_intercept, alpha)
        seen = np.flatnonzero(~blind[number][used])
        with using_threads(1):
            metric = learnt_metric(
                code,
                rows[like(seen if len(seen) else np.arange(1), rows.y)],
                plan,
                training.seed + number + 10 * len(shape),
            )
        diagonal = (
            1 + (metric.trend(training.columns.sample) ** 2).sum(axis=1).mean() + metric.span_trend.sum()
        )
        return Learnt(
            metric,
            mean_weight * (metric.alpha + JITTER * diagonal),
            _spreads(training, metric),
        )

    found = parallel_map(learn, [(shape, number) for shape in shapes for number in range(len(blind))])
    return {shape: found[place * len(blind) :][: len(blind)] for place, shape in enumerate(shapes)}


def widths_by_name(names: list[str], spreads: Floats) -> dict[str, float]:
    """The length scales, in standard deviations, that come closest to a learnt metric."""
    return {name: float(total**-0.5) if total > 0 else np.inf for name, total in zip(names, spreads)}


def _spreads(training: Training, metric: Metric) -> Floats:
    encoding, sample = training.dataset.encoding, training.columns.sample
    places = [*range(encoding.dense_size), *(span.start for span in encoding.sparse_spans)]
    spreads = [*metric.spreads(sample[:: -(-len(sample) // 1000)]), *metric.span_near / 2]
    return np.bincount(encoding.owners[places], spreads, len(encoding.used)).astype(np.float64)


def _rows(training: Training, code: RampCoding, used: Indices) -> LearningBlock:
    block, units = training.block[used], row_units(training.block, training.validation)
    y, weights = to_numpy(block.y).astype(np.float64), to_numpy(block.weights)
    if training.dataset.target.classes is None:
        y = y[:, sample_rows(y.shape[1], MOST_TARGETS, training.seed)]
        y = y - y.mean(axis=0) * training.settings.fit_intercept
        y = snapped(y / np.sqrt((y**2).mean(axis=0)).clip(1e-300))
    ramps, columns = code.views(training.columns.of(block.X))
    moved = partial(like, reference=block.y)
    weight, units = single(weights / weights.mean())[:, None], None if units is None else moved(units[used])
    spans = tuple(single(block.X[:, start:stop]) for start, stop, _ in training.dataset.encoding.sparse_spans)
    return LearningBlock(moved(ramps), moved(columns), moved(single(y)), moved(weight), units, spans)
