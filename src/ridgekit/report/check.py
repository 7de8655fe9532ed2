"""The result of `check`, as data that prints as tables."""

from typing import Any

from ridgekit.errors import listed
from ridgekit.report.summary import aligned
from ridgekit.report.wording import MEASURES, counted, number, percent, printable

USUAL_COLUMNS, MOST_COLUMNS = 12, 50
LEGEND = (
    "Distance: the share of rows that would have to change for the column to be as in training.",
    "Shift: of the mean, in training deviations. Outside: the rows beyond the training range.",
)


class Check(dict[str, Any]):
    """A dict of plain JSON types, with the keys `rows`, `moved`, `columns` and `errors`."""

    def __repr__(self) -> str:
        sections = [[self._headline()], self._column_lines(), self._notes(), self._error_lines()]
        return "\n\n".join("\n".join(section) for section in sections if section)

    def _headline(self) -> str:
        start, moved = f"On {counted(self['rows'], 'row')}", self["moved"]
        if any(column["distance"] is None for column in self["columns"].values()):
            return f"{start}. The model keeps no histograms of its columns, so their movement is unknown."
        if not moved:
            return f"{start}, no column has moved clearly."
        verb = "has" if len(moved) == 1 else "have"
        return printable(f"{start}, {counted(len(moved), 'column')} {verb} moved: {listed(moved)}.", None)

    def _column_lines(self) -> list[str]:
        ranked = sorted(self["columns"].items(), key=lambda item: _oddness(item[1]), reverse=True)
        shown = max(USUAL_COLUMNS, min(len(self["moved"]), MOST_COLUMNS))
        rows = [["column", "", "distance", "shift", "outside", "new levels", "gaps", "training gaps"]]
        rows += [
            [
                printable(name),
                "moved" * column["moved"],
                _share(column["distance"]),
                "" if column.get("shift") is None else f"{column['shift']:+.2f}",
                *(_share(column.get(key)) for key in ("outside", "new_levels", "gaps", "training_gaps")),
            ]
            for name, column in ranked[:shown]
        ]
        filled = [column for column in zip(*rows) if any(column[1:])]
        rows, rest = list(map(list, zip(*filled))), len(ranked) - shown
        return [*aligned(rows), *[f"  and {rest:,} more that differ less"] * (rest > 0), *LEGEND]

    def _notes(self) -> list[str]:
        columns = self["columns"].items()
        lines = [
            f"New levels in {name!r}, commonest first: {listed(map(printable, column['new_level_names']))}."
            for name, column in columns
            if column.get("new_level_names")
        ][:MOST_COLUMNS]
        if gaps := [name for name, column in columns if column["new_gaps"]]:
            lines.append(f"Gaps where training had none: {listed(gaps)}.")
        return [printable(line, None) for line in lines]

    def _error_lines(self) -> list[str]:
        if (errors := self["errors"]) is None:
            return []
        rows = [["target", "measure", "stated", "actual"]]
        rows += [
            [
                printable(target),
                MEASURES[name],
                *("" if value is None else number(value) for value in pair.values()),
            ]
            for target, measures in errors["targets"].items()
            for name, pair in measures.items()
        ]
        return [f"On the {counted(errors['rows'], 'row')} with a target:", *aligned(rows, left=2)]


def _oddness(column: dict[str, Any]) -> tuple[bool, float]:
    novel = sum(column.get(key) or 0 for key in ("outside", "new_levels", "new_gaps"))
    return column["moved"], novel + (column["distance"] or 0)


def _share(share: float | None) -> str:
    return "" if share is None else percent(share) if share else "0"
