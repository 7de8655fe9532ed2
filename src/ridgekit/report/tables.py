"""The tables of the page, as text."""

from dataclasses import dataclass

import numpy as np

from ridgekit.data.encoding import Category, Encoding
from ridgekit.model.model import Model
from ridgekit.report import wording
from ridgekit.report.classes import Tradeoff, class_names, confusion_counts, positive_name
from ridgekit.report.profiles import column_at
from ridgekit.report.wording import counted, number, percent

MOST_MISTAKES, MOST_COLUMNS = 8, 1000
RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


@dataclass(frozen=True)
class PageTable:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest hold numbers


def candidates(model: Model) -> PageTable:
    rows = [
        [
            str(one.basis),
            number(one.alpha),
            wording.error_text(model, one.error),
            f"{one.share:.0%}" if one.share else "–",
        ]
        for one in sorted(model.record.candidates, key=lambda candidate: candidate.error)
    ]
    if model.predictor.shares is not None:
        rows.append(["their blend", "", wording.error_text(model, model.record.errors.mean()), ""])
    caption = "Each at its best penalty α, lowest error first. The weight is its part in the final model."
    measure = wording.measure_name(model)
    return PageTable("Candidates", caption, ["Model", "α", measure[0].upper() + measure[1:], "Weight"], rows)


def mistakes(model: Model) -> PageTable:
    names, counts = class_names(model), confusion_counts(model)
    np.fill_diagonal(counts, 0)
    commonest = sorted(np.argwhere(counts).tolist(), key=lambda cell: -counts[*cell])[:MOST_MISTAKES]
    rows = [[names[actual], names[guess], f"{counts[actual, guess]:,}"] for actual, guess in commonest]
    return PageTable("Commonest mistakes", "", ["Actual", "Predicted", "Rows"], rows, 2)


def thresholds(model: Model, tradeoff: Tradeoff) -> PageTable:
    """The best by F1, and those that first reach some recalls."""
    best, name = int(tradeoff.f1[:-1].argmax()), repr(wording.printable(positive_name(model)))
    places = np.unique([best, *np.searchsorted(tradeoff.recall, RECALLS).clip(max=len(tradeoff.recall) - 2)])
    shares = (tradeoff.flagged, tradeoff.precision, tradeoff.recall)
    rows = [
        [
            f"{tradeoff.probability[k]:g}{' (best F1)' * bool(k == best)}",
            *(percent(float(one[k])) for one in shares),
            f"{tradeoff.f1[k]:.2f}",
        ]
        for k in places
    ]
    caption = (
        f"Rows are flagged as {name} above a probability. Precision is the share of flagged rows that are "
        f"{name}, and recall the share of {name} that is flagged. "
        f"The model uses {wording.positive_threshold(model):g}. To change that, fit with --threshold"
    )
    caption += "." if model.calibration and model.calibration.positive else " at 1 minus the probability."
    return PageTable("Thresholds", caption, ["Above", "Flagged", "Precision", "Recall", "F1"], rows)


def worst_rows(model: Model) -> PageTable:
    rows = ", ".join(str(row + 1) for row in model.diagnostics.value.worst_rows)
    caption = "Row 1 is the first row of data, below any header. In Python, its position is 0."
    title = f"For {model.target.labels[0]}" if len(model.target.labels) > 1 else ""
    return PageTable(title, caption, ["Rows, worst first"], [[rows]])


def columns(model: Model) -> PageTable:
    encoding, relevance = model.encoding, model.diagnostics.value.relevance
    leading = np.argsort(-relevance, kind="stable")[:MOST_COLUMNS]
    rows = [[encoding.used[k], _treatment(encoding, k), percent(relevance[k])] for k in leading]
    rows += [[name, f"Left out: {why}.", "–"] for name, why in list(encoding.left_out.items())[:MOST_COLUMNS]]
    unlisted = len(encoding.used) + len(encoding.left_out) - len(rows)
    caption = f"Not listed: {counted(unlisted, 'column')} of less relevance." if unlisted else ""
    return PageTable("", caption, ["Column", "Treatment", "Relevance"], rows, 2)


def _treatment(encoding: Encoding, place: int) -> str:
    if (column := column_at(encoding, place)) is None:
        gaps = f" Gaps are marked, and filled with the mean, {number(encoding.fill[place])}."
        return "Number." + gaps * (place in encoding.flagged)
    if isinstance(column, Category):
        gaps = " A gap counts as one more."
        told = f"Category with {counted(len(column.levels), 'level')}." + gaps * column.flagged
        told += " Rare values are pooled." * column.pooled
        sizes = [text.size for text in encoding.texts if text.name == column.name]
        return f"Text, read by {counted(sizes[0], 'word')} and parts of words. {told}" if sizes else told
    cycles = ", ".join(dict.fromkeys(cycle for cycle, _ in column.waves))
    return (
        f"Date: a trend{f', and cycles by {cycles}' * bool(cycles)}." + " Gaps are marked." * column.flagged
    )
