"""A model's results in plain words, for the summary and the page alike."""

import math
import unicodedata

import numpy as np

from ridgekit.errors import listed
from ridgekit.model.evaluation import held_out_measures
from ridgekit.model.model import Model
from ridgekit.model.privacy import rows_held
from ridgekit.report.classes import Tradeoff, confusion_counts, positive_name

GIVES_AWAY = 0.98
# Less than this share of the baseline's error is "no better".
LEAST_GAIN = 0.01
LEAST_NATS = 3.0
# An AUC tells of skill if it lies this far above a half, and by this many standard errors.
LEAST_AUC_GAIN, CLEARLY = 0.05, 3.0
# Of normal errors, the RMSE is 1.5 times the median. Past this, a few large ones decide it.
SKEWED = 2.0
LONGEST_NAME = 60
MEASURES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "coverage": "share inside the 90% interval",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}


def printable(text: str, longest: int | None = LONGEST_NAME) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal."""
    shown = "".join(ascii(char)[1:-1] if _is_unprintable(char) else char for char in text)
    return shown if longest is None or len(shown) <= longest else shown[: longest - 1] + "…"


def _is_unprintable(char: str) -> bool:
    """The two joiners are ordinary spelling in several scripts."""
    return unicodedata.category(char) in ("Cc", "Cf", "Cn", "Cs", "Zl", "Zp") and char not in "\u200c\u200d"


def number(value: float, digits: int = 3) -> str:
    if 10**digits <= abs(value) + 0.5 < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}" if math.isfinite(value) else "n/a"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def measure_name(model: Model) -> str:
    if model.target.classes is not None:
        return "misclassified"
    return "RMSE" if model.record.loss == "squared" else f"mean {printable(model.record.loss)} loss"


def error_text(model: Model, error: float) -> str:
    """An error as people read it: in the target's units, or as a percentage."""
    if model.target.classes is not None:
        return f"{error:.1%}" if math.isfinite(error) else "n/a"
    return number(math.sqrt(error) if model.record.loss == "squared" else error)


def task_line(model: Model) -> str:
    target, encoding = model.target, model.encoding
    subject = printable(listed(target.names), None) if target.names else counted(target.count, "target")
    if target.classes is not None:
        subject = f"{subject if target.names else 'the target'} ({counted(len(target.classes), 'class')})"
    sizes = f"{counted(len(encoding.used), 'feature')} and {counted(model.record.rows, 'row')}"
    return f"{target.task.capitalize()} of {subject} from {sizes}"


def verdicts(model: Model, most: int = 8) -> list[str]:
    """The expected error beside the baseline's, for each of the first few targets."""
    record, target = model.record, model.target
    if np.isnan(record.errors).all():
        return ["unknown"]
    lines = []
    for label, error, plain in list(zip(target.labels, record.errors, record.baseline_errors))[:most]:
        line = against_baseline(model, error, plain)
        if plain and error >= (1 - LEAST_GAIN) * plain:
            line += _by_probabilities(model) if ranks_well(model) else ": no better"
        lines.append(f"{printable(label)}: {line}" if len(record.errors) > 1 else line)
    if len(record.errors) > most:
        lines.append(
            f"over all {len(record.errors):,} targets: "
            f"{measure_name(model)} {error_text(model, record.errors.mean())}"
        )
    return lines


def ranks_well(model: Model) -> bool:
    """Whether the probabilities tell the classes apart, though a rare class may never be likeliest."""
    checks = model.diagnostics.value.checks
    if checks.log_losses is None:
        return False
    counts = confusion_counts(model).sum(axis=1).clip(1)
    auc_error = math.sqrt((1 / counts.min() + 1 / (counts.sum() - counts.min())) / 12)
    return _lower_log_loss(model) or checks.measures["auc"] - 0.5 > max(LEAST_AUC_GAIN, CLEARLY * auc_error)


def _lower_log_loss(model: Model) -> bool:
    checks = model.diagnostics.value.checks
    ours, plain = np.asarray(checks.log_losses)
    return bool(plain - ours > max(LEAST_GAIN * plain, LEAST_NATS / checks.rows))


def further_measures(model: Model) -> list[str]:
    """What the one expected error does not tell."""
    found = held_out_measures(model)
    if not found:
        return []
    if model.target.classes is None:
        return [*_median_lines(model, found), *_last_value_lines(model)]

    def told(*names: str) -> str:
        return ", ".join(
            f"{MEASURES[name]} {number(found[name])}" for name in names if not math.isnan(found[name])
        )

    ranking, decisions = told("auc", "average_precision", "log_loss"), told("precision", "recall", "f1")
    if model.target.count > 1 or model.calibration is None:
        return [f"Probabilities: {ranking}.", f"Means over the classes: {decisions}."]
    name = repr(printable(positive_name(model)))
    share = f" ({percent(tradeoff.share)} of the rows)" if (tradeoff := Tradeoff.of(model)) else ""
    return [
        f"Probabilities of {name}{share}: {ranking}.",
        f"Predicting {name} above a probability of {positive_threshold(model):g}: {decisions}.",
    ]


