"""How well a model does on rows whose targets are known. Sums merge, so that files can stream."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.frames import Labels
from ridgekit.data.row_numbers import counting_from
from ridgekit.data.rows import Inputs, Rows
from ridgekit.data.sources.parts import FileParts, Part, is_dask, is_stored, opened
from ridgekit.data.targets import class_numbers
from ridgekit.data.typed_inputs import typed_inputs
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats, to_numpy, without_autocast
from ridgekit.linalg.moments import Moments
from ridgekit.losses.classification import log_probabilities
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows, gap_row

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class _Sums:
    """Weighted means and spreads of some measures, one column each."""

    measures: Moments | None
    without_target: int
    unseen: int = 0  # rows of a class that the model lacks

    def merge(self, other: "_Sums") -> "_Sums":
        ours, theirs = self.measures, other.measures
        return _Sums(
            ours.merge(theirs) if ours and theirs else ours or theirs,
            self.without_target + other.without_target,
            self.unseen + other.unseen,
        )


def measured(model: Model, inputs: Inputs) -> dict[str, Any]:
    """Row counts, then `rmse`, `mae` and `r2` with a value for each target, or `accuracy` and `log_loss`."""
    summarise, inputs = (
        partial(_sums, model),
        inputs.with_offset(model.target.offset_for(inputs.given_offset)),
    )
    if is_dask(inputs.X):
        from ridgekit.data.sources.dask_parts import DaskParts

        sums = DaskParts(inputs).fold(summarise, _Sums.merge)
    elif is_stored(inputs.X):
        wanted = replace(inputs, features=tuple(model.encoding.used) if model.encoding.inputs else None)
        sums = FileParts.of(opened(inputs.X, model.column_formats), wanted).fold(
            partial(summarise, typed=True), _Sums.merge
        )
    else:
        with without_autocast():
            sums = summarise(Part(inputs, 0, 0))
    if sums.measures is None:
        raise RidgekitError("no row has a target to compare with")
    counts = {"rows": sums.measures.count, "rows_without_target": sums.without_target}
    means = sums.measures.y_mean
    if model.target.classes is not None:
        counts["rows_of_unseen_classes"] = sums.unseen
        return counts | {"accuracy": float(means[0]), "log_loss": float(means[1])}
    squared, absolute, centred, share = means.reshape(4, -1)
    if not share.all():
        raise RidgekitError(
            f"no row has a value of {model.target.labels[int(share.argmin())]!r} to compare with"
        )
    # Each target is measured on the share of the rows that have it. The others count as 0.
    squared, absolute = squared / share, absolute / share
    share = np.where(np.isclose(share, 1, rtol=1e-12, atol=0), 1, share)
    spread = sums.measures.yy.reshape(4, -1)[2] / sums.measures.weight
    variance = spread / share - centred**2 * (1 - share) / share**2
    r2 = np.where(variance > 0, 1 - squared / np.where(variance > 0, variance, 1), squared == 0)
    return counts | {"rmse": np.sqrt(squared), "mae": absolute, "r2": r2}


def _sums(model: Model, part: Part, typed: bool = False) -> _Sums:
    inputs = part.inputs if typed else typed_inputs(part.inputs, model.target.task, model.column_formats)[0]
    rows = Rows(inputs, model.target.task, part.first_row)
    if not len(rows):
        return _Sums(None, rows.without_target)
    encoding, answers, unseen = model.encoding, rows.answers.values, 0
    with counting_from(rows.first_row, rows.kept):
        if rows.frame is None:
            X = encoding.encode(rows.numbers(None))
        else:
            X = encoding.encode_named(rows.frame, rows.features)
    predicted = to_numpy(model.predictions(NewRows(X, offset=rows.offset)))
    if isinstance(answers, Labels):
        actual = model.target.class_numbers(answers)
        measures, unseen = _class_measures(predicted, actual), int((actual < 0).sum())
    else:
        y = to_numpy(answers)
        if y.shape != predicted.shape:
            raise RidgekitError(f"y has {y.shape[1]} targets, but the model predicts {predicted.shape[1]}")
        present, typical = ~np.isnan(y), model.predictor.predict(gap_row(encoding)[None])
        misses, centred = np.where(present, y - predicted, 0), np.where(present, y - typical, 0)
        measures = np.hstack([misses**2, np.abs(misses), centred, present])
    return _Sums(Moments.of(measures[:, :0], measures, rows.weight), rows.without_target, unseen)


def _class_measures(logits: Floats, actual: Any) -> Floats:
    """A class that the model has never seen, numbered −1, is always missed."""
    logs = np.where(actual >= 0, log_probabilities(logits)[np.arange(len(actual)), actual], -np.inf)
    return np.column_stack([class_numbers(logits) == actual, -np.maximum(logs, np.log(LEAST_PROBABILITY))])
