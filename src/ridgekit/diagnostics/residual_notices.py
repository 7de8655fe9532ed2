"""What the held-out residuals say about the table itself."""

import numpy as np

from ridgekit.data.sources.source import Block
from ridgekit.data.sources.stream import StreamSource
from ridgekit.data.targets import class_numbers
from ridgekit.diagnostics.held_out_scores import Scoring
from ridgekit.diagnostics.residual_series import serial_correlation
from ridgekit.errors import listed
from ridgekit.linalg.backend import Floats, Indices, to_numpy
from ridgekit.losses.classification import probabilities
from ridgekit.model.predictor import Predictor
from ridgekit.validation.splits import units_of

TARGETS_CHECKED = 32
# Wild rows are few, and miss by this many times as much as any other.
WILD_GAP, FEWEST_ROWS = 5.0, 10
SERIES_ROWS, SERIES_TARGETS = 20_000, 8
# A table that is sorted by class may be joined from a few such parts.
SORTED_PARTS = 4


def residual_notices(
    scoring: Scoring,
    predictor: Predictor,
    block: Block,
    predicted: Floats,
    fitted: Floats | None,
    offered: Indices | None,
) -> list[str]:
    """`predicted` is held out, as logits for classes. Untested rows have NaN, and perhaps `fitted` scores."""
    dataset, notices = scoring.dataset, list(scoring.validation.notices)
    if dataset.target.classes is None:
        known = (
            predicted if fitted is None else np.where(np.isnan(predicted), predictor.mean(fitted), predicted)
        )
        wild = _wild_positions(block, known)
        if isinstance(dataset.source, StreamSource):
            extremes = dataset.source.extremes
            known = predictor.link.shifted(predictor.predict(extremes.X), extremes.offset)
            wild |= _wild_positions(extremes, to_numpy(known))
        for place, rows in wild.items():
            label, among = dataset.target.labels[place], "" if dataset.in_memory else " among those used"
            notices.append(_wild_notice(label, rows if offered is None else offered[rows], among))
    places = range(min(dataset.target.count, SERIES_TARGETS) if dataset.target.classes is None else 1)
    found = (
        _serial_correlation(scoring, block[:SERIES_ROWS], predicted[:SERIES_ROWS], place) for place in places
    )
    if correlation := next(filter(None, found), None):
        notices.append(
            f"The errors of neighbouring rows run in series (correlation {correlation:.2f}), so the "
            "stated error may be too low. Give time= (--time) if the rows follow in time, "
            "or groups= (--group) if they belong together."
        )
    return notices


def _wild_positions(block: Block, predicted: Floats) -> dict[int, Indices]:
    """By target."""
    found = map(_wild_rows, to_numpy(block.y[:, :TARGETS_CHECKED]).T, predicted.T)
    return {place: block.positions[rows] for place, rows in enumerate(found) if len(rows)}


def _wild_rows(y: Floats, predicted: Floats) -> Indices:
    most, none = max(3, min(len(y) // 20, 100), len(y) // 100), np.arange(0)
    misses = np.abs(y - predicted)
    if np.isnan(misses.max()):
        misses = np.where(np.isnan(misses), np.abs(y - np.median(y)), misses)
    # A wild target pulls at the other rows' predictions, though seldom by half of its own miss.
    if len(y) < FEWEST_ROWS or np.count_nonzero(misses > misses.max() / 2) > most:
        return none
    distances = np.abs(y - np.median(y[:: len(y) // 1000 + 1]))
    # Where most targets are the same, as claims are 0, the others are only compared with each other.
    unusual = np.count_nonzero(distances)
    if unusual < min(FEWEST_ROWS, len(y) / 2):
        return none
    for sizes in (misses, distances) if unusual > len(y) / 2 else (distances,):
        if np.count_nonzero(sizes > sizes.max() / WILD_GAP) > most:
            continue
        rows = np.argpartition(-sizes, most)[: most + 1]
        rows = rows[np.argsort(-sizes[rows])]
        gaps = np.flatnonzero((sizes[rows[:-1]] > WILD_GAP * sizes[rows[1:]]) & (sizes[rows[1:]] > 0))
        rows = rows[: gaps.max(initial=-1) + 1]
        # A far row that the model predicts is no mistake, and nor is the rounding of an exact fit.
        rows = rows[misses[rows] > np.maximum(sizes[rows] / 2, y.std() / 4)]
        if len(rows):
            return np.sort(rows)
    return none


def _wild_notice(name: str, rows: Indices, among: str) -> str:
    several = "s" * (len(rows) > 1)
    return (
        f"The target {name!r} is far from what the other rows suggest in row{several} "
        f"{listed((rows + 1).tolist())} (counting from 1{among}; position{several} {listed(rows.tolist())}). "
        "Check it for a mistake, or use the Huber loss."
    )


def _serial_correlation(scoring: Scoring, block: Block, predicted: Floats, place: int) -> float | None:
    """Of neighbouring residuals, where it is clear and the validation was blind to it."""
    dataset, validation = scoring.dataset, scoring.validation
    if dataset.grouped or dataset.times is not None or not validation.shuffled:
        return None
    if dataset.target.classes is None:
        y = to_numpy(block.y[:, place]).astype(np.float64)
        residuals = y - predicted[:, place]
    else:
        y = class_numbers(block.y)
        if np.count_nonzero(np.diff(y)) < SORTED_PARTS * len(dataset.target.classes):
            return None
        residuals = (y == y[0]) - probabilities(predicted)[:, y[0]]
    if (units := units_of(validation, block)) is not None:
        # Copies of a row share their residual, and were held out together.
        residuals[np.setdiff1d(np.arange(len(units)), np.unique(units, return_index=True)[1])] = np.nan
    return serial_correlation(residuals, y, block.X, dataset.encoding)
