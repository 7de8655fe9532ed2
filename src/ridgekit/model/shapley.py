"""Shapley values against a background: by enumeration where that is cheap, and otherwise by sampled walks.

A sample is a pair of walks from one background row to the row explained, with the columns in a random order
and in its reverse. That is exact for interactions of two columns. Most of what is left depends only on the
background row, so the same pair of walks to one central row serves as a control variate, whose mean is known.
An additive function is then exact after one pair.

Every row meets the same walks and stops by its own error, so its values do not depend on the other rows.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, comb

import numpy as np

from ridgekit.linalg.backend import Array, Floats, Indices, Mask, row_squares
from ridgekit.linalg.memory import slices
from ridgekit.model.walks import NUMBERS_AT_ONCE, Walker, WalkPoints, central_row

# Standard errors, as a share of the values' usual size. Within its budget a row is sampled down to the goal.
GOAL = 0.02
# With few columns it goes past the budget, for some more pairs, until its error is small enough.
FEW_COLUMNS, ENOUGH, MOST_PAIRS = 10, 0.1, 128
FEWEST_PAIRS, USUAL_PAIRS, MOST_HERDED = 2, 8, 256
# A background is thinned until it costs no more than explaining this many rows, but keeps some rows.
ROWS_WORTH, FEWEST_STARTS = 100, 8
ROUNDING = 1e-9


@dataclass(frozen=True)
class Shapley:
    walker: Walker
    quick: Walker  # of nearly the same function, for the samples
    background: WalkPoints
    budget: int  # evaluations for each row
    goal: float = GOAL
    insists: bool = True  # whether a row of few columns may go past its budget

    @cached_property
    def base(self) -> Floats:
        return np.asarray(self.background.output.mean(axis=0))

    def values(self, X: Array) -> tuple[Floats, Floats]:
        """The values and their standard errors, each as (rows, columns, outputs)."""
        width = 2 * USUAL_PAIRS * max(self.walker.width(X), self.walker.columns * len(self.base))
        parts = slices(X.shape[0], max(NUMBERS_AT_ONCE // width, 1))
        enumerable = len(self.background) << self.walker.columns <= 2 * self.budget
        method = self._enumerated if enumerable and not self._control.additive else self._sampled
        values, errors = zip(*(method(self.walker.points(X[part])) for part in parts))
        return np.concatenate(values), np.concatenate(errors)

    def _enumerated(self, rows: WalkPoints) -> tuple[Floats, Floats]:
        count, columns = len(self.background), self.walker.columns
        sets = (np.arange(1 << columns)[:, None] >> np.arange(columns)) % 2 == 1
        # The weight of a set that a column joins. The whole set is joined by none.
        joined = np.array([*(1 / (columns * comb(columns - 1, size)) for size in range(columns)), 0])
        sizes = sets.sum(axis=1)[:, None]
        weights = np.where(sets, joined[sizes - 1], -joined[sizes]) / count
        starts, moved = (
            self.background.X[np.tile(np.arange(count), len(sets))],
            np.repeat(sets, count, axis=0),
        )
        mixtures = (
            self.walker.mixed(starts, rows.X[np.full(len(moved), k)], moved) for k in range(len(rows))
        )
        weights = np.repeat(weights, count, axis=0).T
        values = np.array([weights @ self.walker.function(mixed) for mixed in mixtures])
        return values, np.zeros_like(values)

    def _sampled(self, rows: WalkPoints) -> tuple[Floats, Floats]:
        control, columns = self._control, self.walker.columns
        sums, squares = np.zeros((2, len(rows), columns, len(self.base)))
        wanted, counts = np.ones((len(rows), columns), dtype=bool), np.zeros((len(rows), columns, 1))
        ends = rows if self.quick is self.walker else self.quick.points(rows.X)
        done, spent = 0, np.zeros(len(rows))
        until = (
            1 if control.additive else int(np.clip(self.budget // (4 * columns), FEWEST_PAIRS, USUAL_PAIRS))
        )
        while wanted.any():
            active = np.flatnonzero(wanted.any(axis=1))
            for first in range(done, until, at_once := max(USUAL_PAIRS * len(rows) // len(active), 1)):
                pairs = np.arange(first, min(first + at_once, until))
                samples = control.samples(ends[active], pairs, wanted[active])
                sums[active] += samples.sum(axis=0)
                squares[active] += (samples**2).sum(axis=0)
            counts += (until - done) * wanted[:, :, None]
            spent += (until - done) * _pair_cost(wanted)
            values = sums / counts
            variances = (squares / counts - values**2).clip(0) / (counts - 1).clip(1)
            done, until = until, _next_stop(until, len(control.starts))
            size = np.maximum((values**2).sum(axis=1), control.variances.sum(axis=0)).clip(1e-300)
            shares = (variances / size[:, None]).max(axis=2)
            # Columns whose errors are small beside the others' are not worth more samples.
            left = shares.sum(axis=1)
            wanted &= shares > np.maximum(max(self.goal, ROUNDING) ** 2, left[:, None] / 8) / columns
            affordable = spent + (until - done) * _pair_cost(wanted) <= self.budget
            insists = self.insists and columns <= FEW_COLUMNS and done < MOST_PAIRS
            wanted &= (affordable & (left > self.goal**2) | insists & (left > ENOUGH**2))[:, None]
        # The rows that thinning left out of the background are one more source of error.
        variances += control.variances * (1 / len(control.starts) - 1 / len(self.background))
        # What is missing from the sum goes to the columns in proportion to their uncertainty.
        doubt = variances + ROUNDING * (control.variances + values**2)
        doubt += ~doubt.any(axis=1, keepdims=True)
        missing = rows.output - self.base - values.sum(axis=1)
        return values + missing[:, None] * doubt / doubt.sum(axis=1, keepdims=True), np.sqrt(variances)

    @cached_property
    def _control(self) -> "_Control":
        count = max(FEWEST_STARTS, ROWS_WORTH * self.budget // (2 * self.walker.columns))
        # Evenly spread over the outputs, the rows that are kept have nearly the mean of all.
        kept = np.argsort(self.background.output[:, 0], kind="stable")[evenly(len(self.background), count)]
        return _Control.of(self.quick, self.quick.points(self.background.X[kept]))


@dataclass(frozen=True)
class _Control:
    walker: Walker
    starts: WalkPoints  # the background, in the order of use
    seeds: Indices  # of each start's first order of the columns
    deviations: Floats  # (starts, columns, outputs): of the steps to the central row from their mean
    additive: bool  # whether those steps were the same in both directions

    @classmethod
    def of(cls, walker: Walker, background: WalkPoints) -> "_Control":
        seeds = np.arange(len(background))
        forwards, backwards = steps_to(walker, background, central_row(background.X))
        additive = np.abs(forwards - backwards).max(axis=(0, 1)) <= ROUNDING * np.abs(forwards).max(
            axis=(0, 1)
        )
        deviations = (forwards + backwards) / 2
        deviations -= deviations.mean(axis=0)
        order = _herded(deviations)
        # Too few rows can look additive by chance, as a single one always does.
        telling = len(background) >= USUAL_PAIRS
        return cls(
            walker, background[order], seeds[order], deviations[order], telling and bool(additive.all())
        )

    @cached_property
    def variances(self) -> Floats:
        return np.asarray((self.deviations**2).mean(axis=0))

    def samples(self, rows: WalkPoints, pairs: Indices, wanted: Mask) -> Floats:
        """As (pairs, rows, columns, outputs), and 0 where not wanted."""
        cycles, places = np.divmod(pairs, len(self.starts))
        orders = _orders(self.seeds[places] + cycles * len(self.starts), self.walker.columns)
        pair, row = np.divmod(np.arange(len(pairs) * len(rows)), len(rows))
        steps = _both_ways(self.walker, self.starts[places[pair]], rows[row], orders[pair], wanted[row])
        samples = steps.mean(axis=0) - self.deviations[places[pair]] * wanted[row, :, None]
        return np.asarray(samples.reshape(len(pairs), len(rows), *samples.shape[1:]))


def steps_to(walker: Walker, starts: WalkPoints, end: Array) -> Floats:
    """A pair of walks from each start to one encoded row, as (2, starts, columns, outputs)."""
    ends, steps = walker.points(end), []
    width = max(walker.width(starts.X), walker.columns * starts.output.shape[1])
    for part in slices(len(starts), max(NUMBERS_AT_ONCE // (2 * width), 1)):
        orders = _orders(seeds := np.arange(len(starts))[part], walker.columns)
        steps.append(_both_ways(walker, starts[part], ends[0 * seeds], orders, np.ones(orders.shape, bool)))
    return np.concatenate(steps, axis=1)


def evenly(size: int, count: int) -> Indices:
    """At most `count` places, each in the middle of an equal stretch."""
    count = min(count, size)
    return (2 * np.arange(count) + 1) * size // (2 * count)


def _both_ways(walker: Walker, starts: WalkPoints, ends: WalkPoints, orders: Indices, wanted: Mask) -> Floats:
    return np.stack([walker.steps(starts, ends, order, wanted) for order in (orders, orders[:, ::-1])])


def _orders(seeds: Indices, columns: int) -> Indices:
    return np.array([np.random.default_rng(seed).permutation(columns) for seed in seeds.tolist()])


def _herded(deviations: Floats) -> Indices:
    """An order in which the first few rows, however many, have nearly the mean of all."""
    flat = (deviations / deviations.std(axis=(0, 1)).clip(1e-150)).reshape(len(deviations), -1)
    costs, order = row_squares(flat), []
    for _ in range(min(len(flat), MOST_HERDED)):
        order.append(chosen := int(costs.argmin()))
        costs += 2 * flat @ flat[chosen]
        costs[chosen] = np.inf
    return np.append(order, np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(costs))))


def _pair_cost(wanted: Mask) -> Floats:
    """The evaluations to expect: a walk needs the points next to a wanted column."""
    return np.asarray(2 * (wanted.shape[1] - 1) * (1 - (1 - wanted.mean(axis=1)) ** 2))


def _next_stop(done: int, cycle: int) -> int:
    """Half as many again, up to whole turns through the background, which leave none of its noise."""
    more = ceil(1.5 * done)
    return min(more, cycle) if done < cycle else more + -more % cycle
