"""What people put below a table's last row of data: totals and notes."""

import re
from collections.abc import Sequence

import polars as pl

FOOTER_ROWS = 30
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)
_NOTE = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|quelle)\b ?[0-9]*[:.]|©|copyright [©(0-9]|\*+ ?\w+ \w"
    r"|(?:generated|exported|downloaded|last updated)(?::| on | at | by | from )"
    r"|\([0-9]+ rows?( affected)?\)",
    re.IGNORECASE,
)


def footer_start(rows: Sequence[Sequence[str | None]], width: int, padded: bool) -> int:
    """Where notes begin among a table's last rows, or else the number of those rows.

    Notes open with a word such as "Source:". From there on, rows are short or, if they may be `padded`,
    fill only the first cell.
    """
    start = len(rows)
    for number in reversed(range(len(rows))):
        cells = [(cell or "").strip() for cell in rows[number]]
        if len(cells) >= width and any(cells[padded:]):
            return start
        if cells and _NOTE.match(cells[0]):
            start = number
    return len(rows)  # no row stands out from the rest


def footer_notice(label: str, rows: int) -> str:
    last = "row is" if rows == 1 else f"{rows} rows are"
    return f"{label}: the last {last} taken for notes and left out"


def is_total(cells: Sequence[object]) -> bool:
    first = next(filter(None, cells), None)
    return isinstance(first, str) and bool(_TOTAL.fullmatch(first))


def without_total(cells: pl.DataFrame, label: str, notices: list[str]) -> pl.DataFrame:
    """The last rows of a table, less a closing row of totals, which would pass for a huge observation."""
    if len(cells) < 3 or not is_total(cells.row(-1)):
        return cells
    place, first = next((place, cell) for place, cell in enumerate(cells.row(-1)) if cell)
    if (cells.to_series(place) == first).sum() > 1:
        return cells
    notify(notices, f"{label}: the last row is taken for totals and left out")
    return cells.head(-1)


def notify(notices: list[str], notice: str) -> None:
    """Once, however many passes find it."""
    if notice not in notices:
        notices.append(notice)
