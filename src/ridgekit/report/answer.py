"""What the page leads with: how large the errors are, and against what."""

import math
from dataclasses import dataclass

import numpy as np

from ridgekit.model.evaluation import held_out_measures
from ridgekit.model.model import Model
from ridgekit.report import wording
from ridgekit.report.classes import Tradeoff, class_names, positive_name
from ridgekit.report.wording import LEAST_GAIN, MEASURES, counted, error_text, number

RARE, RANKING = 0.25, ("auc", "average_precision", "log_loss")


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
        return Answer(
            sentence,
            [*wording.verdicts(model), *wording.further_measures(model), *wording.caveats(model)],
            [],
        )
    if np.isnan(record.errors[0]):
        return Answer("The error on new rows is unknown.", wording.caveats(model), [])
    error, baseline = float(record.errors[0]), float(record.baseline_errors[0])
    measure, ours, found = wording.measure_name(model), error_text(model, error), held_out_measures(model)
    left = error / baseline if baseline else 1.0
    figures = [(ours, measure), (error_text(model, baseline), "the same for the baseline")]
    gain = 1 - (math.sqrt(left) if measure == "RMSE" else left)
    verdict = f"It has {_percent(gain)} less error than the baseline"
    if left >= 1 - LEAST_GAIN:
        verdict = "It is no better than the baseline"
        if wording.ranks_well(model):
            verdict = "Mistakes alone hide its skill"
    verdict += f": {wording.against_baseline(model, error, baseline)}."
    details = [verdict, *wording.further_measures(model), *wording.caveats(model)]
    if model.target.classes is not None:
        ranking = [(number(found[name]), MEASURES[name]) for name in RANKING if not math.isnan(found[name])]
        return Answer(_of_classes(model, error, found["auc"]), details, [*ranking, *figures])
    sentence = f"On new rows, expect a {measure} of {ours}."
    # A quantile is meant to miss.
    if not record.loss.startswith("quantile"):
        sentence = (
            f"On new rows, expect a typical prediction to be off by about {number(found['median_error'])}."
        )
        figures.insert(0, (number(found["median_error"]), "half of the errors are smaller"))
    if (miss := model.diagnostics.value.checks.usual_miss) is not None:
        figures.insert(len(figures) - 2, (number(miss), "9 in 10 errors are smaller"))
    if record.loss == "squared" and baseline:
        figures.append((_percent(max(1 - left, 0)), "of the variation explained (R²)"))
    return Answer(sentence, details, figures)


def _of_classes(model: Model, error: float, auc: float) -> str:
    """Where a class is rare, always guessing the other is right so often that accuracy says little."""
    tradeoff = Tradeoff.of(model)
    if tradeoff is None or RARE < tradeoff.share < 1 - RARE or not wording.ranks_well(model):
        return f"On new rows, expect the right class {1 - error:.1%} of the time."
    names = sorted(class_names(model), key=positive_name(model).__ne__)
    sought, other = (repr(wording.printable(name)) for name in names)
    return f"On new rows, it ranks a {sought} above a {other} {_percent(auc)} of the time."


def _percent(share: float) -> str:
    """Never rounded up to a perfect score."""
    return f"{share:.0%}" if 0.01 <= share < 0.99 else f"{math.floor(1000 * share) / 10:g}%"
