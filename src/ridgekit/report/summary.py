"""The result of a fit as a few lines of text, and as plain data."""

from itertools import compress
from typing import Any

import numpy as np

from ridgekit.model.coefficients import coefficients, model_coefficients, standard_errors, term_names
from ridgekit.model.evaluation import held_out_measures
from ridgekit.model.model import Model
from ridgekit.model.privacy import centres_held
from ridgekit.model.rates import has_rates, rate_columns
from ridgekit.report import wording
from ridgekit.report.rate_rows import LEVEL, rate_rows
from ridgekit.report.wording import number, printable

FEW_TERMS, FEATURES_SHOWN, BAR_WIDTH = 20, 6, 24


def summary_text(model: Model, with_coefficients: bool | None = None, with_notes: bool = True) -> str:
    """By default, coefficients are listed where there are few."""
    verdicts = wording.verdicts(model)
    rated = has_rates(model) and (with_coefficients or len(model.encoding.owners) <= FEW_TERMS)
    sections = [
        [wording.task_line(model)],
        [f"Candidates, by {model.record.validation}:", *_candidate_lines(model)],
        [
            f"Chosen: {wording.choice_line(model)}",
            *(
                [f"Expected error: {verdicts[0]}"]
                if len(verdicts) == 1
                else ["Expected error:", *_indented(verdicts)]
            ),
            *wording.further_measures(model),
            *wording.caveats(model),
            *_band_lines(model),
        ],
        _relevance_lines(model),
        listed := _coefficient_lines(model, with_coefficients),
        *(_rate_lines(model, target) for target in range(model.target.count) if listed and rated),
        wording.notes(model) if with_notes else [],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def summary_data(model: Model, with_coefficients: bool = False) -> dict[str, Any]:
    """Plain JSON types."""
    record, target, alpha = model.record, model.target, model.predictor.leader.alpha
    if model.parts:
        alpha = model.by_target(lambda part: part.predictor.leader.alpha * np.ones(part.target.count))
    data: dict[str, Any] = {
        "task": target.task,
        "target": target.labels[0] if target.flat else target.labels,
        "rows": record.rows,
        "features": model.encoding.used,
        "basis": record.basis.name,
        "model": str(record.basis),
        "alpha": alpha.tolist() if len(alpha) > 1 else float(alpha[0]),
        "l1_ratio": float(record.path["l1_ratio"][0]) if "l1_ratio" in record.path else None,
        "loss": record.loss,
        "validation": record.validation,
        "cv_error": float(record.errors.mean()),
        "cv_errors": record.errors.tolist(),
        "baseline_error": float(record.baseline_errors.mean()),
        **held_out_measures(model),
        "last_value_error": None
        if record.last_value_errors is None
        else float(record.last_value_errors.mean()),
        "later_error": float(later.errors.mean()) if (later := model.on_later_dates) else None,
        "centres": centres_held(model),
        "candidates": [
            {"model": str(one.basis), "alpha": one.alpha, "error": one.error, "weight": one.share}
            for one in record.candidates
        ],
        "relevance": dict(zip(model.encoding.used, model.diagnostics.value.relevance.tolist())),
        "left_out": model.encoding.left_out,
        "notes": wording.notes(model),
    }
    if target.classes is not None:
        data["classes"] = [
            label if isinstance(label, int | float) else str(label) for label in target.classes.tolist()
        ]
    if model.calibration is not None and target.count == 1:
        data |= {
            "threshold": model.calibration.threshold,
            "positive_class": data["classes"][model.calibration.positive],
        }
    if with_coefficients and (found := model_coefficients(model, coefficients)):
        column = 0 if target.count == 1 else slice(None)
        data["intercept"] = found.intercept[column].tolist()
        data["coefficients"] = dict(
            zip(term_names(model, model.encoding.outputs), found.slopes[:, column].tolist())
        )
        if has_rates(model):
            data["rate_table"] = {
                name: values.tolist() for name, values in rate_columns(model, LEVEL).items()
            }
    return data


def aligned(rows: list[list[str]], left: int = 1) -> list[str]:
    """A table whose first `left` columns are text and whose others are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    padded = (
        [cell.ljust(w) if k < left else cell.rjust(w) for k, (cell, w) in enumerate(zip(row, widths))]
        for row in rows
    )
    return _indented(["  ".join(row).rstrip() for row in padded])


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _candidate_lines(model: Model) -> list[str]:
    ranked = sorted(model.record.candidates, key=lambda candidate: candidate.error)
    rows = [["model", "α", wording.measure_name(model), "weight"]]
    rows += [
        [
            str(one.basis),
            number(one.alpha),
            wording.error_text(model, one.error),
            f"{one.share:.0%}" if one.share else "",
        ]
        for one in ranked
    ]
    return aligned([row[: 4 if len(ranked) > 1 else 3] for row in rows])


def _rate_lines(model: Model, target: int) -> list[str]:
    title, caption, header, rows = rate_rows(model, target)
    return [f"{title}. {caption}", *aligned([header, *rows], left=2)]


def _band_lines(model: Model) -> list[str]:
    if (bands := model.predictor.leader.bands) is None:
        return []
    rows = [
        [printable(str(name)), number(float(np.median(alphas)))]
        for name, alphas in zip(bands.names, bands.alphas)
    ]
    return ["α of each group:", *aligned(rows)]


def _relevance_lines(model: Model) -> list[str]:
    relevance, names = model.diagnostics.value.relevance, model.encoding.used
    leading = [
        place for place in np.argsort(-relevance, kind="stable")[:FEATURES_SHOWN] if relevance[place] >= 0.005
    ]
    if len(names) == 1 or not leading or all(line.endswith("no better") for line in wording.verdicts(model)):
        return []
    lines = aligned([[printable(names[place]), f"{relevance[place]:.0%}"] for place in leading])
    bars = ["#" * round(BAR_WIDTH * relevance[place] / relevance.max()) for place in leading]
    return ["Most relevant features:", *(f"{line}  {bar}".rstrip() for line, bar in zip(lines, bars))]


def _coefficient_lines(model: Model, wanted: bool | None) -> list[str]:
    if (found := model_coefficients(model, coefficients)) is None:
        return (
            ["Only a linear or polynomial model has coefficients to list; choose such a basis."]
            if wanted
            else []
        )
    # Unless all are asked for, a lasso lists the terms that it uses.
    shown = np.asarray(found.slopes.any(axis=1)) | (wanted or "l1_ratio" not in model.record.path)
    if not (shown.sum() <= FEW_TERMS and model.target.count == 1 if wanted is None else wanted):
        return []
    errors, target = model_coefficients(model, standard_errors), model.target
    labels = target.labels if target.classes is None else [str(label) for label in target.classes]
    header, columns = ["term"], []
    for place in range(target.count):
        header += [
            "coefficient" if target.count == 1 else printable(labels[place]),
            *["std. error"] * bool(errors),
        ]
        columns += [[part.intercept[place], *part.slopes[:, place]] for part in filter(None, [found, errors])]
    names = ["(intercept)", *term_names(model, model.encoding.outputs)]
    rows = [
        [printable(name), *(f"{value:.6g}" for value in values)] for name, *values in zip(names, *columns)
    ]
    return ["Coefficients, in the columns' own units:", *aligned([header, *compress(rows, [True, *shown])])]
