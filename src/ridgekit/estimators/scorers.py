"""scikit-learn's scorers want an estimator. Here they get one that hands back predictions made earlier."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.held_out_scores import Scorer
from ridgekit.errors import RidgekitError, unknown
from ridgekit.linalg.backend import Array, Floats
from ridgekit.losses.classification import probabilities


class _EchoRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, predicted: Floats) -> Floats:
        return predicted


class _EchoClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    classes_: Array

    def predict(self, logits: Floats) -> Array:
        return self.classes_[class_numbers(logits)]

    def predict_proba(self, logits: Floats) -> Array:
        return probabilities(logits)

    def decision_function(self, logits: Floats) -> Floats:
        return logits[:, 0] if logits.shape[1] == 1 else logits


def as_scorer(scoring: Any) -> Scorer | None:
    if scoring is None:
        return None
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise unknown("scorer", scoring, get_scorer_names())
    if not isinstance(scoring, str) and not callable(scoring):
        raise RidgekitError(f"scoring must be a scikit-learn scorer or its name, not {scoring!r}")
    scorer = get_scorer(scoring)

    def score(actual: Array, predicted: Array, weight: Floats | None, classes: Array | None) -> float:
        echo = _EchoRegressor() if classes is None else _EchoClassifier()
        if classes is not None:
            echo.classes_, actual = classes, classes[actual]
        try:
            return float(
                scorer(echo, predicted, actual, **({} if weight is None else {"sample_weight": weight}))
            )
        except (ValueError, TypeError, AttributeError) as error:
            raise RidgekitError(
                f"scoring={scoring!r} does not suit this target or these weights: {error}"
            ) from error

    return score
