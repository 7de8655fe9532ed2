"""From whatever the user passed to a dataset: in memory if it fits, and streamed if not."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.dataset import Dataset, chosen_task, in_memory, row_notices
from ridgekit.data.parts import BATCH_NUMBERS, FileParts, Part, Parts, is_dask, is_stored, opened
from ridgekit.data.rows import Coding, Inputs, Rows, class_weight_factors
from ridgekit.data.source import sample_rows
from ridgekit.data.stream import Reader, StreamSource
from ridgekit.data.survey import Layout, Survey
from ridgekit.data.targets import Task
from ridgekit.errors import TooLargeError
from ridgekit.linalg.memory import Budget

# Reading, typing and encoding each hold a copy for a while.
COPIES_IN_MEMORY = 5
MOST_SAMPLED, FEWEST_SAMPLED = 100_000, 5000


@dataclass(frozen=True)
class Loading:
    task: Task | None  # None lets the target decide
    budget: Budget
    class_weight: Any = None
    device: str | None = None
    seed: int = 0
    may_assume_complete: bool = True  # skip the survey of a numeric table until a gap turns up


def load_dataset(inputs: Inputs, loading: Loading) -> Dataset:
    if is_dask(inputs.X):
        from ridgekit.data.dask_parts import DaskParts

        return _streamed(DaskParts(inputs), loading)
    if not is_stored(inputs.X):
        return in_memory(inputs, loading.task, loading.class_weight, loading.device)
    table = opened(inputs.X)
    parts = FileParts.of(table, inputs)
    if loading.budget.allows(COPIES_IN_MEMORY * table.size):
        dataset = in_memory(parts.whole(), loading.task, loading.class_weight, loading.device)
    else:
        dataset = _streamed(
            replace(parts, batch_numbers=min(BATCH_NUMBERS, loading.budget.bytes // 400)), loading
        )
    notices = [f"{notice[0].upper()}{notice[1:]}." for notice in table.notices]
    return replace(dataset, notices=(*notices, *dataset.notices), formats=table.formats)


@dataclass(frozen=True)
class _Census:
    survey: Survey
    classes: Counter[Any]
    used: list[int]  # of each part
    offered: int
    without_target: int

    @classmethod
    def of(cls, rows: Rows, layout: Layout) -> "_Census":
        classes = rows.answers.class_weights(rows.weight)
        return cls(rows.survey(layout), classes, [len(rows)], rows.offered, rows.without_target)

    def merge(self, other: "_Census") -> "_Census":
        return _Census(
            self.survey.merge(other.survey),
            self.classes + other.classes,
            self.used + other.used,
            self.offered + other.offered,
            self.without_target + other.without_target,
        )


def _census_of(task: Task, layout: Layout, part: Part) -> _Census:
    return _Census.of(Rows(part.inputs, task, part.first_row), layout)


def _streamed(parts: Parts, loading: Loading) -> Dataset:
    inputs = parts.first()
    if inputs.time is not None:
        raise TooLargeError("folds in time need the table in memory; allow more memory, or fit fewer rows")
    task = chosen_task(inputs, loading.task)
    first = Rows(inputs, task)
    layout = first.layout()
    census, starts = _Census.of(first, layout), None
    plain = task == "regression" and not (
        layout.dates or layout.categories or census.survey.numbers.gaps.any()
    )
    if loading.may_assume_complete and plain and first.kept is None and (count := parts.count):
        notices = row_notices(count, count, 0)
    else:
        census = parts.fold(partial(_census_of, task, layout), _Census.merge)
        starts = np.cumsum([0, *census.used])
        count = int(starts[-1])
        notices = row_notices(census.offered, count, census.without_target)
    if loading.task is None and len(census.classes) > 2 and first.answers.dtype is None:
        # The first part showed only two of a quantity's values.
        return _streamed(parts, replace(loading, task="regression"))
    encoding, target = census.survey.encoding(layout), first.answers.target(census.classes)
    factors = class_weight_factors(loading.class_weight, target, census.classes)
    reader = Reader(Coding(encoding, target, factors, loading.device, streamed=True), starts)
    room = loading.budget.bytes // (100 * (encoding.dense_size + target.count))
    sampled = sample_rows(count, int(np.clip(room, FEWEST_SAMPLED, MOST_SAMPLED)), loading.seed)
    source = StreamSource(parts, reader, count, sampled)
    return Dataset(source, encoding, target, notices + layout.notices, grouped=first.groups is not None)
