"""What a fitted model can do. `load` returns these classes; the estimators add fitting to them."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.offsets import Offset
from ridgekit.data.rows import Inputs
from ridgekit.errors import RidgekitWarning, unknown
from ridgekit.estimators.attributes import Attributes
from ridgekit.linalg.backend import Array, is_tensor, like, to_numpy
from ridgekit.losses.classification import log_probabilities, probabilities
from ridgekit.model import posterior
from ridgekit.model.checking import checked
from ridgekit.model.effects import Effect
from ridgekit.model.evaluation import held_out_measures, measured
from ridgekit.model.explained_rows import Explanation, explained, explainer_for
from ridgekit.model.export import export_model
from ridgekit.model.format.archive import load_model, save_model
from ridgekit.model.model import Model
from ridgekit.model.named_effects import effects_of
from ridgekit.model.novelty import NewRows, Novelties, novelty_notice
from ridgekit.model.predicting import applied, predicted
from ridgekit.report.check import Check
from ridgekit.report.summary import summary_text
from ridgekit.report.wording import printable


class Fitted(Attributes):
    def summary(self, coefficients: bool | None = None) -> str:
        """The result in a few lines. By default, coefficients are listed where there are few."""
        return summary_text(self.model_, coefficients)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the model."""
        from ridgekit.report.page import write_report

        write_report(self.model_, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `ridgekit.load` opens. A failure leaves an earlier file whole."""
        save_model(self.model_, path)

    def export(self, path: str | os.PathLike[str], allow_rows: bool = False) -> None:
        """Write the model as an `.onnx` graph or an `.sql` query, unless it holds training rows."""
        export_model(self.model_, path, allow_rows)

    @property
    def cv_measures_(self) -> dict[str, float]:
        """On held-out rows: AUC, average precision and so on for classes, or the first target's errors."""
        return held_out_measures(self.model_)

    def explain(
        self,
        X: Any,
        background: Any = None,
        *,
        evaluations: int | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Explanation:
        """Each column's share of each row's prediction, or of its `decision_function`, as Shapley values.

        They are measured against the rows of `background`, or else against made-up typical rows.
        `evaluations` sets how often the model may be run for each row, where the values are sampled.
        """
        explainer = explainer_for(self.model_, background, evaluations)
        explanation, novelties = explained(self.model_, explainer, X, self._offset(offset, exposure))
        _warn_of(novelties, 1)
        return explanation

    def check(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> Check:
        """How each column differs from the training rows, as a dict that prints as a table.

        With `y`, or where X has the target's own column, the real errors stand beside the stated ones.
        """
        inputs = Inputs(X, y, sample_weight).with_offset(Offset.given(offset, exposure))
        return Check(checked(self.model_, inputs))

    def raw_scores(self, X: Any) -> Array:
        """φ(x)·θ + b, before any offset, link or calibration."""
        return self._flat(self._applied(self.model_.predictor.scores, X))

    def effects(self, level: float = 0.95) -> dict[str, Effect]:
        """With `basis="spline"`, each column's part of `raw_scores`, with its band and degrees of freedom."""
        return effects_of(self.model_, level)

    def group_predictions(self, X: Any) -> dict[Any, Array]:
        """With a `Banded` penalty, each group's part of `raw_scores`. The intercept makes up the rest."""
        scores, bands = (
            self._applied(self.model_.predictor.band_scores, X),
            self.model_.predictor.leader.bands,
        )
        assert bands is not None
        return {name: self._flat(scores[:, place]) for place, name in enumerate(bands.names)}

    def _applied(self, function: Callable[[Array], Array], X: Any) -> Array:
        return self._applied_to_rows(lambda rows: function(rows.X), X, depth=2)

    def _predicted(
        self,
        X: Any,
        offset: Any,
        exposure: Any = None,
        finish: Callable[[Array], Array] = lambda found: found,
    ) -> Array:
        device, given = getattr(self, "device", None), self._offset(offset, exposure)
        result, novelties = predicted(self.model_, X, device, given, finish)
        _warn_of(novelties, 2)
        return result

    def _offset(self, offset: Any, exposure: Any = None) -> Offset | None:
        return self.model_.target.offset_for(Offset.given(offset, exposure))

    def _applied_to_rows(
        self,
        function: Callable[[NewRows], Array],
        X: Any,
        weight: Any = None,
        depth: int = 1,
        offset: Offset | None = None,
    ) -> Array:
        """`depth` counts the calls between this one and the user's."""
        result, novelties = applied(self.model_, function, X, getattr(self, "device", None), weight, offset)
        _warn_of(novelties, depth + 1)
        return result

    def _flat(self, values: Array) -> Array:
        target = self.model_.target
        return values[..., 0] if target.flat and target.count == 1 else values


class FittedRegressor(Fitted):
    @property
    def cv_predictions_(self) -> Array:
        """Each training row's held-out prediction; NaN for a row that was left out or never tested."""
        return self._flat(self._held_out())

    def predict(self, X: Any, return_std: bool = False, offset: Any = None, exposure: Any = None) -> Array:
        """The mean on the target's own scale.

        `return_std` adds the posterior deviation of a new observation.
        """
        model = self.model_
        if not return_std:
            return self._flat(self._predicted(X, offset, exposure))
        function = partial(_with_deviation, model, posterior.deviation_of(model))
        both = self._flat(self._applied_to_rows(function, X, offset=self._offset(offset, exposure)))
        return both[:, 0], both[:, 1]

    def predict_interval(
        self, X: Any, level: float = 0.9, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array]:
        """Bounds that hold a new row's target with probability `level`, from the held-out residuals.

        `sample_weight` gives the new rows' precisions, on the scale of the training weights.
        """
        function, given = partial(_bounds, self.model_, level), self._offset(offset, exposure)
        bounds = self._flat(self._applied_to_rows(function, X, sample_weight, offset=given))
        return bounds[:, 0], bounds[:, 1]

    def sample_posterior(self, X: Any, draws: int = 1, random_state: int | None = 0) -> Array:
        """Draws of the function at X, without noise or offset, as (rows, draws) or (rows, draws, targets)."""
        return self._flat(self._applied(posterior.draws_of(self.model_, draws, random_state), X))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        *,
        measure: str = "r2",
        per_target: bool = False,
    ) -> Any:
        """R², or the `measure` "rmse" or "mae": the mean over the targets, or an array `per_target`."""
        inputs = Inputs(X, y, sample_weight).with_offset(Offset.given(offset, exposure))
        values = _measure(measured(self.model_, inputs), measure)
        return values if per_target else float(values.mean())


class FittedClassifier(Fitted):
    @property
    def classes_(self) -> Array:
        return self.model_.target.classes

    @property
    def cv_predictions_(self) -> Array:
        """Each training row's held-out class; None for a row that was left out or never tested."""
        logits = self._held_out()
        labels, untested = self.model_.labels(logits), np.isnan(logits[:, 0])
        return np.where(untested, np.array(None), labels) if untested.any() else labels

    @property
    def cv_probabilities_(self) -> Array:
        """Each training row's held-out probabilities; NaN for a row that was left out or never tested."""
        return probabilities(self._held_out())

    @property
    def threshold_(self) -> float:
        """The probability of the second of two classes above which it is predicted."""
        if self.model_.target.count > 1 or (calibration := self.model_.calibration) is None:
            raise AttributeError("threshold_ needs exactly two classes")
        return calibration.threshold

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class; of two, the second where its probability is above `threshold_`."""
        labels = self.model_.labels(self._predicted(X, offset))
        return like(labels, X) if is_tensor(X) and labels.dtype.kind in "biuf" else labels

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._predicted(X, offset, finish=probabilities)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return self._predicted(X, offset, finish=log_probabilities)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Calibrated logits; with two classes, that of the second."""
        return self._flat(self._predicted(X, offset))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, measure: str = "accuracy"
    ) -> float:
        """The share classified rightly, or another `measure` among those of `cv_measures_`."""
        inputs, ranked = Inputs(X, y, sample_weight, offset=offset), measure in ("auc", "average_precision")
        return float(_measure(measured(self.model_, inputs, ranked), measure))


def load(path: str | os.PathLike[str]) -> FittedRegressor | FittedClassifier:
    """Open a saved model. No code is run, and predicting on arrays then needs only NumPy."""
    model = load_model(path)
    fitted = FittedRegressor() if model.target.classes is None else FittedClassifier()
    fitted._model = model
    return fitted


def _measure(found: dict[str, Any], name: str) -> Any:
    if name not in (known := [key for key in found if not key.startswith("rows")]):
        raise unknown("measure", name, known)
    return found[name]


def _warn_of(novelties: Novelties, depth: int) -> None:
    """`depth` counts the calls between this one and the user's."""
    if novelties:
        warnings.warn(printable(novelty_notice(novelties), None), RidgekitWarning, stacklevel=2 + depth)


def _bounds(model: Model, level: float, rows: NewRows) -> Array:
    return np.stack(model.interval(rows, level), axis=1)


def _with_deviation(model: Model, deviation: Callable[[Array], Array], rows: NewRows) -> Array:
    return np.stack([to_numpy(model.predictions(rows)), deviation(rows.X)], axis=1)
