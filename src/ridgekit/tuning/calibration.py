"""A multinomial logistic map from held-out scores to probabilities.

One temperature serves most tables. A full matrix is used where it is clearly better, as when least squares
hides a class that lies between two others.
"""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.source import sample_rows
from ridgekit.linalg.backend import Floats, Indices, scipy_module
from ridgekit.losses.classification import log_probabilities
from ridgekit.model.calibration import Calibration

MOST_NUMBERS = 200_000
MOST_CLASSES_MIXED = 50
# The prior on the log temperature, for scores of unit spread. It keeps separable classes finite.
TEMPERATURE_MEAN, TEMPERATURE_DEVIATION = 0.7, 1.5
MIXING_DEVIATION, OFFSET_DEVIATION = 10.0, 20.0
# Nats by which the scores must beat the class shares before more is read into them.
SKILL = 8.0


@dataclass(frozen=True)
class _Likelihood:
    scores: Floats
    truth: Floats  # each row's weight, in the column of its class

    def split(self, parameters: Floats) -> tuple[Floats, Floats, Floats | None]:
        size = self.scores.shape[1]
        mixing = parameters[size + 1 :].reshape(size, size) if len(parameters) > size + 1 else None
        return np.exp(parameters[0]), parameters[1 : size + 1], mixing

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        temperature, offset, mixing = self.split(parameters)
        logits = temperature * self.scores + offset + (0 if mixing is None else self.scores @ mixing)
        logs = log_probabilities(logits)
        pull = (np.exp(logs) * self.truth.sum(axis=1, keepdims=True) - self.truth)[:, -len(offset) :]
        gradient = [[temperature * np.vdot(pull, self.scores)], pull.sum(axis=0)]
        deviations = [np.array([TEMPERATURE_DEVIATION]), np.full(len(offset), OFFSET_DEVIATION)]
        if mixing is not None:
            gradient.append((self.scores.T @ pull).ravel())
            deviations.append(np.full(mixing.size, MIXING_DEVIATION))
        precision = np.concatenate(deviations) ** -2.0
        distance = parameters - TEMPERATURE_MEAN * (np.arange(len(parameters)) == 0)
        value = -np.vdot(self.truth, logs) + precision @ distance**2 / 2
        return float(value), np.concatenate(gradient) + precision * distance

    def minimum(self, start: Floats, steps: int) -> tuple[Floats, float]:
        minimize = scipy_module("optimize").minimize
        bounds = [(-10.0, 6.0)] + [(-np.inf, np.inf)] * (len(start) - 1)
        options = {"maxiter": steps, "ftol": 1e-14, "gtol": 1e-7}
        found = minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.x, float(found.fun)


def calibrated(scores: Floats, classes: Indices, weight: Floats, seed: int) -> Calibration:
    size = scores.shape[1]
    rows = sample_rows(len(scores), max(MOST_NUMBERS // max(size, 10), 5000), seed)
    scores, weight = scores[rows], weight[rows]
    centre = np.average(scores, axis=0, weights=weight)
    spread = max(float(np.average((scores - centre) ** 2, axis=0, weights=weight).mean() ** 0.5), 1e-9)
    truth = weight[:, None] * (classes[rows, None] == np.arange(max(size, 2)))
    likelihood = _Likelihood((scores - centre) / spread, truth)
    best, value = likelihood.minimum(np.concatenate([[TEMPERATURE_MEAN], np.zeros(size)]), steps=60)
    totals = truth.sum(axis=0)
    without_scores = -totals @ np.log(np.maximum(totals / totals.sum(), 1e-300))
    if 2 < size <= MOST_CLASSES_MIXED and size * (size - 1) < value < without_scores - SKILL:
        mixed, mixed_value = likelihood.minimum(np.concatenate([best, np.zeros(size * size)]), steps=150)
        best = mixed if mixed_value < value - size * (size - 1) else best
    temperature, offset, mixing = likelihood.split(best)
    if mixing is None:
        return Calibration(np.array(temperature / spread), offset - centre * temperature / spread)
    matrix = (temperature * np.eye(size) + mixing) / spread
    return Calibration(matrix, offset - centre @ matrix)
