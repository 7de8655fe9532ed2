"""What the page leads with: how large the errors are, and against what."""

import math
from dataclasses import dataclass

import numpy as np

from ridgekit.model.model import Model
from ridgekit.report import wording
from ridgekit.report.wording import LEAST_GAIN, counted, error_text, number


@dataclass(frozen=True)
class Answer:
    sentence: str
    details: list[str]
    figures: list[tuple[str, str]]  # (value, what it is)


def answer(model: Model) -> Answer:
    record = model.record
    if len(record.errors) > 1:
        better = int((record.errors < (1 - LEAST_GAIN) * record.baseline_errors).sum())
        sentence = f"The model beats the baseline on {better:,} of {counted(len(record.errors), 'target')}."
        return Answer(sentence, [*wording.verdicts(model), *wording.caveats(model)], [])
    if np.isnan(record.errors[0]):
        return Answer("The error on new rows is unknown.", wording.caveats(model), [])
    error, baseline = float(record.errors[0]), float(record.baseline_errors[0])
    measure, ours = wording.measure_name(model), error_text(model, error)
    left = error / baseline if baseline else 1.0
    meaning = "typical error (RMSE)" if measure == "RMSE" else measure
    figures = [(ours, meaning), (error_text(model, baseline), "the same for the baseline")]
    if model.target.classes is not None:
        sentence = f"On new rows, expect the right class {1 - error:.1%} of the time."
    elif record.loss == "squared":
        sentence = f"On new rows, expect predictions to be off by about {ours}."
        figures += [(_percent(max(1 - left, 0)), "of the variation explained (R²)")] * bool(baseline)
    else:
        sentence = f"On new rows, expect a {measure} of {ours}."
    if (miss := model.diagnostics.value.checks.usual_miss) is not None:
        figures.append((number(miss), "9 in 10 errors are smaller"))
    gain = 1 - (math.sqrt(left) if measure == "RMSE" else left)
    verdict = f"That is {_percent(gain)} less error than the baseline"
    if left >= 1 - LEAST_GAIN:
        verdict = (
            "That is about the baseline's error"
            if wording.ranks_well(model)
            else "That is no better than the baseline"
        )
    details = f"{verdict}: {wording.verdicts(model)[0].removesuffix(': no better')}."
    return Answer(sentence, [details, *wording.caveats(model)], figures)


def _percent(share: float) -> str:
    """Never rounded up to a perfect score."""
    return f"{share:.0%}" if 0.01 <= share < 0.99 else f"{math.floor(1000 * share) / 10:g}%"
