"""From whatever the user passed to a dataset: encoded whole if that fits, and a part at a time if not."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgekit.data.arrays import as_weights
from ridgekit.data.census import Census, taken_census
from ridgekit.data.column_kinds import FEWEST_ROWS_TO_JUDGE, ColumnKinds, Profile
from ridgekit.data.column_statistics import MOST_TERMS
from ridgekit.data.dataset import Dataset, reader_notices, row_notices
from ridgekit.data.encoding import Encoding
from ridgekit.data.rare_levels import levels_tell
from ridgekit.data.rows import Coding, Inputs, Rows, class_weight_factors
from ridgekit.data.sources.class_source import ClassSource
from ridgekit.data.sources.parts import (
    BATCH_NUMBERS,
    FileParts,
    MemoryParts,
    Part,
    Parts,
    is_dask,
    is_stored,
    opened,
)
from ridgekit.data.sources.source import MemorySource, Result, sample_rows
from ridgekit.data.sources.stream import LateGapError, PartEncoder, StreamSource
from ridgekit.data.targets import Task
from ridgekit.data.task import suggested_task
from ridgekit.data.typed_inputs import typed_inputs, typed_parts
from ridgekit.errors import TooLargeError
from ridgekit.linalg.backend import Indices, Mask, is_sparse
from ridgekit.linalg.memory import TRIVIAL_BYTES, Budget

if TYPE_CHECKING:
    from ridgekit.data.text_typing import TextFormats
    from ridgekit.tables.reading.table import Table

# Reading, typing and encoding each hold a copy for a while.
COPIES_IN_MEMORY = 5
MOST_SAMPLED, USUALLY_SAMPLED, FEWEST_SAMPLED = 100_000, 5000, 1000
MOST_ENCODED_AT_ONCE = 30_000_000  # numbers
# A streamed five-fold fit holds about this many sets of moments.
SUMMARIES = 19
MANY_CLASSES, SAMPLED_SCORES, FEWEST_JUDGED = 32, 10_000_000, 12_000


@dataclass(frozen=True)
class EncodedSize:
    """Of a table once it is encoded."""

    rows: int
    columns: int
    dense_columns: int
    targets: int  # columns of the target: one for each class, if there are more than two
    classes: bool
    made: int  # the numbers that encoding adds to what the user holds, for each row

    @classmethod
    def of(cls, rows: int, coding: Coding, made: int) -> "EncodedSize":
        encoding, target = coding.encoding, coding.target
        classes = target.classes is not None
        return cls(rows, len(encoding.owners), encoding.dense_size, target.count, classes, made)

    @property
    def summary_bytes(self) -> int:
        """What a streamed fit holds in place of the rows."""
        return 8 * SUMMARIES * self.columns * (self.columns + self.targets)


@dataclass(frozen=True)
class Loading:
    task: Task | None  # None lets the target decide
    budget: Budget
    needs_parts: Callable[
        [EncodedSize], bool
    ]  # whether rows that are in memory should be streamed all the same
    class_weight: Any = None
    device: str | None = None
    seed: int = 0
    private: bool = False
    may_sample_classes: bool = False  # whether the fit can make do with a `ClassSource`
    may_assume_complete: bool = False  # skip the survey of a numeric table; see `with_dataset`

    @property
    def batch_numbers(self) -> int:
        return min(BATCH_NUMBERS, self.budget.bytes // 400)


def with_dataset(inputs: Inputs, loading: Loading, use: Callable[[Dataset], Result]) -> Result:
    """`use` of the dataset. It is called a second time if a stream that looked complete has a gap.

    Taking a table of numbers to be complete saves the pass that would survey it.
    """
    try:
        return use(load_dataset(inputs, replace(loading, may_assume_complete=True)))
    except LateGapError:
        return use(load_dataset(inputs, loading))


def load_dataset(inputs: Inputs, loading: Loading) -> Dataset:
    if is_dask(inputs.X):
        from ridgekit.data.sources.dask_parts import DaskParts

        parts, reading = typed_parts(DaskParts(inputs), loading.task)
        return _with_reading(_streamed(parts, loading), reading)
    if not is_stored(inputs.X):
        inputs, reading = typed_inputs(inputs, loading.task)
        return _with_reading(_held(inputs, loading), reading)
    table = opened(inputs.X)
    files = FileParts.of(table, inputs)
    if loading.budget.allows(COPIES_IN_MEMORY * table.size):
        return _with_reading(_held(files.whole(), loading), table)
    return _with_reading(_streamed(replace(files, batch_numbers=loading.batch_numbers), loading), table)


def _with_reading(dataset: Dataset, reading: "TextFormats | Table | None") -> Dataset:
    """The dataset with the formats that it was read by, and the reader's notices."""
    if reading is None:
        return dataset
    return replace(dataset, notices=(*reader_notices(reading), *dataset.notices), formats=reading.formats)


