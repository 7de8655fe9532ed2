"""A model's results in plain words, for the summary and the page alike."""

import math
import unicodedata

import numpy as np

from ridgekit.errors import listed
from ridgekit.model.model import Model

GIVES_AWAY = 0.98
# Less than this share of the baseline's error is "no better".
LEAST_GAIN = 0.01
LONGEST_NAME = 60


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def measure_name(model: Model) -> str:
    if model.target.classes is not None:
        return "misclassified"
    return "RMSE" if model.record.loss == "squared" else f"mean {printable(model.record.loss)} loss"


def error_text(model: Model, error: float) -> str:
    """An error as people read it: in the target's units, or as a percentage."""
    if model.target.classes is not None:
        return f"{error:.1%}"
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
    baseline = "predicting the mean" if record.loss in ("squared", "poisson") else "the best constant"
    if target.classes is not None:
        baseline = "always guessing the commonest class"
    lines = []
    for label, error, plain in list(zip(target.labels, record.errors, record.baseline_errors))[:most]:
        ours, name = error_text(model, error), measure_name(model)
        line = f"{ours} {name}" if target.classes is not None else f"{name} {ours}"
        line += f", against {error_text(model, plain)} for {baseline}"
        line += "" if error < (1 - LEAST_GAIN) * plain or not plain else ": no better"
        lines.append(f"{printable(label)}: {line}" if len(record.errors) > 1 else line)
    if len(record.errors) > most:
        lines.append(
            f"over all {len(record.errors):,} targets: "
            f"{measure_name(model)} {error_text(model, record.errors.mean())}"
        )
    return lines


def choice_line(model: Model) -> str:
    predictor = model.predictor
    if predictor.shares is not None:
        return f"a blend of {len(predictor.members)} models"
    alpha = predictor.leader.alpha
    alphas = (
        f"α = {number(alpha[0])}"
        if np.ptp(alpha) == 0
        else f"α from {number(alpha.min())} to {number(alpha.max())}"
    )
    return f"{predictor.leader.basis}, {alphas}"


def notes(model: Model) -> list[str]:
    """What was left out, and what deserves a second look."""
    encoding, lines = model.encoding, list(model.record.notices)
    if not all(member.solution.converged for member in model.predictor.members):
        lines.append("Gradient descent stopped short of the minimum.")
    for reason in dict.fromkeys(encoding.left_out.values()):
        names = [name for name, why in encoding.left_out.items() if why == reason]
        lines.append(f"Left out column{'s' * (len(names) > 1)} {listed(names)}: {reason}.")
    if len(encoding.used) > 1:
        lines += [
            f"Column {encoding.used[feature.place]!r} alone explains "
            f"{math.floor(1000 * feature.alone) / 10}% of the target. "
            "Leave it out if it will not be known when you predict."
            for feature in model.insight.value.features
            if feature.alone >= GIVES_AWAY
        ]
    return [printable(line, None) for line in lines]
