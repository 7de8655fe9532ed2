"""Finding the column names and the first data row among the top rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tables.reading import spellings as spelt
from ridgekit.tables.reading.options import MAX_COLUMNS

HEAD_ROWS = 200
ROW_NAMES = ""
_COLUMNS_JUDGED = 30
_ROWS_JUDGED = 15
_UNIT = (
    r"[(\[].*[)\]]|-|%|[$€£]|°[CF]?|[kcmµ]?(?:m|g|s|l|L|W|Wh|V|A|Pa|Hz|J|N)[23²³]?(?:/\w+)?|K|h|min|units?"
)

Row = Sequence[str]


@dataclass
class Header:
    names: list[str | None]  # one per field of a data row; None for a column with neither name nor values
    start: int  # the number of rows above the data
    notices: list[str]


def find_header(rows: Sequence[Row], label: str, known: Collection[str] = ()) -> Header:
    """`rows` are trimmed cells, and `known` the folded names of a fitted model's columns."""
    numbered = [(number, row) for number, row in enumerate(rows) if any(row) and row[0] != "```"]
    if not numbered:
        raise RidgekitError(f"{label} is empty")
    table = [row for _, row in numbered]
    if max(map(len, table)) > MAX_COLUMNS:
        raise TooLargeError(f"{label} has more than {MAX_COLUMNS:,} columns, which is the limit")
    at = _header_index(table, known)
    if at is None:
        raise RidgekitError(f"{label} has no header row; add a first row that names the columns")
    header, body, notices = list(table[at]), table[at + 1 :], []
    if not body:
        raise RidgekitError(f"{label} has column names but no rows")
    upper: Row = table[at - 1] if at and numbered[at - 1][0] + 1 == numbered[at][0] else []
    if not any(upper[1:]) or len(upper) > len(header):
        upper = []
    titles = at - bool(upper)
    if _are_units(header, upper):
        header, upper = list(upper), []
        notices.append(f"{label}: the row under the column names is taken for units and skipped")
    elif upper:
        notices.append(f"{label}: the column names are taken from row {numbered[at][0] + 1}")
    if titles:
        notices.append(f"{label}: skipped {titles} title {'row' if titles == 1 else 'rows'} above the header")
    if header[0] == "#" and len(header) == len(body[0]) + 1:
        del header[0]  # numpy.savetxt writes the header as a comment
    elif _lacks_row_name_heading(header, body):
        header, upper = ["", *header], []
    return Header(_names(header, upper, body), numbered[at][0] + 1, notices)


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if cell.lower() in spelt.MISSING_AMONG_VALUES:
        return "missing"
    if spelt.is_number(cell):
        return "number"
    return "moment" if cell[-1].isalnum() and re.fullmatch(spelt.MOMENT, cell) else "name"


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _value_columns(lower: Sequence[Row]) -> dict[int, str]:
    """The kind of each column that holds numbers or dates; of a wide table, only those at either end."""
    places = range(max(map(len, lower)))
    columns = {}
    for place in sorted({*places[:_COLUMNS_JUDGED], *places[-_COLUMNS_JUDGED:]}):
        kinds = Counter(_kind(row[place]) for row in lower if place < len(row))
        kind = max(("number", "moment"), key=kinds.__getitem__)
        if kinds[kind] and kinds[kind] >= kinds["name"]:
            columns[place] = kind
    return columns


