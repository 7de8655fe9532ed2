"""Plots of a fitted model. Each draws on `ax`, or else on a new pyplot figure, and returns the axes."""

from typing import Protocol

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ridgekit.errors import RidgekitError, listed, unknown
from ridgekit.linalg.backend import Floats
from ridgekit.model.coefficients import coefficients, formula_member, term_names
from ridgekit.model.held_out_summary import Scatter
from ridgekit.model.model import Model
from ridgekit.model.tuning_record import LeadingColumn
from ridgekit.report import drawing, wording
from ridgekit.report.classes import Tradeoff, class_names, confusion_counts, positive_name
from ridgekit.report.drawing import BLUE, COLOURS, GREY, MARKERS, axes, labelled, legend
from ridgekit.report.explanation_plots import overview, waterfall
from ridgekit.report.profiles import ResponseProfile, effect_of

__all__ = [
    "calibration",
    "confusion",
    "curve",
    "effect",
    "error_curve",
    "history",
    "overview",
    "path",
    "precision_recall",
    "predictions",
    "relevance",
    "residuals",
    "roc",
    "waterfall",
]

BAND_LEVEL = 0.9
MOST_BARS, MOST_CLASSES, MOST_CLASSES_WITH_COUNTS, MOST_PATHS = 12, 26, 10, 200


class HasModel(Protocol):
    @property
    def model_(self) -> Model: ...