def _held(inputs: Inputs, loading: Loading) -> Dataset:
    task = loading.task or suggested_task(inputs)
    may_cut = inputs.time is None and MemoryParts.can_cut(inputs)
    return _whole(inputs, task, loading, may_cut) or _streamed(
        MemoryParts(inputs, loading.batch_numbers), replace(loading, task=task)
    )


def _whole(inputs: Inputs, task: Task, loading: Loading, may_cut: bool) -> Dataset | None:
    """None if the rows are better encoded a part at a time."""
    if may_cut and loading.needs_parts(_least_size(inputs)):
        return None
    rows = Rows(inputs, task)
    notices = row_notices(rows.offered, len(rows), rows.without_target)
    layout = rows.layout()
    census = Census.of(rows, layout)
    coding = _coding(census, layout, loading, streamed=False, idle=_idle_columns(rows, layout, census))
    encoding, target = coding.encoding, coding.target
    as_given = len(encoding.owners) == len(encoding.fill) and (rows.kept is None or not may_cut)
    made = (0 if as_given else _row_numbers(encoding)) + (0 if target.classes is None else target.count)
    size = EncodedSize.of(len(rows), coding, made)
    if (sampled := _class_sample(rows, coding, size, loading)) is not None:
        coding, made = replace(coding, numbers_classes=True), made - target.count
        size = replace(size, targets=1, made=made)
    if may_cut and loading.needs_parts(size):
        return None
    if 8 * size.rows * made > TRIVIAL_BYTES:
        loading.budget.require(8 * size.rows * made, "The encoded table", "fit fewer rows or columns")
    source = MemorySource(rows.block(coding, checked=True))
    return Dataset(
        source if sampled is None else ClassSource(source, target, sampled),
        encoding,
        target,
        notices + layout.notices,
        rows.kept,
        rows.times,
        rows.as_offered,
        rows.groups is not None,
        has_target_gaps=rows.has_target_gaps,
        class_weight=coding.class_weight,
    )


