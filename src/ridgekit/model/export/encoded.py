"""An export's input columns, encoded as the model's own are."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgekit.data.encoding import CYCLES, DAY, Category, Date
from ridgekit.data.frame_text import typed_frame
from ridgekit.data.frames import Frame, loose_text
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Floats
from ridgekit.model.export.graph import Columns, Graph, Spellings
from ridgekit.model.model import Model

# From 1 March of the year 0 to 1 January 1970.
DAYS_BEFORE_1970 = 719_468
WAVE_STEPS = 1e12


@dataclass(frozen=True)
class Levels:
    """A category's encoded columns, as the place of the one that holds a 1. Place `size` stands for none."""

    place: Any
    start: int
    size: int


@dataclass(frozen=True)
class Encoded:
    """Categories with many levels follow the dense columns, and are never written out as zeros and ones."""

    dense: Columns
    sparse: tuple[Levels, ...]

    def times(self, matrix: Floats, start: int = 0) -> Columns:
        """The encoded columns from `start` on, one for each row of `matrix`, times it."""
        stop, graph = start + len(matrix), self.dense.graph
        dense = self.dense[start:stop]
        total = dense @ matrix[: dense.width]
        for levels in self.sparse:
            if start <= levels.start < stop:
                rows = matrix[levels.start - start :][: levels.size]
                total += graph.looked_up(
                    levels.place, np.pad(rows, [(0, levels.size + 1 - len(rows)), (0, 0)])
                )
        return total


def encoded(graph: Graph, model: Model) -> Encoded:
    encoding = model.encoding
    if encoding.texts:
        raise RidgekitError(
            f"column {encoding.texts[0].name!r} is read word by word, which an export cannot do; "
            "fit without it"
        )
    numbers, gaps = graph.numbers(encoding.used[: len(encoding.fill)], encoding.fill)
    dense, sparse = [numbers, gaps[encoding.flagged]], []
    for date in encoding.dates:
        dense += _of_date(graph, date)
    for start, category in zip(encoding.level_starts, encoding.categories):
        place = graph.level(category.name, _spellings(category, model.column_formats))
        if category.sparse:
            sparse.append(Levels(place, int(start), category.size))
        else:
            dense.append(graph.looked_up(place, np.eye(category.size + 1, category.size)))
    return Encoded(graph.joined(dense), tuple(sparse))


def _of_date(graph: Graph, date: Date) -> list[Columns]:
    fields = graph.date(date.name)
    year, month, day, clock, gap = (fields[[place]] for place in range(fields.width))
    # A year that starts in March has its leap day last, and five months in every 153 days.
    is_early = month.apply("Less", 3)
    year, month = year - is_early, month + is_early * 12 - 3
    leap_days = (year / np.array([4, 100, 400])).apply("Floor") @ np.array([[1], [-1], [1]])
    days = year * 365 + leap_days + ((month * 153 + 2) / 5).apply("Floor") + day - (DAYS_BEFORE_1970 + 1)
    present = -gap + 1
    seconds = (days * DAY + clock) * present + gap * date.fill
    columns = [seconds / DAY]
    within = {cycle: seconds - (seconds / length).apply("Floor") * length for cycle, length in CYCLES.items()}
    for cycle, harmonic in date.waves:
        angle = within[cycle] * (2 * np.pi * harmonic / CYCLES[cycle])
        waves = (angle + np.array([0, np.pi / 2])).apply("Sin")
        columns.append((waves * WAVE_STEPS + 0.5).apply("Floor") / WAVE_STEPS * present)
    return columns + [gap] * date.flagged


def _spellings(category: Category, formats: dict[str, Any]) -> Spellings:
    """The model itself is asked what each likely text means."""
    import polars as pl

    from ridgekit.tables.reading.spellings import MISSING

    def places(texts: list[str]) -> dict[str, int]:
        frame = Frame(pl.DataFrame({category.name: texts}, {category.name: pl.String}))
        found = category.places(typed_frame(frame, [category.name], formats))
        return dict(zip(texts, (found % (category.size + 1)).tolist()))

    unseen = category.size - category.pooled
    # A database may write the code 3 as 3.0, and 1 as true.
    decimals = [f"{level}.0" for level in category.levels if re.fullmatch("-?[0-9]+", level)]
    plain = [level.strip().lower() for level in category.levels]
    plain += [text for text in ("true", "false", "1", "0") if loose_text(text) in map(loose_text, plain)]
    exact = places([*category.levels, *plain, *sorted(MISSING)])
    exact = {text: exact[text[:-2]] for text in decimals} | exact
    # With spaces round it, a text is none of the levels.
    loose = {text.strip(): place for text, place in places([f" {text} " for text in ["", *plain]]).items()}
    loose = {text: place for text, place in loose.items() if place != unseen}
    kept = {"", *category.levels}
    return Spellings(
        {
            text: place
            for text, place in exact.items()
            if text in kept or place != loose.get(text.strip().lower(), unseen)
        },
        loose,
        unseen,
    )
