"""Explanations of a user's rows, laid out as the user's table is."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.arrays import as_matrix
from ridgekit.data.frames import Frame, label_text
from ridgekit.data.offsets import Offset
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, dense, is_sparse, to_numpy
from ridgekit.model.evaluation import matches_by_name
from ridgekit.model.explanation import Explainer
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows, Novelties
from ridgekit.model.predicting import over_tables


@dataclass(frozen=True)
class Explanation:
    """`base_values + values.sum(axis=1)` is the prediction. `shap.Explanation(**vars(it))` is SHAP's own.

    With several targets, or more than two classes, the arrays other than `data` have a last axis for those.
    """

    values: Floats  # (rows, columns)
    base_values: Floats  # (rows,)
    data: Array  # (rows, columns): the cells that were explained
    feature_names: list[str]
    output_names: list[str] | None
    error_std: Floats  # of each value, from sampling; 0 where it is exact

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Explanation":
        """Some of the rows; one number gives that row alone, without the first axis."""
        if isinstance(rows, tuple) or self.data.ndim < 2:
            raise RidgekitError(
                "an explanation is indexed by its rows alone; index its `values` for the rest"
            )
        return replace(self, **{name: getattr(self, name)[rows] for name in BY_ROW})


BY_ROW = ("values", "base_values", "data", "error_std")


def explainer_for(model: Model, background: Any, evaluations: int | None = None) -> Explainer:
    """`background` is any input that the model predicts for, or None."""
    if background is None:
        return Explainer(model, None, evaluations)
    parts, _ = over_tables(model, lambda _table, rows: to_numpy(rows.X), background)
    if not is_sparse(parts[0]):
        return Explainer(model, np.concatenate(parts), evaluations)
    from scipy.sparse import vstack

    return Explainer(model, vstack(parts, format="csr"), evaluations)


def explained(
    model: Model, explainer: Explainer, X: Any, offset: Offset | None
) -> tuple[Explanation, Novelties]:
    parts, novelties = over_tables(
        model, partial(explanation_of, model, explainer), X, offset=offset, typing=True
    )
    whole: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in BY_ROW}
    return replace(parts[0], **whole), novelties


def explanation_of(model: Model, explainer: Explainer, table: Any, rows: NewRows) -> Explanation:
    """Columns that the model left out get 0. An offset comes last, and the others count at the row's own."""
    encoding, target, link = model.encoding, model.target, model.predictor.link
    names, found = list(encoding.inputs or encoding.used), explainer(rows.X)
    both = np.zeros((2, len(found.values), len(names), len(found.base)))
    places = {name: place for place, name in enumerate(names)}
    both[:, :, [places[name] for name in encoding.used]] = found.values, found.errors
    base, data = np.tile(found.base, (len(found.values), 1)), _cells(model, table, names)
    if rows.offset is not None and target.offset is not None:
        both *= np.asarray(link.stretch(rows.offset))[..., None]
        own = link.shifted(base, rows.offset) - base
        both = np.concatenate([both, np.stack([own, 0 * own])[:, :, None]], axis=2)
        data = np.hstack([data, np.exp(rows.offset) if target.offset.is_exposure else rows.offset])
        name = target.offset.column or target.offset.role
        names.append(f"{name} ({target.offset.role})" if name in places else name)
    if target.flat and target.count == 1:
        return Explanation(both[0, ..., 0], base[:, 0], data, names, None, both[1, ..., 0])
    outputs = target.labels if target.classes is None else list(map(label_text, target.classes.tolist()))
    return Explanation(both[0], base, data, names, outputs, both[1])


def _cells(model: Model, table: Any, names: list[str]) -> Array:
    """Numbers if all columns hold numbers, and otherwise objects. A column that was not read has NaN."""
    if not isinstance(table, Frame):
        return dense(to_numpy(as_matrix(table))).astype(np.float64)
    encoding = model.encoding
    if encoding.numbers is None or not matches_by_name(encoding, table):
        return table.numbers(table.names).astype(np.float64)
    cells = np.full(
        (len(table), len(names)), np.nan, dtype=object if len(encoding.used) > len(encoding.fill) else float
    )
    places = {name: place for place, name in enumerate(names)}
    cells[:, [places[name] for name in encoding.numbers]] = table.numbers(encoding.numbers)
    for date in encoding.dates:
        cells[:, places[date.name]] = table.seconds(date.name).astype("datetime64[s]").tolist()
    for category in encoding.categories:
        labels = table.labels(category.name)
        cells[:, places[category.name]] = np.array([*labels.values, None], dtype=object)[labels.codes]
    return cells