def _class_sample(rows: Rows, coding: Coding, size: EncodedSize, loading: Loading) -> Indices | None:
    """The rows that get held-out predictions, if a tall, dense table has too many classes to give all one."""
    if not (loading.may_sample_classes and size.classes and size.targets >= MANY_CLASSES):
        return None
    # Groups and dates are tested in ways that need every row's scores.
    plain = rows.groups is None and rows.times is None and not coding.encoding.dates
    dense = size.dense_columns == size.columns and not is_sparse(rows.numbers(coding.encoding.numbers))
    affordable = _sample_size(loading.budget, size.columns + size.targets)
    count = min(max(SAMPLED_SCORES // size.targets, FEWEST_JUDGED), affordable)
    is_long = size.rows > max(2 * count, 4 * size.columns, size.targets)
    return sample_rows(size.rows, count, loading.seed) if plain and dense and is_long else None


def _idle_columns(rows: Rows, layout: ColumnKinds, census: Census) -> list[str]:
    """Those with many rare levels, which prediction does not need."""
    if rows.frame is None or census.survey is None:
        return []
    return [
        name
        for name, counts in zip(layout.categories, census.survey.levels)
        if counts.has_many_rare
        and not counts.is_personal
        and not levels_tell(rows.frame.labels(name), rows.answers.values, rows.numbers(layout.numbers))
    ]


def _least_size(inputs: Inputs) -> EncodedSize:
    """Before the survey, which itself copies the numbers unless they are an array of floats, all used."""
    rows, columns = inputs.X.shape
    targets = math.prod(getattr(inputs.y, "shape", ())[1:]) * len(inputs.target_names or "y")
    as_given = isinstance(inputs.X, np.ndarray) and inputs.X.dtype.kind == "f"
    as_given = as_given and (inputs.weight is None or as_weights(inputs.weight, rows).all())
    return EncodedSize(rows, columns, columns, targets, False, 0 if as_given else columns)


def _streamed(parts: Parts, loading: Loading) -> Dataset:
    inputs = parts.first()
    if inputs.time is not None:
        raise TooLargeError("folds in time need the table in memory; allow more memory, or fit fewer rows")
    task = loading.task or suggested_task(inputs, parts)
    first = Rows(inputs, task)
    profile = None if first.frame is None else Profile.of(first)
    layout = first.layout() if profile is None else profile.layout()
    census, starts = Census.of(first, layout), None
    if loading.may_assume_complete and parts.count and _looks_complete(census, profile):
        count = parts.count
        notices = row_notices(count, count, 0)
    else:
        census, layout = taken_census(parts, task, layout)
        starts = np.cumsum([0, *census.used])
        count = int(starts[-1])
        notices = row_notices(census.offered, count, census.without_target)
    coding = _coding(census, layout, loading, streamed=True)
    encoding, target, budget = coding.encoding, coding.target, loading.budget
    width = _row_numbers(encoding) + target.count
    size = EncodedSize.of(count, coding, width)
    # The moments of many levels can be far larger than their sparse rows, which are then gathered instead.
    gathered = (
        size.dense_columns < size.columns
        and not budget.allows(size.summary_bytes)
        and 8 * count * width <= max(budget.bytes, TRIVIAL_BYTES)
    )
    # Calibration holds many more copies of the sample's class scores than anything does of its columns.
    sample_size = _sample_size(budget, width + 2 * size.classes * size.targets)
    sampled = sample_rows(count, count if gathered else sample_size, loading.seed)
    at_once = max(min(budget.bytes // 100, MOST_ENCODED_AT_ONCE) // width, FEWEST_SAMPLED)
    source = StreamSource(parts, PartEncoder(coding, starts, at_once), count, sampled)
    dataset = Dataset(
        source,
        encoding,
        target,
        notices + layout.notices,
        grouped=first.groups is not None,
        has_target_gaps=census.has_target_gaps,
        class_weight=coding.class_weight,
    )
    if not gathered:
        return dataset
    kept = None if count == census.offered else np.concatenate(parts.fold(partial(_kept, task), add))
    return replace(dataset, source=MemorySource(replace(source.resident.block, place=0)), kept=kept)


def _sample_size(budget: Budget, width: int) -> int:
    least = np.clip(max(budget.bytes, TRIVIAL_BYTES) // (100 * width), FEWEST_SAMPLED, USUALLY_SAMPLED)
    return int(np.clip(budget.bytes // (100 * width), least, MOST_SAMPLED))


def _kept(task: Task, part: Part) -> list[Mask]:
    rows = Rows(part.inputs, task)
    return [np.ones(rows.offered, dtype=bool) if rows.kept is None else rows.kept]


def _looks_complete(first: Census, profile: Profile | None) -> bool:
    """Whether the first part has only numbers without gaps, and no column that later rows must judge."""
    if (
        first.classes
        or first.has_target_gaps
        or first.used != [first.offered]
        or not first.survey
        or first.survey.numbers.gaps.any()
    ):
        return False
    return profile is None or (
        profile.count >= FEWEST_ROWS_TO_JUDGE
        and set(profile.kinds.values()) == {"number"}
        and not profile.numberings
    )


def _coding(
    census: Census,
    layout: ColumnKinds,
    loading: Loading,
    streamed: bool,
    idle: Collection[str] = (),
) -> Coding:
    assert census.survey is not None
    target = census.answers.target(census.classes)
    factors = class_weight_factors(loading.class_weight, target, census.classes)
    # A stream's moments have a row and a column for each term.
    terms = min(math.isqrt(loading.budget.bytes // (32 * SUMMARIES)), MOST_TERMS) if streamed else MOST_TERMS
    return Coding(
        census.survey.encoding(layout, terms, loading.private, idle),
        target,
        factors,
        loading.device,
        streamed,
    )


def _row_numbers(encoding: Encoding) -> int:
    """Making a sparse matrix takes a few numbers for each cell that is filled."""
    if encoding.dense_size == len(encoding.owners):
        return encoding.dense_size
    terms = sum(text.per_row for text in encoding.texts)
    return 4 * int(encoding.level_starts[0] + 2 * len(encoding.categories) + terms)
