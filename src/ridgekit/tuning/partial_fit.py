"""Fitting a linear model a chunk at a time.

The summaries of the folds are exact, and so is the α chosen on them.
"""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ridgekit.bases.specs import Linear
from ridgekit.data.column_formats import reading_formats
from ridgekit.data.dataset import Dataset, left_out_rows, reader_notices
from ridgekit.data.frames import Labels
from ridgekit.data.hashing import scramble
from ridgekit.data.ranges import Ranges
from ridgekit.data.rows import Coding, Inputs, Rows, class_weight_factors
from ridgekit.data.scales import Scales
from ridgekit.data.sources.source import Block, MemorySource, joined, with_targets
from ridgekit.data.target_gaps import present
from ridgekit.data.targets import Target, Task
from ridgekit.data.typed_inputs import typed_inputs
from ridgekit.diagnostics.class_threshold import check_threshold
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Indices
from ridgekit.linalg.memory import Budget
from ridgekit.losses.regression import Squared
from ridgekit.model.model import Model
from ridgekit.solvers.primal.primal_solver import Primal
from ridgekit.solvers.primal.summary_fit import Cells, merged
from ridgekit.tuning.candidates.linear import linear_problem
from ridgekit.tuning.final_model import assembled
from ridgekit.tuning.joined_targets import joined_models
from ridgekit.tuning.later_dates import with_later_test
from ridgekit.tuning.recipe import named_recipe
from ridgekit.tuning.resuming import FEWEST_SAMPLED, NO_GROUP, Folding, on_host, sample_size
from ridgekit.tuning.search import (
    fitted,
)
from ridgekit.tuning.selection import alone
from ridgekit.tuning.settings import Settings, is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.untuned import unmeasurable_classes
from ridgekit.tuning.validation_choice import DEFAULT_FOLDS
from ridgekit.validation.splits import Folds, Partition


@dataclass(frozen=True)
class RowsSoFar:
    """The rows so far. It serves as their source, though only their summaries and a sample are left."""

    coding: Coding
    folding: Folding
    formats: dict[str, Any]  # how the first chunk's text was read
    cells: Cells
    count: int = 0
    sample: Block | None = None
    earlier: Model | None = None  # the whole fit that the rows are added to
    extent: Ranges | None = None
    parts: tuple[
        "RowsSoFar", ...
    ] = ()  # once a row has lacked one of several targets: each target's own rows

    @property
    def resident(self) -> MemorySource:
        assert self.sample is not None
        return MemorySource(self.sample)

    def ranges(self, columns: Indices) -> Ranges:
        return self.extent or self.resident.ranges(columns)

    @classmethod
    def after_fit(cls, settings: Settings, model: Model) -> "RowsSoFar":
        if model.target.offset is not None:
            raise RidgekitError("partial_fit takes no offset, so it cannot go on from a fit that had one")
        if model.parts:
            places = map(model.part_with, range(model.target.count))
            parts = tuple(cls.after_fit(settings, part).of_target(place) for part, place in places)
            coding = _coding(settings, model.encoding, model.target)
            return cls(coding, parts[0].folding, model.formats, {}, model.record.rows, parts=parts)
        if (kept := model.predictor.leader.solution.kept) is None:
            raise RidgekitError(
                "this model kept no summary of its rows to add to; call partial_fit from the start"
            )
        coding, sample = _coding(settings, model.encoding, model.target), kept.sample and on_host(kept.sample)
        return cls(
            coding,
            kept.folding,
            model.formats,
            kept.summaries(),
            kept.whole.count,
            sample,
            model,
            model.ranges,
        )

    def of_target(self, place: int) -> "RowsSoFar":
        if self.coding.target.count == 1:
            return self
        return replace(
            self,
            coding=replace(self.coding, target=self.coding.target.only([place])),
            cells={key: cell.of_targets([place]) for key, cell in self.cells.items()},
            sample=self.sample and with_targets(np.array([place]), self.sample),
            earlier=None,
        )

    def adding(self, block: Block, has_target_gaps: bool = False) -> "RowsSoFar":
        if self.parts or has_target_gaps:
            return replace(
                self, cells={}, count=self.count + len(block), sample=None, parts=self._apart(block)
            )
        block, columns, seed = on_host(block), block.X.shape[1], self.folding.seed
        added = self.folding.summaries(block)
        parts = [*filter(None, [self.sample]), _luckiest(block, sample_size(columns), seed)]
        if any(part.group is not None for part in parts):
            parts = [_grouped(part) for part in parts]
        sample = _luckiest(joined(parts), sample_size(columns), seed)
        extent = Ranges.of(block.X, np.flatnonzero(self.coding.encoding.measured))
        extent, cells = extent.merge(self.extent or extent), merged(self.cells, added)
        return replace(self, cells=cells, count=self.count + len(block), sample=sample, extent=extent)

    def _apart(self, block: Block) -> tuple["RowsSoFar", ...]:
        places = range(self.coding.target.count)
        chunks = (present(np.array([place]), block) for place in places)
        return tuple(
            part.adding(replace(rows, place=part.count)) if len(rows) else part
            for part, rows in zip(self.parts or map(self.of_target, places), chunks)
        )


