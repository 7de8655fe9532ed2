"""The fitted attributes, each read off the model."""

from typing import Any

import numpy as np

from ridgekit.bases.specs import Basis
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats
from ridgekit.model.coefficients import (
    Coefficients,
    coefficients,
    formula_member,
    model_coefficients,
    standard_errors,
    term_names,
)
from ridgekit.model.likelihood import log_likelihoods_of
from ridgekit.model.model import Model
from ridgekit.model.predictor import Predictor
from ridgekit.model.rates import rate_columns


class Attributes:
    _model: Model

    @property
    def model_(self) -> Model:
        """The frozen result, which the plots take."""
        return self._model

    @property
    def alpha_(self) -> float | Floats:
        """One for each target with `alpha_per_target`, and for each group with `Banded`.

        A blend gives its leader's.
        """
        model = self.model_
        alphas = model.by_target(_alphas)
        alphas = alphas if model.record.alpha_per_target else alphas[..., 0]
        return alphas if alphas.ndim else float(alphas)

    @property
    def l1_ratio_(self) -> float:
        if (ratios := self.model_.record.path.get("l1_ratio")) is None:
            raise AttributeError("l1_ratio_ needs penalty=ElasticNet(...)")
        return float(ratios[0])

    @property
    def basis_(self) -> Basis:
        return self.model_.record.basis

    @property
    def coef_(self) -> Floats:
        return self._by_term(self._coefficients("coef_").slopes)

    @property
    def intercept_(self) -> float | Floats:
        return self._scalar_by_target(self._coefficients("intercept_").intercept)

    @property
    def coef_std_(self) -> Floats:
        return self._by_term(self._standard_errors().slopes)

    @property
    def intercept_std_(self) -> float | Floats:
        return self._scalar_by_target(self._standard_errors().intercept)

    @property
    def noise_variance_(self) -> float | Floats:
        """The residual sum of squares over the degrees of freedom that are left."""
        return self._scalar_by_target(self.model_.predictor.by_target(_noise_variance))

    @property
    def dispersion_(self) -> float | Floats:
        """The factor on the variance that the standard errors assume: 1 for Poisson and logistic fits."""
        return self._scalar_by_target(self.model_.predictor.by_target(_dispersion))

    def rate_table(self, level: float = 0.95) -> dict[str, Array]:
        """Relativities, or odds ratios, against each category's base level, as a dict of columns."""
        return rate_columns(self.model_, level)

    @property
    def log_marginal_likelihood_(self) -> float | Floats:
        """At `alpha_`, with the noise variance at its best value and a flat prior on the intercept."""
        return self._scalar_by_target(self.model_.predictor.by_target(log_likelihoods_of))

    @property
    def objective_history_(self) -> Floats:
        if (history := self.model_.predictor.leader.solution.history) is None:
            raise AttributeError("objective_history_ needs solver=GradientDescent(...)")
        return history

    @property
    def converged_(self) -> bool:
        """False only after gradient descent; any other solver that stops short raises an error."""
        return all(member.solution.converged for member in self.model_.predictor.members)

    @property
    def cv_error_(self) -> float:
        return float(self.cv_errors_.mean())

    @property
    def cv_errors_(self) -> Floats:
        return self.model_.record.errors

    @property
    def later_error_(self) -> float:
        """The error on the latest fifth of the rows, of a fit to the others."""
        if (later := self.model_.on_later_dates) is None:
            raise AttributeError(
                "later_error_ needs a column of dates or times, and enough rows before its latest"
            )
        return float(later.errors.mean())

    @property
    def cv_score_(self) -> float:
        if (score := self.model_.record.score) is None:
            raise AttributeError("cv_score_ needs `scoring`")
        return score

    @property
    def cv_results_(self) -> dict[str, Array]:
        return self.model_.record.results.value

    @property
    def path_(self) -> dict[str, Array]:
        """The chosen basis at each α: `alpha`, `error`, `train_error`, `df`, `norm` and, if small, `coef`.

        `norm` is the penalty without its α, so ‖θ‖² in standardised units. `coef` is in the columns' own.
        """
        path, member = dict(self.model_.record.path), formula_member(self.model_)
        if (coef := path.pop("coef", None)) is not None and member is not None:
            path["coef"] = np.stack([self._by_term(coefficients(member, one).slopes) for one in coef])
        return path

    @property
    def feature_relevance_(self) -> dict[str, float]:
        """Each input column's share of the variation in the predictions."""
        return dict(zip(self.model_.encoding.used, self.model_.diagnostics.value.relevance.tolist()))

    @property
    def n_features_in_(self) -> int:
        return self.model_.encoding.input_count

    @property
    def feature_names_in_(self) -> Array:
        if not self.model_.encoding.text_names:
            raise AttributeError("feature_names_in_ needs a table with named columns")
        return np.array(self.model_.encoding.inputs, dtype=object)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names that go with `coef_`: encoded columns, or a polynomial's terms."""
        encoding = self.model_.encoding
        columns = encoding.outputs
        if input_features is not None and encoding.inputs is None:
            if len(names := [str(name) for name in input_features]) != encoding.input_count:
                raise RidgekitError(
                    f"input_features should have length {encoding.input_count}, not {len(names)}"
                )
            columns = [*names, *(f"{names[place]} missing" for place in encoding.flagged)]
        return np.array(list(self._terms_in_place() or term_names(self.model_, columns)), dtype=object)

    def _held_out(self) -> Floats:
        record = self.model_.record
        predictions = record.later_predictions.value if record.later_predictions else record.predictions
        if predictions is None:
            raise AttributeError("cv_predictions_ needs one `fit` on rows in memory, and is not saved")
        return predictions

    def _coefficients(self, attribute: str) -> Coefficients:
        if (found := model_coefficients(self.model_, coefficients)) is None:
            raise AttributeError(
                f"{attribute} needs a linear or polynomial model, but this one is: {self.basis_}"
            )
        return found

    def _standard_errors(self) -> Coefficients:
        self._coefficients("coef_std_")
        if (errors := model_coefficients(self.model_, standard_errors)) is None:
            raise AttributeError(
                "standard errors need the squared, logistic or a log-link loss, a ridge penalty, "
                "and at most 2,000 features"
            )
        return errors

    def _terms_in_place(self) -> dict[str, int] | None:
        """Each term's place among the coefficients, or −1 for none, if they have to be rearranged.

        A selector takes as many coefficients as there are columns to be the columns' own, in order.
        """
        inputs, member = self.model_.encoding.inputs, formula_member(self.model_)
        if member is None or inputs is None or member.features.size != len(inputs):
            return None
        terms = term_names(self.model_, self.model_.encoding.outputs)
        return dict.fromkeys(inputs, -1) | {term: place for place, term in enumerate(terms)}

    def _by_term(self, values: Floats) -> Floats:
        if places := self._terms_in_place():
            values = np.pad(values, ((0, 1), (0, 0)))[list(places.values())]
        return self._by_target(values.T)

    def _by_target(self, values: Floats) -> Floats:
        target = self.model_.target
        return np.asarray(values[0]) if target.flat and target.classes is None else values

    def _scalar_by_target(self, values: Floats) -> float | Floats:
        values = self._by_target(values)
        return values if values.ndim else float(values)


def _alphas(model: Model) -> Floats:
    leader = model.predictor.leader
    return (leader.alpha if leader.bands is None else leader.bands.alphas) * np.ones(model.target.count)


def _noise_variance(predictor: Predictor) -> Floats:
    if (
        predictor.shares is not None
        or predictor.leader.log_scale
        or (noise := predictor.leader.solution.noise) is None
    ):
        raise AttributeError("noise_variance_ needs one basis, fitted in closed form with the squared loss")
    return noise


def _dispersion(predictor: Predictor) -> Floats:
    if (inference := predictor.leader.solution.inference) is None or inference.dispersion is None:
        raise AttributeError("dispersion_ needs a logistic or log-link fit that has standard errors")
    return inference.dispersion
