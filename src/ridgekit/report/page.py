"""The report: one HTML page that needs no other file, no network and no scripts."""

import math
import os
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ridgekit.model.held_out_summary import Scatter
from ridgekit.model.model import Model
from ridgekit.model.named_effects import has_effects
from ridgekit.model.privacy import without_rows
from ridgekit.model.rates import has_rates
from ridgekit.report import plot, tables, wording
from ridgekit.report.answer import answer
from ridgekit.report.classes import Tradeoff
from ridgekit.report.curves import curves_shown, draw_curve
from ridgekit.report.drawing import COLOURS
from ridgekit.report.pictures import HEIGHT, Picture, picture
from ridgekit.report.rate_rows import rate_rows
from ridgekit.report.tables import PageTable
from ridgekit.report.wording import counted, printable
from ridgekit.tables.atomic import replacing

TARGETS_SHOWN, TARGETS_NAMED = 3, 3
BINS = "A dot is the mean of ten or more neighbouring rows, and its bar the deviation of their errors."


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    parts: list[Picture | PageTable]


def write_report(model: Model, path: str | os.PathLike[str]) -> None:
    page = page_html(model).encode()
    with replacing(path) as file:
        file.write(page)


def page_html(model: Model) -> str:
    folder, model = files(__package__), without_rows(model)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_shown
    )
    sections = [
        _curve(model),
        _choice(model),
        _accuracy(model),
        _features(model),
        *_curves(model),
        *_rows_and_columns(model),
    ]
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        style=Markup((folder / "page.css").read_text("utf-8")),
        title=_title(model),
        task=wording.task_line(model),
        answer=answer(model),
        notes=wording.notes(model),
        sections=[section for section in sections if section.parts],
    )


def _shown(value: object) -> object:
    """All text passes here, so no name can hide behind control characters or reverse the text around it."""
    return value if isinstance(value, Markup) else printable(str(value), None)


def _title(model: Model) -> str:
    names = model.target.names or ()
    if not 0 < len(names) <= TARGETS_NAMED:
        return f"{model.target.task.capitalize()} report"
    return f"Predicting {', '.join(map(printable, names))}"


def _targets(model: Model) -> dict[int, str]:
    """The places of the targets shown, each with the ending of its pictures' titles."""
    labels = model.target.labels
    return {k: f": {printable(label)}" * (len(labels) > 1) for k, label in enumerate(labels[:TARGETS_SHOWN])}


def _has_error(model: Model) -> bool:
    return not math.isnan(model.record.errors[0])


def _has_points(scatter: Scatter | None) -> bool:
    """A plot of a single point shows nothing."""
    return scatter is not None and len(scatter.x) > 1


def _has_curve(model: Model) -> bool:
    found = (part.diagnostics.value for part in model.parts or (model,))
    return all(one.checks.by_feature is not None and one.features for one in found)


def _curve(model: Model) -> Section:
    text = (
        f"The line is the prediction. The band should hold {plot.BAND_LEVEL:.0%} of new rows. {BINS}"
        if model.target.classes is None
        else "A line is the probability of a class. A dot is its share in a group of neighbouring rows."
    )
    parts: list[Picture | PageTable] = [
        picture(f"Data and fitted curve{ending}", "", partial(plot.curve, model, target=place))
        for place, ending in _targets(model).items()
        if _has_curve(model)
    ]
    return Section("The fit", text, parts)


def _choice(model: Model) -> Section:
    text = (
        f"Chosen: {wording.choice_line(model)}. Each fit is judged on held-out rows, which it did not see. "
        f"Method: {model.record.validation}."
    )
    caption = "A small α follows noise, and a large one misses the pattern."
    if len(model.record.candidates) > 1:
        caption += f" Shown for: {model.predictor.leader.basis}."
    if model.parts:
        caption += f" Shown for {printable(model.target.labels[0])}."
    elif len(model.target.labels) > 1:
        caption += " All targets are taken together."
    parts: list[Picture | PageTable] = [tables.candidates(model)]
    if _has_error(model) and len(set(model.record.path["alpha"])) > 1:
        parts.append(picture("Error against the penalty", caption, partial(plot.error_curve, model)))
    return Section("How the model was chosen", text, parts)


def _accuracy(model: Model) -> Section:
    shown, rows = model.diagnostics.value.checks.rows, model.record.rows
    text = (
        f"Held-out predictions for {f'{shown:,} of the' if shown < rows else 'all'} {counted(rows, 'row')}."
    )
    if model.target.classes is None:
        text += f" {BINS}"
    if len(model.target.labels) > TARGETS_SHOWN:
        text += f" The first {TARGETS_SHOWN} targets are shown."
    parts = _regression_checks(model) if model.target.classes is None else _class_checks(model)
    return Section("How well it predicts", text, parts if _has_error(model) else [])