def add_rows(
    settings: Settings, seen: RowsSoFar | None, inputs: Inputs, task: Task, classes: Any = None
) -> tuple[RowsSoFar, list[str]]:
    """With the notices about this chunk."""
    if (
        not is_word(settings.loss, "squared")
        or settings.is_iterative
        or settings.is_banded
        or settings.monotone
    ):
        raise RidgekitError(
            "partial_fit is exact, and so takes only the squared loss, fixed penalty factors and no monotone"
        )
    stored = None if seen is None else reading_formats(seen.formats, seen.coding.encoding, seen.coding.target)
    (inputs, reading), folds = typed_inputs(inputs, task, stored), _folds(settings)
    rows = Rows(inputs, task)
    notices = [*reader_notices(reading), *left_out_rows(rows.offered, len(rows), rows.without_target)]
    if seen is None:
        layout = rows.layout()
        notices += layout.notices
        coding = _coding(
            settings, rows.survey(layout).encoding(layout, private=settings.private), _target(rows, classes)
        )
        seen = RowsSoFar(coding, Folding(folds, settings.seed()), reading.formats if reading else {}, {})
    elif folds != seen.folding.folds:
        raise RidgekitError(
            f"the rows so far were dealt into {seen.folding.folds} folds; keep that cv, or start again"
        )
    _check_chunk(rows, seen.coding)
    check_threshold(settings.threshold, seen.coding.target)
    if len(rows):
        seen = seen.adding(rows.block(seen.coding, seen.count), rows.has_target_gaps)
    return seen, notices


def model_of(settings: Settings, seen: RowsSoFar) -> Model:
    if seen.parts:
        target, places = seen.coding.target, np.arange(len(seen.parts))[:, None]
        parts = [
            (place, model_of(settings.of_targets(target.labels, place), part))
            for place, part in zip(places, seen.parts)
        ]
        return joined_models(target, seen.count, parts)
    if seen.sample is None or len(seen.cells) < 2:
        raise RidgekitError("the rows so far fill only one fold; add more with partial_fit")
    folds, coding = seen.folding.folds, seen.coding
    partition = Partition.k_fold(seen.folding, folds + 1, tested=folds)
    validation = Folds((partition,), f"{folds}-fold cross-validation")
    dataset = Dataset(seen, coding.encoding, coding.target, formats=seen.formats)  # type: ignore[arg-type]
    scales, tested = (Scales.of_targets(seen.folding.pooled(seen.cells, every)) for every in (True, False))
    recipe = named_recipe([Linear()])
    training = Training.of(settings, dataset, recipe.bases, Squared(), Budget(), seen.folding.seed)
    training = replace(training, validation=validation, target_scales=scales)
    problem = linear_problem(training)
    fit = fitted(training, Linear(), problem.features, Primal(problem, lambda _: seen.cells))
    model = with_later_test(
        training, recipe, assembled(training, alone(training, fit), unmeasurable_classes(dataset))
    )
    if seen.earlier is not None:
        model = _with_earlier(model, seen.earlier, len(seen.sample))
    if coding.target.classes is not None:
        return model
    # The baseline has to rest on the rows that the error does.
    share = tested.variance / scales.deviation**2
    return replace(model, record=replace(model.record, baseline_errors=share * model.record.baseline_errors))


def _with_earlier(model: Model, earlier: Model, sampled: int) -> Model:
    """A pickle has no sample. Until the added rows make up for it, what was learnt from it still holds."""
    if sampled >= min(earlier.record.rows, FEWEST_SAMPLED):
        return model
    if earlier.calibration is not None:
        errors, baseline = earlier.record.errors, earlier.record.baseline_errors
        model = replace(model, record=replace(model.record, errors=errors, baseline_errors=baseline))
    return replace(
        model,
        calibration=earlier.calibration,
        intervals=earlier.intervals,
        diagnostics=earlier.diagnostics,
        population=earlier.population,
    )


def _folds(settings: Settings) -> int:
    if is_word(settings.cv, "auto"):
        return DEFAULT_FOLDS
    if not isinstance(settings.cv, Integral) or int(settings.cv) < 2:
        raise RidgekitError(
            f"partial_fit sees each row once, so cv must be a number of folds, not {settings.cv!r}"
        )
    return int(settings.cv)


def _grouped(block: Block) -> Block:
    """Rows that came without groups are each a group of their own."""
    return block if block.group is not None else replace(block, group=NO_GROUP - block.positions)


def _luckiest(block: Block, count: int, seed: int) -> Block:
    """A uniform sample that does not depend on how the rows were cut into chunks."""
    return block[np.sort(np.argsort(scramble(block.positions, seed + 1))[:count])]


def _coding(settings: Settings, encoding: Any, target: Target) -> Coding:
    if is_word(settings.class_weight, "balanced"):
        raise RidgekitError("partial_fit cannot know the classes' shares; give class_weight as a dict")
    return Coding(encoding, target, class_weight_factors(settings.class_weight, target, {}), streamed=True)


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
