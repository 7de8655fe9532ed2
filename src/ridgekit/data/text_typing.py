"""The text columns of a data frame, typed by the rules for files. Each distinct cell is looked at once.

Plain words and ISO dates do not go through polars, which is slow to start and does not survive a fork.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import time
from typing import Any

import numpy as np
import polars as pl

from ridgekit.data.frame_text import is_as_expected
from ridgekit.data.frames import ISO_DATE, Frame, Labels, Values, iso_moment
from ridgekit.linalg.threads import require_live_polars
from ridgekit.tables.reading import spellings as spelt
from ridgekit.tables.reading.converting import FAMILY, Format, convert
from ridgekit.tables.reading.inference import FEW_STRAYS_SHARE, Column, TableContext, decide
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.tallies import DISTINCT, Look, Tally, tally_distinct, tally_of_words

VALUE = "|".join([*spelt.NUMBER.values(), spelt.INFINITY, spelt.MOMENT, spelt.QUANTITY, "(?i:true|false)"])
REMEDY = "correct the cells, or convert the column to numbers or dates"


@dataclass(frozen=True)
class TextTallies:
    """What has been seen of a frame's text, or of several partitions'."""

    columns: dict[str, Tally]
    has_floats: bool

    @classmethod
    def of(cls, frame: Frame, names: list[str], stored: Mapping[str, Any]) -> "TextTallies":
        tallies = defaultdict(Tally, {name: Tally() for name in names})
        na, known, doubtful = stored.get("na", ()), stored.get("columns", {}), []
        for name in names:
            cells = _distinct(frame.labels(name))
            if known.get(name, {}).get("type") == "category" or (not stored and _are_words(cells)):
                tallies[name] = tally_of_words(cells, na)
            elif dates := _tally_of_iso_dates(cells, na):
                tallies[name] = dates
            else:
                doubtful += [(name, _escaped(cell), count) for cell, count in cells.items()]
        if doubtful:
            require_live_polars()
            tally_distinct(pl.DataFrame(doubtful, DISTINCT, orient="row"), tallies, na)
        return cls(dict(tallies), frame.has_floats)

    def merge(self, other: "TextTallies") -> "TextTallies":
        shared = self.columns.keys() & other.columns.keys()
        merged = {name: self.columns[name].merge(other.columns[name]) for name in shared}
        return TextTallies(self.columns | other.columns | merged, self.has_floats or other.has_floats)

    def decided(self, stored: Mapping[str, Any]) -> "TextFormats":
        options = ReadOptions(na=tuple(stored.get("na", ())))
        context = TableContext(options, ",", stored, lambda: self.columns, [], self.has_floats)
        known, remedy = stored.get("columns", {}), REMEDY if stored else f"{REMEDY} or to a categorical type"
        forms, records = {}, {}
        for name, tally in self.columns.items():
            # Ages such as 21, 26 and 50plus are common in frames, and there is no --category to settle them.
            column = Column(name, tally, known.get(name, {}), {}, remedy, refuses_strays=False)
            forms[name] = decide(column, context)
            records[name] = {"type": forms[name].type, **column.record}
            if forms[name].type == "integer" and not (column.record or tally.decorated):
                context.notices.append(
                    f"column {name!r} holds digits as text and is read as numbers; "
                    "if they are codes, give it a categorical type"
                )
        levels = {name: set(known.get(name, {}).get("levels", ())) for name in forms}
        return TextFormats(forms, levels, context.formats(records), context.notices)


@dataclass(frozen=True)
class TextFormats:
    forms: dict[str, Format]
    levels: dict[str, set[str]]  # of a fitted model, which stay as they are written
    formats: dict[str, Any]
    notices: list[str]

    def typed(self, frame: Frame) -> Frame:
        return frame.with_typed({name: self._column(frame, name) for name in self.forms})

    def _column(self, frame: Frame, name: str) -> Labels | Values:
        labels = frame.labels(name)
        form, texts = self.forms[name], labels.texts
        if form.type == "category":
            known = self.levels[name]
            return labels.renamed([text if text in known else form.level(text) for text in texts])
        if (
            form.type in ("date", "datetime")
            and not form.missing
            and is_as_expected(texts, {"type": form.type})
        ):
            return Values("date", frame.seconds(name))
        cells = convert(
            pl.DataFrame({"0": list(map(_escaped, texts))}, {"0": pl.String}), {"0": form}
        ).to_series()
        is_moment = FAMILY.get(form.type, form.type) in ("date", "time")
        if is_moment:
            cells = (cells.to_physical() / 1e9) if form.type == "time" else (cells.dt.epoch("us") / 1e6)
        values = np.append(cells.cast(pl.Float64).to_numpy(), np.nan)[labels.codes]
        return Values("date" if is_moment else "number", values)


def _escaped(text: str) -> str:
    """polars refuses lone surrogates, so it gets them spelt out."""
    return text.encode(errors="backslashreplace").decode()


def _distinct(labels: Labels) -> Counter[str]:
    cells: Counter[str] = Counter()
    for text, count in zip(labels.texts, np.bincount(labels.codes + 1)[1:].tolist()):
        cells[text.strip()] += count
    return cells


def _are_words(cells: Counter[str]) -> bool:
    """Whether too few cells could be numbers, dates or truths for anything but a category."""
    is_value = re.compile(VALUE).fullmatch
    filled = sum(count for cell, count in cells.items() if cell.lower() not in spelt.MISSING_AMONG_VALUES)
    return sum(count for cell, count in cells.items() if is_value(cell)) < FEW_STRAYS_SHARE * filled


def _tally_of_iso_dates(cells: Counter[str], na: Collection[str]) -> Tally | None:
    """None unless every cell is one."""
    if not cells or not all(ISO_DATE.fullmatch(cell) and cell not in na for cell in cells):
        return None
    try:
        moments = [iso_moment(cell) for cell in cells]
    except ValueError:
        return None
    return replace(
        tally_of_words(cells, na),
        counts=Counter({Look.DATE: cells.total()}),
        examples={Look.DATE: next(iter(cells))},
        has_clock=any(moment.time() != time() or moment.utcoffset() for moment in moments),
    )
