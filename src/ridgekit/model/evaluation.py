"""How well a model does on rows whose targets are known. Sums merge, so that files can stream."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.frames import Frame, Labels
from ridgekit.data.records import are_records, records_frame
from ridgekit.data.row_numbers import counting_from
from ridgekit.data.rows import Inputs, Rows
from ridgekit.data.sources.parts import FileParts, Part, is_dask, is_stored, opened
from ridgekit.data.typed_inputs import typed_inputs
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, double, to_numpy, without_autocast
from ridgekit.linalg.moments import Moments
from ridgekit.model.class_measures import ClassTally
from ridgekit.model.model import Model
from ridgekit.model.novelty import gap_row


class NoTargetError(RidgekitError):
    """There is nothing to compare the predictions with."""


@dataclass(frozen=True)
class _Sums:
    rows: int
    without_target: int
    unseen: int = 0  # rows of a class that the model lacks
    # A classifier's tally, or the weighted means and spreads of some measures, one column each.
    measures: Any = None

    def merge(self, other: "_Sums") -> "_Sums":
        ours, theirs = self.measures, other.measures
        return _Sums(
            self.rows + other.rows,
            self.without_target + other.without_target,
            self.unseen + other.unseen,
            ours.merge(theirs) if ours and theirs else ours or theirs,
        )


def measured(model: Model, inputs: Inputs, ranked: bool = True, level: float | None = None) -> dict[str, Any]:
    """Row counts, then the classes' measures, or `rmse`, `mae` and `r2` with a value for each target.

    The measures of a ranking are NaN unless `ranked`. A `level` adds the `coverage` of those intervals.
    """
    summarise = partial(_sums, model, ranked, level)
    inputs = inputs.with_offset(model.target.offset_for(inputs.given_offset))
    if is_dask(inputs.X):
        from ridgekit.data.sources.dask_parts import DaskParts

        sums = DaskParts(inputs).fold(summarise, _Sums.merge)
    elif is_stored(inputs.X):
        wanted = replace(inputs, features=tuple(model.encoding.used) if model.encoding.inputs else None)
        sums = FileParts.of(opened(inputs.X, model.column_formats), wanted).fold(
            partial(summarise, typed=True), _Sums.merge
        )
    else:
        if are_records(inputs.X):
            names = [
                *(inputs.y if isinstance(inputs.y, list | tuple) else ()),
                *replace(inputs, X=None).named,
            ]
            inputs = replace(inputs, X=records_frame(inputs.X, model.encoding.used, names))
        with without_autocast():
            sums = summarise(Part(inputs, 0, 0))
    if not sums.rows:
        raise NoTargetError("no row has a target to compare with")
    counts = {"rows": sums.rows, "rows_without_target": sums.without_target}
    if model.target.classes is not None:
        return counts | {"rows_of_unseen_classes": sums.unseen, **sums.measures.measures()}
    return counts | _of_moments(model.target.labels, sums.measures)


def held_out_measures(model: Model, target: int = 0) -> dict[str, float]:
    """What the model states. After the first target, only the RMSE is kept."""
    model, place = model.part_with(target)
    if np.isnan(error := float(model.record.errors[place])):
        return {}
    stated = dict(model.diagnostics.value.checks.measures) if place == 0 else {}
    is_squared = model.target.classes is None and model.record.loss == "squared"
    return stated | ({"rmse": error**0.5} if is_squared else {})


def _of_moments(labels: list[str], moments: Moments) -> dict[str, Floats]:
    squared, absolute, centred, share, *covered = moments.y_mean.reshape(-1, len(labels))
    if not share.all():
        raise NoTargetError(f"no row has a value of {labels[int(share.argmin())]!r} to compare with")
    # Each target is measured on the share of the rows that have it. The others count as 0.
    squared, absolute = squared / share, absolute / share
    share = np.where(np.isclose(share, 1, rtol=1e-12, atol=0), 1, share)
    spread = moments.yy.reshape(-1, len(labels))[2] / moments.weight
    variance = spread / share - centred**2 * (1 - share) / share**2
    r2 = np.where(variance > 0, 1 - squared / np.where(variance > 0, variance, 1), squared == 0)
    coverage = {"coverage": covered[0] / share} if covered else {}
    return {"rmse": np.sqrt(squared), "mae": absolute, "r2": r2, **coverage}


def _sums(model: Model, ranked: bool, level: float | None, part: Part, typed: bool = False) -> _Sums:
    inputs = part.inputs if typed else typed_inputs(part.inputs, model.target.task, model.column_formats)[0]
    rows = Rows(inputs, model.target.task, part.first_row)
    if not len(rows):
        return _Sums(0, rows.without_target)
    with counting_from(rows.first_row, rows.kept):
        new = replace(model.encoded(_features(model, rows), typed=True), offset=rows.offset)
    predicted, answers = to_numpy(model.predictions(new)), rows.answers.values
    if isinstance(answers, Labels):
        assert model.calibration is not None
        actual, weight = (
            model.target.class_numbers(answers),
            np.ones(len(rows)) if rows.weight is None else rows.weight,
        )
        tally = ClassTally.of(model.calibration, double(predicted), actual, weight, ranked)
        return _Sums(len(rows), rows.without_target, int((actual < 0).sum()), tally)
    y = to_numpy(answers)
    if y.shape != predicted.shape:
        raise RidgekitError(f"y has {y.shape[1]} targets, but the model predicts {predicted.shape[1]}")
    present, typical = ~np.isnan(y), model.predictor.predict(gap_row(model.encoding)[None])
    misses, centred = np.where(present, y - predicted, 0), np.where(present, y - typical, 0)
    columns = [misses**2, np.abs(misses), centred, present]
    if level is not None:
        low, high = model.interval(new, level, predicted)
        columns.append((low <= y) & (y <= high))
    return _Sums(
        len(rows), rows.without_target, 0, Moments.of(y[:, :0].astype(float), np.hstack(columns), rows.weight)
    )


def _features(model: Model, rows: Rows) -> Any:
    """Columns that cannot be matched by name are taken in order, without the target."""
    if rows.frame is None:
        return rows.numbers(None)
    return rows.frame if matches_by_name(model.encoding, rows.frame) else rows.frame.numbers(rows.features)


def matches_by_name(encoding: Encoding, frame: Frame) -> bool:
    return encoding.numbers is not None and (frame.has_text_names or not encoding.text_names)
