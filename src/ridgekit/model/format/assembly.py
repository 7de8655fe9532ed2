"""A model from the sections of its file, each of which holds one aspect of every fit and term."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ridgekit.model.deferred import known
from ridgekit.model.model import Model
from ridgekit.model.predictor import Member, Predictor
from ridgekit.solvers.solver import Solution


def model_from(sections: Any) -> Model:
    """`sections` is what `schema.MODEL` reads. Raises ValueError if they do not fit each other."""
    inputs, prediction = sections.inputs, sections.prediction
    uncertainty, diagnostics = sections.uncertainty, sections.diagnostics
    terms = [term for fit in prediction.fits for term in fit.terms]
    members = [_member(*one) for one in zip(terms, uncertainty.posteriors, diagnostics.training, strict=True)]
    unused = iter(members)
    fits = [
        Model(
            inputs.encoding,
            sections.outputs,
            Predictor(
                tuple(islice(unused, len(fit.terms))),
                fit.weights,
                fit.clamp,
                prediction.link,
                floor=fit.floor,
                repeats=fit.repeats,
            ),
            prediction.calibration,
            intervals,
            diagnostics.tuning,
            diagnostics.report,
            inputs.formats,
            inputs.ranges,
            known(backtest),
            population=diagnostics.population,
        )
        for fit, intervals, backtest in zip(
            prediction.fits, uncertainty.intervals, uncertainty.backtests, strict=True
        )
    ]
    if prediction.order is None:
        (model,) = fits
        return _checked(model)
    parts = tuple(
        _checked(
            replace(fit, target=own.outputs, ranges=own.ranges, record=own.tuning, diagnostics=own.report)
        )
        for fit, own in zip(fits, diagnostics.parts, strict=True)
    )
    predictors = tuple(part.predictor for part in parts)
    joined = Predictor(tuple(members), None, None, prediction.link, predictors, prediction.order)
    return _checked(replace(fits[0], predictor=joined, parts=parts))


def _member(term: Any, posterior: Any, training: Any) -> Member:
    solution = Solution(
        term.coefficients,
        term.intercept,
        covariance=posterior.covariance,
        noise=posterior.noise_variance,
        inference=posterior.inference,
        history=training.history,
        converged=training.converged,
    )
    return Member(
        training.basis,
        term.features,
        solution,
        posterior.alpha,
        posterior.centre_weights,
        training.groups,
        log_scale=term.log_scale,
        calibration=term.calibration,
        effects=training.effects,
        log_likelihood=posterior.log_likelihood,
    )


def _checked(model: Model) -> Model:
    """Predicting one row shows whether the shapes of the arrays agree."""
    row = model.inspector.inspected(np.zeros((1, len(model.encoding.outputs)))).X
    target, classifies = model.target, model.target.classes is not None
    if (
        not model.column_formats
        or model.encoding.input_count < len(model.encoding.fill)
        or classifies != (model.calibration is not None)
        or classifies != (model.intervals is None)
        or model.predictor.scores(row).shape != (1, target.count)
        or (classifies and model.logits(row).shape != (1, target.count))
        or (target.classes is not None and target.classes.shape != (max(target.count, 2),))
    ):
        raise ValueError("the sections do not fit each other")
    return model
