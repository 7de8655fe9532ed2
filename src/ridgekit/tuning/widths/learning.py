"""Running the searches that a fit needs, side by side."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgekit.data.source import sample_rows
from ridgekit.linalg.backend import Floats, Indices, Mask, like, single, to_numpy
from ridgekit.linalg.threads import parallel_map, using_threads
from ridgekit.tuning.routes import only_alpha
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.widths.blind import row_units
from ridgekit.tuning.widths.gradient import JITTER, Rows
from ridgekit.tuning.widths.metric import Code, Metric, snapped
from ridgekit.tuning.widths.search import Plan, learnt_metric

# Steps and their size. The rough shape has less to gain from a finely turned metric.
SMOOTH_SCHEDULE, ROUGH_SCHEDULE = (60, 0.15), (40, 0.2)
# Where several searches are averaged, each makes do with less.
BLOCK, CROSS_FIT_BLOCK = 400, 300
# From this many rows on, a search takes more steps: it has more to learn from, and is the smaller cost.
LONGER_FROM_ROWS, LONGEST = 5000, 4.0
MOST_NUMBERS, BYTES_PER_NUMBER, FEWEST_ROWS, MOST_TARGETS = 20_000_000, 64, 1500, 128


@dataclass(frozen=True)
class Learnt:
    metric: Metric
    alpha: float
    spreads: Floats  # for each encoded column


def learn_metrics(setup: Setup, shapes: list[str], blind: list[Mask]) -> list[list[Learnt]] | None:
    """For each shape, one metric for each blind set. None if no column varies."""
    code = Code.of(setup.sample, setup.measured, setup.dataset.encoding.owners[: setup.columns])
    if not len(code.rise):
        return None
    width = len(code.rise) + setup.columns
    numbers = (
        MOST_NUMBERS
        if setup.budget.allows(BYTES_PER_NUMBER * width * len(setup.block))
        else setup.budget.bytes // BYTES_PER_NUMBER
    )
    used = sample_rows(len(setup.block), max(min(numbers, MOST_NUMBERS) // width, FEWEST_ROWS), setup.seed)
    rows, mean_weight = _rows(setup, code, used), float(setup.block.weights.mean())
    fixed, classes = only_alpha(setup), setup.dataset.target.classes is not None

    block = CROSS_FIT_BLOCK if len(blind) > 1 else BLOCK

    def learn(job: tuple[str, int]) -> Learnt:
        shape, number = job
        steps, rate = ROUGH_SCHEDULE if shape == "laplace" else SMOOTH_SCHEDULE
        steps = round(steps * float(np.clip((setup.rows / LONGER_FROM_ROWS) ** 0.75, 1, LONGEST)))
        alpha = fixed / mean_weight if fixed is not None and setup.has_closed_form else None
        plan = Plan(shape, steps, rate, block, not classes, setup.spec.fit_intercept, alpha)
        seen = np.flatnonzero(~blind[number][used])
        with using_threads(1):
            metric = learnt_metric(
                code,
                rows[like(seen if len(seen) else np.arange(1), rows.y)],
                plan,
                setup.seed + number + 10 * len(shape),
            )
        diagonal = 1 + (metric.trend(setup.sample) ** 2).sum(axis=1).mean()
        return Learnt(
            metric,
            mean_weight * (metric.alpha + JITTER * diagonal),
            metric.spreads(setup.sample[:: -(-len(setup.sample) // 1000)]),
        )

    found = parallel_map(learn, [(shape, number) for shape in shapes for number in range(len(blind))])
    return [found[start : start + len(blind)] for start in range(0, len(found), len(blind))]


def widths_by_name(setup: Setup, spreads: Floats) -> dict[str, float]:
    """The length scales, in standard deviations, that come closest to a learnt metric."""
    encoding = setup.dataset.encoding
    totals = np.bincount(encoding.owners[: setup.columns], spreads)
    return {name: float(total**-0.5) if total > 0 else np.inf for name, total in zip(encoding.used, totals)}


def _rows(setup: Setup, code: Code, used: Indices) -> Rows:
    block, units = setup.block[used], row_units(setup)
    y, weights = to_numpy(block.y).astype(np.float64), to_numpy(block.weights)
    if setup.dataset.target.classes is None:
        y = y[:, sample_rows(y.shape[1], MOST_TARGETS, setup.seed)]
        y = y - y.mean(axis=0) * setup.spec.fit_intercept
        y = snapped(y / np.sqrt((y**2).mean(axis=0)).clip(1e-300))
    ramps, columns = code.views(setup.columns_of(block.X))
    moved = partial(like, reference=block.y)
    weight, units = single(weights / weights.mean())[:, None], None if units is None else moved(units[used])
    return Rows(moved(ramps), moved(columns), moved(single(y)), moved(weight), units)