def _regression_checks(model: Model) -> list[Picture | PageTable]:
    checks = [
        ("Actual against predicted", "The nearer the dashed line, the better.", plot.predictions),
        (
            "Residuals",
            "A bend shows a missed pattern, and bars of uneven length show errors of uneven size.",
            plot.residuals,
        ),
    ]
    return [
        picture(title + ending, caption * (place == 0), partial(draw, model, target=place))
        for place, ending in _targets(model).items()
        for title, caption, draw in checks
        if _has_points(model.part_with(place)[0].diagnostics.value.checks.by_prediction)
    ]


def _class_checks(model: Model) -> list[Picture | PageTable]:
    classes = max(model.target.count, 2)
    many = classes > plot.MOST_CLASSES_WITH_COUNTS
    caption = (
        "Right answers lie on the diagonal. The darker a cell, the larger its share of the actual class."
    )
    if classes > plot.MOST_CLASSES:
        caption += f" Shown: the {plot.MOST_CLASSES} most confused of {classes:,} classes."
    parts: list[Picture | PageTable] = [
        picture("Confusion matrix", caption, partial(plot.confusion, model), 4.4 if many else HEIGHT),
    ]
    if _has_points(model.diagnostics.value.checks.calibration):
        caption = "Near the dashed line, probabilities mean what they say. Each dot is a group of rows."
        parts.append(picture("Calibration", caption, partial(plot.calibration, model)))
    if (tradeoff := Tradeoff.of(model)) and len(tradeoff.recall) > 2:
        parts += [
            picture(
                "ROC curve",
                "The area under it is the AUC. Guessing gives the dashed line.",
                partial(plot.roc, model),
            ),
            picture(
                "Precision against recall",
                "Guessing gives the dashed line. A dot marks the model's own threshold.",
                partial(plot.precision_recall, model),
            ),
            tables.thresholds(model, tradeoff),
        ]
    return [*parts, mistakes] if many and (mistakes := tables.mistakes(model)).rows else parts


def _curves(model: Model) -> list[Section]:
    if not has_effects(model):
        return []
    text, shown = curves_shown(model)
    parts: list[Picture | PageTable] = [
        picture(printable(name), f"{one.df:.1f} degrees of freedom.", partial(draw_curve, model, name, one))
        for name, one in shown.items()
    ]
    return [Section("The curves", text, parts)]


def _features(model: Model) -> Section:
    names, leading = model.encoding.used, model.diagnostics.value.features
    text = "Each effect shows the prediction as one feature moves while the others stay at typical values. "
    if model.target.classes is None:
        text += f"Its band should hold {plot.BAND_LEVEL:.0%} of new rows like that. "
    if len(model.target.labels) > 1:
        text += f"Effects are on {printable(model.target.labels[0])}. "
    if model.target.classes is not None and model.target.count > len(COLOURS):
        text += f"It has the {len(COLOURS)} classes whose probability moves most. "
    if model.encoding.categories:
        text += "A category shows its commonest levels. "
    if model.target.offset:
        text += "The offset is 0, or the exposure 1. "
    if model.encoding.dates:
        text += "A date's quick cycles are averaged out. "
    parts: list[Picture | PageTable] = []
    if len(names) > 1 and leading:
        caption = "Each feature's share of how far the predictions are moved, on average."
        if len(names) > plot.MOST_BARS:
            caption += f" Shown: the first {plot.MOST_BARS} of {len(names):,}."
        parts.append(picture("Relevance", caption, partial(plot.relevance, model)))
    if not _has_curve(model):
        parts += [
            picture(f"Effect of {printable(name)}", "", partial(plot.effect, model, name))
            for name in (names[feature.place] for feature in leading if len(set(feature.grid)) > 1)
        ]
    if has_rates(model):
        rates = (rate_rows(model, target) for target in range(min(model.target.count, TARGETS_SHOWN)))
        parts += [
            PageTable(title, text, header, rows[: tables.MOST_COLUMNS], 2)
            for title, text, header, rows in rates
        ]
    return Section("What it relies on", text + "These are patterns in the data, not proof of cause.", parts)


def _rows_and_columns(model: Model) -> list[Section]:
    worst = "The held-out predictions that missed by most. Check these rows for mistakes in the data."
    used, left_out = len(model.encoding.used), len(model.encoding.left_out)
    columns = f"{counted(used, 'column')} used, and {left_out or 'none'} left out."
    return [
        Section("Worst-predicted rows", worst, [tables.worst_rows(model)] * _has_error(model)),
        Section("What was done to each column", columns, [tables.columns(model)]),
    ]
