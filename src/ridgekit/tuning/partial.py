"""Fitting a linear model a chunk at a time.

The summaries of the folds are exact, and so is the α chosen on them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ridgekit.bases.maps import LinearMap
from ridgekit.data.dataset import Dataset
from ridgekit.data.frames import Labels
from ridgekit.data.hashing import scramble
from ridgekit.data.rows import Coding, Inputs, Rows, class_weight_factors
from ridgekit.data.source import Block, MemorySource, joined
from ridgekit.data.targets import Target, Task
from ridgekit.data.validation import Dealt, Folds, HashedGroups, Partition
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import dense, to_numpy
from ridgekit.linalg.memory import Budget, block_rows
from ridgekit.linalg.moments import Factor
from ridgekit.losses.regression import Squared
from ridgekit.model.model import Model
from ridgekit.solvers.primal import Primal
from ridgekit.solvers.primal_fit import Cells, cell_summaries, merged
from ridgekit.tuning.candidates.linear import linear_problem
from ridgekit.tuning.choice import Choice
from ridgekit.tuning.comparing import Comparison
from ridgekit.tuning.holdout import DEFAULT_FOLDS
from ridgekit.tuning.result import assembled
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import Spec, is_word
from ridgekit.tuning.trial import Contest

SAMPLE_NUMBERS, FEWEST_SAMPLED, MOST_SAMPLED = 200_000, 500, 5000


@dataclass(frozen=True)
class Seen:
    """The rows so far. It serves as their source, though only their summaries and a sample are left."""

    coding: Coding
    cells: Cells
    count: int = 0
    sample: Block | None = None

    @property
    def resident(self) -> MemorySource:
        assert self.sample is not None
        return MemorySource(self.sample)

    @classmethod
    def after_fit(cls, spec: Spec, model: Model) -> "Seen":
        """The rows of a whole fit stay in every fold's training rows, as a cell that is never tested."""
        summary = model.predictor.leader.solution.summary
        if summary is None:
            raise RidgekitError(
                "this model kept no summary of its rows to add to; call partial_fit from the start"
            )
        return cls(
            _coding(spec, model.encoding, model.target), {(0, _folds(spec)): Factor.of_summary(summary)}
        )

    def adding(self, block: Block, cells: Callable[[Block], Any], seed: int) -> "Seen":
        summarise = partial(cell_summaries, LinearMap(block.X.shape[1]), Factor, [cells])
        added = MemorySource(block).reduce(summarise, merged, 4 * block_rows(block.X.shape[1], least=1024))
        room = int(np.clip(SAMPLE_NUMBERS // block.X.shape[1], FEWEST_SAMPLED, MOST_SAMPLED))
        sample = _luckiest(joined([*filter(None, [self.sample]), _luckiest(block, room, seed)]), room, seed)
        return Seen(self.coding, merged(self.cells, added), self.count + len(block), sample)


def add_rows(spec: Spec, seen: Seen | None, inputs: Inputs, task: Task, classes: Any = None) -> Seen:
    if not is_word(spec.loss, "squared") or spec.is_iterative or spec.is_banded:
        raise RidgekitError(
            "partial_fit is exact, and so takes only the squared loss and fixed penalty factors"
        )
    rows, seed = Rows(inputs, task), spec.seed()
    if seen is None:
        layout = rows.layout()
        seen = Seen(_coding(spec, rows.survey(layout).encoding(layout), _target(rows, classes)), {})
    _check_chunk(rows, seen.coding)
    if not len(rows):
        return seen
    block = rows.block(seen.coding, seen.count)
    block = Block(
        dense(to_numpy(block.X)), to_numpy(block.y), to_numpy(block.weight), block.group, block.place
    )
    return seen.adding(block, _cells(spec, block, seed), seed)


def model_of(spec: Spec, seen: Seen) -> Model:
    if seen.sample is None or len(seen.cells) < 2:
        raise RidgekitError("the rows so far fill only one fold; add more with partial_fit")
    folds, seed, coding = _folds(spec), spec.seed(), seen.coding
    partition = Partition.k_fold(_cells(spec, seen.sample, seed), folds + 1, tested=folds)
    dataset = Dataset(seen, coding.encoding, coding.target)  # type: ignore[arg-type]
    setup = Setup(
        spec, dataset, Folds((partition,), f"{folds}-fold cross-validation"), Squared(), Budget(), seed
    )
    contest, problem = Contest(setup), linear_problem(setup)
    entry = contest.run(spec.bases()[0], problem.features, Primal(problem, lambda _: seen.cells)).finished()
    model = assembled(Comparison(contest, Choice.of_one(setup, entry)))
    return replace(model, record=replace(model.record, rows=sum(cell.count for cell in seen.cells.values())))


def _folds(spec: Spec) -> int:
    if is_word(spec.cv, "auto"):
        return DEFAULT_FOLDS
    if not isinstance(spec.cv, Integral) or int(spec.cv) < 2:
        raise RidgekitError(
            f"partial_fit sees each row once, so cv must be a number of folds, not {spec.cv!r}"
        )
    return int(spec.cv)


def _cells(spec: Spec, block: Block, seed: int) -> Dealt | HashedGroups:
    return (Dealt if block.group is None else HashedGroups)(_folds(spec), seed)


def _luckiest(block: Block, count: int, seed: int) -> Block:
    """A uniform sample that does not depend on how the rows were cut into chunks."""
    return block[np.sort(np.argsort(scramble(block.positions, seed + 1))[:count])]


def _coding(spec: Spec, encoding: Any, target: Target) -> Coding:
    if is_word(spec.class_weight, "balanced"):
        raise RidgekitError("partial_fit cannot know the classes' shares; give class_weight as a dict")
    return Coding(encoding, target, class_weight_factors(spec.class_weight, target, {}), streamed=True)


def _target(rows: Rows, classes: Any) -> Target:
    totals = rows.answers.class_weights(rows.weight)
    totals.update(() if classes is None else np.asarray(classes).tolist())
    dtype = rows.answers.dtype if classes is None else np.asarray(classes).dtype
    return replace(rows.answers, dtype=dtype).target(totals)


def _check_chunk(rows: Rows, coding: Coding) -> None:
    """The first chunk fixes the columns, levels and classes. A later one must not silently lose anything."""
    encoding, target, answers = coding.encoding, coding.target, rows.answers.values
    if rows.frame is None:
        encoding.encode(rows.numbers(None))
    else:
        rows.frame.require(encoding.used)
        for category in encoding.categories:
            if (category.places(rows.frame) < 0).any():
                raise RidgekitError(
                    f"column {category.name!r} has a level that the first chunk lacked; show all levels first"
                )
    if isinstance(answers, Labels):
        if (target.class_numbers(answers) < 0).any():
            raise RidgekitError(
                "y has a class that the first call lacked; give all of them there as `classes`"
            )
    elif answers.shape[1] != target.count:
        raise RidgekitError(f"y has {answers.shape[1]} targets, but the first chunk had {target.count}")