def positive_threshold(model: Model) -> float:
    calibration = model.calibration
    assert calibration is not None
    return calibration.threshold if calibration.positive else 1 - calibration.threshold


def _median_lines(model: Model, found: dict[str, float]) -> list[str]:
    if found["rmse"] <= SKEWED * found["median_error"]:
        return []
    subject = f" of {printable(model.target.labels[0])}" * (model.target.count > 1)
    return [
        f"Median error{subject}: {number(found['median_error'])}. "
        f"A few large errors raise the RMSE to {number(found['rmse'])}."
    ]


def _last_value_lines(model: Model) -> list[str]:
    if (naive := model.record.last_value_errors) is None:
        return []
    beaten = model.record.errors.mean() < (1 - LEAST_GAIN) * naive.mean()
    return [
        f"Repeating the last known value, that of the time before, has {measure_name(model)} "
        f"{error_text(model, naive.mean())}: the model is {'better' if beaten else 'no better'}."
    ]


def caveats(model: Model) -> list[str]:
    """What anyone who relies on the model, or passes it on, has to know."""
    lines = []
    if later := model.on_later_dates:
        errors = against_baseline(model, later.errors.mean(), later.baseline_errors.mean())
        column = printable(later.column)
        lines.append(f"On later dates: {errors}. That is the latest fifth by {column!r}, fitted without it.")
    if centres := max(map(rows_held, model.predictor.members)):
        lines.append(
            f"The model holds training rows, or means of a few, as a kernel's {counted(centres, 'centre')}."
        )
    if any(fit.predictor.repeats for fit in model.fits):
        lines.append(
            "The model holds training rows with their targets, and predicts a repeat of one from those."
        )
    return lines


def against_baseline(model: Model, error: float, plain: float) -> str:
    ours, name = error_text(model, error), measure_name(model)
    if model.target.classes is not None:
        return f"{ours} {name}, against {error_text(model, plain)} for always guessing the commonest class"
    is_mean = model.record.loss.split()[0] in ("squared", "poisson", "gamma", "tweedie")
    baseline = "predicting the mean" if is_mean and model.target.offset is None else "the best constant"
    baseline += f" and the {model.target.offset.role}" if model.target.offset else ""
    return f"{name} {ours}, against {error_text(model, plain)} for {baseline}"


def _by_probabilities(model: Model) -> str:
    if not _lower_log_loss(model):
        return ", but its probabilities rank the classes well"
    ours, plain = np.asarray(model.diagnostics.value.checks.log_losses)
    return f", but its probabilities are better: log loss {number(ours)} against {number(plain)}"


def choice_line(model: Model) -> str:
    predictor = model.predictor
    if model.parts:
        return f"{counted(len(model.parts), 'model')}, as targets with gaps are each fitted to their own rows"
    if predictor.shares is not None:
        added = ", plus a linear fit to its residuals for the categories with many levels"
        levels_added = model.record.levels_added
        return f"a blend of {counted(len(predictor.members) - levels_added, 'model')}{added * levels_added}"
    alpha = predictor.leader.alpha
    alphas = (
        f"α = {number(alpha[0])}"
        if np.ptp(alpha) == 0
        else f"α from {number(alpha.min())} to {number(alpha.max())}"
    )
    if (ratios := model.record.path.get("l1_ratio")) is not None:
        used = np.asarray(predictor.leader.solution.coef.any(axis=1))
        name = "lasso" if ratios[0] == 1 else f"elastic net with l1_ratio {ratios[0]:g}"
        alphas = f"{name}, {alphas}, using {used.sum():,} of {counted(len(used), 'term')}"
    return f"{predictor.leader.basis}, {alphas}"


def table_notices(model: Model) -> list[str]:
    """What the fit noticed in the table, or left out of it."""
    left_out, lines = model.encoding.left_out, list(model.record.notices)
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name, why in left_out.items() if why == reason]
        lines.append(f"Left out column{'s' * (len(names) > 1)} {listed(names)}: {reason}.")
    return [printable(line, None) for line in lines]


def notes(model: Model) -> list[str]:
    """The table's notices, and what else deserves a second look."""
    encoding, lines = model.encoding, table_notices(model)
    if not all(member.solution.converged for member in model.predictor.members):
        lines.append("Gradient descent stopped short of the minimum.")
    if len(encoding.used) > 1:
        lines += [
            f"Column {encoding.used[feature.place]!r} alone explains "
            f"{math.floor(1000 * feature.alone) / 10}% of the target. "
            "Leave it out if it will not be known when you predict."
            for feature in model.diagnostics.value.features
            if feature.alone >= GIVES_AWAY
        ]
    return [printable(line, None) for line in lines]