def error_curve(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """Training and held-out error against α. Of a blend, those of its largest member."""
    model = _model(model)
    table, squared = model.record.path, model.record.loss == "squared"
    order, ax = np.argsort(table["alpha"]), axes(ax)
    alphas = table["alpha"][order]
    held_out, training = (
        table[name][order].clip(0) ** (0.5 if squared else 1) for name in ("error", "train_error")
    )
    few = len(alphas) < 10
    entries = [
        (ax.plot(alphas, errors, marker=MARKERS[place] if few else "", **drawing.series(place))[0], name)
        for place, (name, errors) in enumerate([("held-out", held_out), ("training", training)])
    ]
    chosen = [ax.axvline(alpha, color=GREY, linestyle=":") for alpha in _chosen_alphas(model)]
    legend(ax, [*entries, (chosen[0], "chosen α")])
    drawing.alpha_axis(ax, alphas)
    # A weak penalty can miss by orders of magnitude, which would flatten the part that matters.
    finite = held_out[np.isfinite(held_out)]
    if not few and finite.max() > (ceiling := 1.5 * max(finite[-1], 2 * finite.min())) > 0:
        ax.set_ylim(0, ceiling)
    measure = "RMSE" if squared else f"mean {model.record.loss} loss"
    if squared and model.target.classes is not None:
        measure += " of the ±1 class codes"
    return labelled(ax, "penalty α", measure)


def path(model: Model | HasModel, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """The regularisation path: coefficients against α, in the columns' own units. The largest are named."""
    model = _model(model)
    member, table = formula_member(model), model.record.path
    if member is None or "coef" not in table:
        raise RidgekitError("the path is kept only for small linear and polynomial models; use error_curve")
    place, order = _target_place(model, target), np.argsort(table["alpha"])
    alphas, names = table["alpha"][order], term_names(model, model.encoding.outputs)
    slopes = np.stack([coefficients(member, coef).slopes[:, place] for coef in table["coef"][order]])
    largest = np.argsort(-np.abs(coefficients(member).slopes[:, place]), kind="stable")[:MOST_PATHS]
    ax, marker = axes(ax), "o" if len(alphas) == 1 else ""
    ax.plot(alphas, slopes[:, largest[len(COLOURS) :]], color=GREY, alpha=0.3, linewidth=0.8, marker=marker)
    named = [
        (ax.plot(alphas, slopes[:, term], marker=marker, **drawing.series(rank))[0], names[term])
        for rank, term in enumerate(largest[: len(COLOURS)])
    ]
    ax.axvline(member.alpha[place % len(member.alpha)], color=GREY, linestyle=":")
    legend(ax, named)
    drawing.alpha_axis(ax, alphas)
    return labelled(ax, "penalty α", "coefficient")


def history(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """The objective at each step of gradient descent."""
    objective = _model(model).predictor.leader.solution.history
    if objective is None:
        raise RidgekitError("only gradient descent has a history; fit with solver=GradientDescent(...)")
    ax = axes(ax)
    ax.plot(objective, color=BLUE)
    return labelled(ax, "step", "objective")


def predictions(model: Model | HasModel, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """Actual values against held-out predictions."""
    name, predicted, actual, deviation = _held_out(_model(model), target)
    ax = axes(ax)
    drawing.dots(ax, predicted, actual, deviation)
    drawing.guide(ax, slope=1, through=float(np.median(predicted)))
    # On a scale of their own, nearly constant predictions would look like a strong pattern.
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    ax.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
    return labelled(ax, f"predicted {name}", f"actual {name}")


def residuals(model: Model | HasModel, ax: Axes | None = None, *, target: int | str = 0) -> Axes:
    """Held-out errors against the predictions."""
    name, predicted, actual, deviation = _held_out(_model(model), target)
    ax = axes(ax)
    drawing.dots(ax, predicted, actual - predicted, deviation)
    drawing.guide(ax, slope=0, through=float(np.median(predicted)))
    return labelled(ax, f"predicted {name}", "actual − predicted")


def relevance(model: Model | HasModel, ax: Axes | None = None, *, most: int = MOST_BARS) -> Axes:
    """The leading features' shares of the mean size of the contributions that `explain` gives."""
    model = _model(model)
    shares, ax = model.diagnostics.value.relevance, axes(ax)
    leading = np.argsort(-shares, kind="stable")[:most]
    bars = ax.barh(range(len(leading)), shares[leading], height=0.65, color=BLUE)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares[leading]], padding=3, size="small", usetex=False)
    drawing.name_rows(ax, [model.encoding.used[place] for place in leading])
    ax.set(xlim=(0, 1.3 * shares.max() or 1), xticks=[])
    return labelled(ax, "relevance")


def effect(
    model: Model | HasModel,
    feature: str | None = None,
    ax: Axes | None = None,
    *,
    target: int | str = 0,
    level: float = BAND_LEVEL,
) -> Axes:
    """The prediction along a leading feature, by default the first, with the others at typical values.

    The band is the prediction interval at `level`. A classifier shows probabilities instead.
    """
    model = _model(model)
    found, place = effect_of(model, _feature(model, feature), level), _target_place(model, target)
    ax = axes(ax)
    entries = _draw_effect(ax, model, found, place, level)
    if model.target.classes is not None and len(entries) > 1:
        legend(ax, entries)
    return ax


def curve(
    model: Model | HasModel, ax: Axes | None = None, *, target: int | str = 0, level: float = BAND_LEVEL
) -> Axes:
    """The data and the fitted curve of a model with one numeric feature."""
    model, place = _shown_part(_model(model), target)
    if (points := _along_feature(model)) is None:
        raise RidgekitError("a fitted curve needs a model of one numeric feature; use effect")
    found, ax = effect_of(model, _feature(model, None), level), axes(ax)
    entries = _draw_effect(ax, model, found, place, level)
    if model.target.classes is None:
        deviation = None if points.deviation is None else points.deviation[:, place]
        entries.append((drawing.dots(ax, points.x[:, 0], points.y[:, place], deviation, "#333333"), "data"))
    else:
        for colour, shown in zip(COLOURS, _moving_classes(model, found.values)):
            drawing.dots(ax, points.x[:, 0], points.y[:, shown], colour=colour)
    legend(ax, entries)
    return ax


def confusion(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """Held-out rows by actual and predicted class. Of very many classes, those most often confused."""
    model = _model(model)
    names, counts = class_names(model), confusion_counts(model)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    names, counts, shares = [names[k] for k in shown], counts[shown][:, shown], shares[shown][:, shown]
    ax, roomy = axes(ax), len(shown) <= MOST_CLASSES_WITH_COUNTS
    # The root lets rare mistakes show beside a strong diagonal.
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = "medium" if len(shown) <= 5 else "small" if roomy else "x-small"
    for row, column in np.argwhere(counts * roomy):
        colour = "white" if shares[row, column] > 0.4 else "black"
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=size)
    crowded = len(names) * max(map(len, names)) > 28
    drawing.name_ticks(ax.xaxis, names, 12, size=size, rotation=90 * crowded)
    drawing.name_ticks(ax.yaxis, names, 12, size=size)
    return labelled(ax, "predicted class", "actual class")


def calibration(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """How often held-out probabilities came true."""
    model = _model(model)
    names, ax = class_names(model), axes(ax)
    points = model.diagnostics.value.checks.calibration
    assert points is not None
    ax.plot(points.x[:, 0], points.y[:, 0], "o-", color=BLUE)
    drawing.guide(ax, slope=1)
    subject = positive_name(model) if len(names) == 2 else "the predicted class"
    return _in_shares(
        ax, f"probability of {subject}", "how often it came true", _top_share(np.append(points.x, points.y))
    )


def roc(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """Of two classes: recall against false alarms on held-out rows, as the threshold falls."""
    tradeoff, ax = _tradeoff(model := _model(model)), axes(ax)
    ax.plot(np.append(0, tradeoff.false_alarms), np.append(0, tradeoff.recall), color=BLUE)
    drawing.guide(ax, slope=1)
    return _in_shares(ax, "share of the others flagged", f"recall of {positive_name(model)}")


def precision_recall(model: Model | HasModel, ax: Axes | None = None) -> Axes:
    """Of two classes: precision against recall on held-out rows. A dot marks the model's own threshold."""
    tradeoff, ax = _tradeoff(model := _model(model)), axes(ax)
    ax.plot(tradeoff.recall, tradeoff.precision, color=BLUE)
    ax.axhline(tradeoff.share, color=GREY, linestyle="--", linewidth=1)
    if (found := model.diagnostics.value.checks.measures)["recall"]:
        ax.plot(found["recall"], found["precision"], "o", color=COLOURS[1])
    return _in_shares(ax, f"recall of {positive_name(model)}", "precision")


def _tradeoff(model: Model) -> Tradeoff:
    if (tradeoff := Tradeoff.of(model)) is None:
        raise RidgekitError("this plot needs a classifier of two classes, with held-out rows of both")
    return tradeoff


def _top_share(shares: Floats) -> float:
    """Where an axis of probabilities ends, so that those of a rare class still show."""
    return next((top for top in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if shares.max() <= top), 1.0)


def _in_shares(ax: Axes, x: str, y: str, top: float = 1.0) -> Axes:
    ax.set(xlim=(-0.03 * top, 1.03 * top), ylim=(-0.03 * top, 1.03 * top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return labelled(ax, x, y)


def _model(model: Model | HasModel) -> Model:
    if not isinstance(found := getattr(model, "model_", model), Model):
        raise RidgekitError(f"a plot needs a fitted model, but this {type(model).__name__} is not; call fit")
    return found


def _target_place(model: Model, target: int | str) -> int:
    target_count = model.target.count
    names = model.target.labels if model.target.classes is None else class_names(model)[-target_count:]
    if target in names:
        return names.index(str(target))
    if isinstance(target, str) or not 0 <= target < target_count:
        raise unknown("target", target, names)
    return target


def _feature(model: Model, name: str | None) -> LeadingColumn:
    leading = {model.encoding.used[feature.place]: feature for feature in model.diagnostics.value.features}
    if not leading:
        raise RidgekitError("this model predicts a constant, so no feature has an effect to draw")
    if name is None or name in leading:
        return leading[next(iter(leading)) if name is None else name]
    if name not in model.encoding.used:
        raise unknown("feature", name, model.encoding.used)
    raise RidgekitError(f"effects are kept only for the leading features; choose from {listed(leading)}")


def _held_out(model: Model, target: int | str) -> tuple[str, Floats, Floats, Floats | None]:
    """A target's name, predictions and actual values. A saved model has only bins, each with a deviation."""
    model, place = _shown_part(model, target)
    points, sample = model.diagnostics.value.checks.by_prediction, model.diagnostics.value.sample
    if points is None:
        raise RidgekitError("this plot needs a regression; for classes, use confusion or calibration")
    points = Scatter(sample.predicted, sample.actual) if sample else points
    deviation = None if points.deviation is None else points.deviation[:, place]
    return model.target.labels[place], points.x[:, place], points.y[:, place], deviation


def _along_feature(model: Model) -> Scatter | None:
    sample = model.diagnostics.value.sample
    if sample is None or sample.only_feature is None or model.target.classes is not None:
        return model.diagnostics.value.checks.by_feature
    return Scatter(sample.only_feature[:, None], sample.actual)


def _shown_part(model: Model, target: int | str) -> tuple[Model, int]:
    model, place = model.part_with(_target_place(model, target))
    points = model.diagnostics.value.checks.by_prediction
    if points is not None and place >= (kept := points.x.shape[1]):
        raise RidgekitError(f"held-out values are kept only for the first {kept} targets; choose one of them")
    return model, place


def _chosen_alphas(model: Model) -> Floats:
    """One α, or the least and the greatest where each target has its own."""
    alpha = model.predictor.leader.alpha
    return np.unique([alpha.min(), alpha.max()])


def _moving_classes(model: Model, chances: Floats) -> list[int]:
    """The positive one of two classes; otherwise, one for each colour, those whose probability moves most."""
    if chances.shape[1] == 2 and model.calibration is not None:
        return [model.calibration.positive]
    return sorted(np.argsort(-np.ptp(chances, axis=0), kind="stable")[: len(COLOURS)].tolist())


def _draw_effect(
    ax: Axes, model: Model, found: ResponseProfile, place: int, level: float
) -> list[tuple[Artist, str]]:
    """Returns the entries for a legend."""
    by_level, entries = found.kind == "category", list[tuple[Artist, str]]()
    rows = np.arange(len(found.grid))
    if model.target.classes is None:
        lines, measure = {place: "prediction"}, model.target.labels[place]
    else:
        lines = {shown: class_names(model)[shown] for shown in _moving_classes(model, found.values)}
        measure = f"probability of {positive_name(model)}" if len(lines) == 1 else "probability"
    for rank, (column, name) in enumerate(lines.items()):
        if by_level:
            drawn = ax.plot(found.values[:, column], rows, MARKERS[rank], color=COLOURS[rank])
        else:
            drawn = ax.plot(found.grid, found.values[:, column], zorder=3, **drawing.series(rank))
        entries.append((drawn[0], name))
    if found.band is None:
        # The dots of a fitted curve may lie anywhere.
        top = _top_share(found.values[:, list(lines)]) if len(model.encoding.used) > 1 else 1.0
        ax.set(**{"xlim" if by_level else "ylim": (-0.03 * top, 1.03 * top)})
        (ax.xaxis if by_level else ax.yaxis).set_major_formatter(PercentFormatter(1))
        (ax.set_xticks if by_level else ax.set_yticks)([0, top / 2, top])
    else:
        low, high = (bound[:, place] for bound in found.band)
        band: Artist = (
            ax.hlines(rows, low, high, color=BLUE, alpha=0.18, linewidth=9)
            if by_level
            else ax.fill_between(found.grid, low, high, color=BLUE, alpha=0.18, linewidth=0)
        )
        entries.append((band, f"{wording.number(100 * level)}% band"))
    if found.kind == "date":
        drawing.date_ticks(ax)
    if by_level:
        drawing.name_rows(ax, found.grid)
    labelled(ax, *((measure, found.name) if by_level else (found.name, measure)))
    return entries