def _header_index(table: Sequence[Row], known: Collection[str]) -> int | None:
    """The last row of names above the first complete row of data."""
    lower = table[len(table) // 2 :][-_ROWS_JUDGED:]
    usual = sorted(map(_filled, lower))[(len(lower) - 1) // 2]
    values = _value_columns(lower)
    found = None
    for index, row in enumerate(table):
        if len(table) == 1 or (
            known and sorted(known) == sorted(name for name in map(spelt.folded, row) if name in known)
        ):
            return index
        if not values:
            # Among words alone a header stands out only from titles, which fill fewer cells.
            if _filled(row) + (not row[0]) >= usual:
                return index
            continue
        kinds = [(_kind(row[place]), kind) for place, kind in values.items() if place < len(row)]
        fitting = sum(seen == kind for seen, kind in kinds)
        names = sum(seen == "name" for seen, _ in kinds)
        is_complete = _filled(row) >= usual
        if names and not fitting and found == index - 1 and _are_units(row, table[index - 1]):
            return index
        if names > fitting or (names and found is None and is_complete):
            if found is not None and _is_data_with_strays(row, table[found], lower, values):
                break
            if 2 * _filled(row) >= usual and (found is None or _filled(row) > 1):
                found = index
        elif is_complete and (fitting or found is not None):
            # A header is whole without a name for the rows' labels.
            if _is_numbered_header(row) and (found is None or _filled(table[found][1:]) < usual - 1):
                return index
            break
    if found is None and not any(_kind(cell) in ("number", "moment") for cell in table[0]):
        return 0
    return found


def _is_data_with_strays(row: Row, above: Row, lower: Sequence[Row], values: dict[int, str]) -> bool:
    """Whether a row of words under a complete header is the first data row and not a second header."""
    if len(set(above) - {""}) < max(len(row), 2) and len(row) > 1:
        return False
    words = [place for place, cell in enumerate(row) if cell and place not in values]
    recurs = any(
        row[place] in other[place : place + 1] for place in words for other in lower if other is not row
    )
    has_value = any(_kind(cell) in ("number", "moment") for cell in row)
    return recurs or has_value or len(values) == 1


def _is_numbered_header(row: Row) -> bool:
    """Whether the numbers in a row are column names: years, positions or evenly spaced wavelengths."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", cell)]
    steps = [after - before for before, after in pairwise(numbers)]
    if not steps or not (min(steps) > 0 or max(steps) < 0):
        return False
    are_years = all(1800 <= number <= 2200 and number.is_integer() for number in numbers)
    are_even = len(numbers) >= 8 and max(map(abs, steps)) <= 2 * min(map(abs, steps))
    return are_years or are_even or numbers == list(range(len(numbers)))


def _are_units(row: Row, above: Row) -> bool:
    units = [bool(re.fullmatch(_UNIT, cell)) for cell in row if cell]
    names = [name for name in above if name]
    has_own_names = len(set(names)) == len(names) and all(
        place < len(above) and above[place] for place, cell in enumerate(row) if cell
    )
    return has_own_names and 2 * sum(units) > len(units)


def _lacks_row_name_heading(header: Row, body: Sequence[Row]) -> bool:
    """R's write.table starts every row but the header with a row name."""
    return (
        all(len(row) == len(header) + 1 for row in body)
        and any(row[-1] for row in body)
        and _are_row_names([row[0] for row in body])
        and (len(body) > 1 or (len(header) > 1 and body[0][0] == "1"))
    )


def _are_row_names(cells: Row) -> bool:
    if all(cell.isdigit() for cell in cells):
        return True
    return len(set(cells)) == len(cells) and not any(_kind(cell) in ("number", "missing") for cell in cells)


def _names(header: Row, upper: Row, body: Sequence[Row]) -> list[str | None]:
    repeats = Counter(header)
    taken = set(header)
    names: list[str | None] = []
    used: set[str] = set()
    group = ""
    for place, given in enumerate(header):
        above = upper[place] if place < len(upper) else ""
        group = above or group
        name = f"{group} {given}" if given and repeats[given] > 1 and group else given or above
        if not name or (place == 0 and name == "Unnamed: 0"):
            cells = [row[place] if place < len(row) else "" for row in body]
            if not any(cells):
                names.append(None)
                continue
            name = ROW_NAMES if place == 0 and _are_row_names(cells) else f"column_{place + 1}"
        unique, copy = name, 1
        while unique in used or (unique != given and unique and unique in taken):
            copy += 1
            unique = f"{name}_{copy}"
        used.add(unique)
        names.append(unique)
    return names
