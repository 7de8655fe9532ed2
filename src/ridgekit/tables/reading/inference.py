"""From what a column's cells look like to its format, or to a refusal that names the remedy."""

import re
import shlex
import warnings
from calendar import monthrange
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ridgekit.errors import RidgekitError, RidgekitWarning, listed
from ridgekit.tables.reading import categories
from ridgekit.tables.reading.converting import FAMILY, NUMERIC, TRUTHS, Format, sentinels
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.spellings import MISSING
from ridgekit.tables.reading.tallies import (
    DATES,
    FRACTIONS,
    MARKS,
    MAX_LEVELS,
    NUMBERS,
    Look,
    Tally,
    with_gaps,
)
from ridgekit.tables.reading.units import SAME_CURRENCY, has_unit, units_of, without_units

FEW_STRAYS_SHARE = 0.2
FEW_STRAY_SPELLINGS = 3
MANY_AMOUNTS = 10
LOOKS = {"number": NUMBERS, "date": DATES, "time": {Look.TIME}}
ORDERS = {"dmy": Look.DAY_FIRST, "mdy": Look.MONTH_FIRST}
SHORT_DATE = "([0-9]{1,2})[-/. ]([0-9]{1,2}|[a-zA-Z]{3,9})[-/. ]([0-9]{1,2})(?![0-9])"


@dataclass
class TableContext:
    """What is known beyond one column's own cells."""

    options: ReadOptions
    separator: str | None
    stored: Mapping[str, Any]
    all_tallies: Callable[[], Mapping[str, Tally]]  # may cost a pass, so it is called only in doubt
    notices: list[str]
    has_floats: bool = False  # some column is stored as fractional numbers

    def formats(self, records: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """What is needed to read another table alike, in plain JSON types and without any cell's value."""
        marks = {record["decimal"] for record in records.values() if "decimal" in record}
        return {
            "columns": {name: dict(record) for name, record in records.items()},
            "na": list(self.options.na),
            "separator": self.separator,
            "decimal": self.options.decimal or (marks.pop() if len(marks) == 1 else None),
        }


@dataclass
class Column:
    """One column being decided. `record` collects what a model has to remember of it."""

    name: str
    tally: Tally
    stored: Mapping[str, Any]
    record: dict[str, Any]
    remedy: str | None = None  # for every refusal, where the command line's options do not apply
    refuses_strays: bool = True  # if not, a few words among numbers or dates make a category

    @property
    def as_category(self) -> str:
        return "" if self.stored else f", or --category {shlex.quote(self.name)} to read it as text"

    def takes_as_gaps(self, count: int, example: str) -> bool:
        """Whether so many unreadable cells of a model's feature become gaps. If so, the user is warned.

        A column without one readable cell is refused, but a lone word is only a new value.
        """
        in_units = "unit" in self.stored
        is_lenient = self.stored.get("is_feature") and (in_units or not self.refuses_strays)
        if not is_lenient or (count == self.tally.filled and (count > 1 or in_units)):
            return False
        warnings.warn(
            f"Column {self.name!r}: {count:,} cell{'s' * (count > 1)}, such as {_shown(example)}, "
            "could not be read as in training, and counted as missing.",
            RidgekitWarning,
            stacklevel=2,
        )
        return True

    def refusal(self, cause: str, remedy: str) -> RidgekitError:
        return RidgekitError(f"column {self.name!r} {cause}; {self.remedy or remedy}")


def decide(column: Column, context: TableContext) -> Format:
    kind = column.stored.get("type")
    if column.name in context.options.text:
        kind, column.record["verbatim"] = "category", True
    if kind in NUMERIC:
        _take_strays_as_gaps(column, context)
    if kind in (None, *NUMERIC) and _take_off_unit(column, context):
        kind = kind or "integer"
    kind = kind or _evident_type(column, context)
    family = FAMILY.get(kind, kind)
    if family in LOOKS:
        _refuse_strays(column, family, LOOKS[family])
    if kind in NUMERIC:
        return _number_format(column, kind, context)
    if kind == "category":
        return _category_format(column, context)
    if kind == "boolean":
        _refuse_untruths(column)
    order = _date_order(column, context) if family == "date" else "dmy"
    return Format(kind, column.tally.missing, date_order=order)


def _take_strays_as_gaps(column: Column, context: TableContext) -> None:
    """Among a model's numbers: words, and numbers in another unit. The tally must list every one of them."""
    tally, unit = column.tally, column.stored.get("unit")
    strays = [cell for cell in tally.levels if cell not in tally.missing and not has_unit(cell, unit)]
    count = sum(tally.levels[cell] for cell in strays)
    if strays and len(tally.levels) < MAX_LEVELS and column.takes_as_gaps(count, strays[0]):
        column.tally = with_gaps(tally, set(strays), context.options.na)


def _take_off_unit(column: Column, context: TableContext) -> bool:
    """Whether the cells are numbers in one unit, which for a fitted model must be the one that it knows."""
    tally, units = column.tally, units_of(column.tally)
    if not units or tally.filled > tally.count({*NUMBERS, Look.WORD}):
        return False
    if context.stored:
        known = column.stored.get("unit")
        if known and units != [known]:
            raise column.refusal(f"was in {known!r} when fitted but has {listed(units)}", "convert the cells")
        if not known:
            return False
    elif len(units) > 1:
        if len({unit.casefold() for unit in units}) < len(units):
            column.record["verbatim"] = True
        if len(units) <= FEW_STRAY_SPELLINGS and len(tally.levels) > MANY_AMOUNTS:
            context.notices.append(
                f"column {column.name!r} mixes units and is read as a category; "
                "in one unit it would be read as numbers"
            )
        return False
    elif tally.units:
        return False
    column.tally, column.record["unit"] = without_units(tally), units[0]
    return True


def _evident_type(column: Column, context: TableContext) -> str:
    tally = column.tally
    if not tally.filled:
        return "number" if tally.missing <= MISSING | set(context.options.na) else "category"
    if tally.counts[Look.BOOLEAN] == tally.filled:
        return "boolean"
    if tally.counts[Look.CODE] and not tally.count(FRACTIONS):
        context.notices.append(
            f"column {column.name!r} is read as a category, to keep leading zeros or very long numbers whole"
        )
        return "category"
    family = max(LOOKS, key=lambda family: tally.count(LOOKS[family]))
    share = tally.count(LOOKS[family]) / tally.filled
    few_spellings = len(tally.levels.keys() - tally.missing) <= FEW_STRAY_SPELLINGS
    has_slips = share >= 1 - FEW_STRAYS_SHARE or (share >= 0.5 and few_spellings)
    if share == 1 or (has_slips and column.refuses_strays):
        if family == "number":
            return "integer"
        return "datetime" if family == "date" and tally.has_clock else family
    if share >= FEW_STRAYS_SHARE:
        context.notices.append(f"column {column.name!r} mixes {family}s with text and is read as a category")
    return "category"


def _refuse_strays(column: Column, noun: str, expected: set[Look]) -> None:
    strays = set(Look) - expected - {Look.MISSING}
    if count := column.tally.count(strays):
        example = column.tally.example(strays)
        # A date or a time that cannot be parsed becomes a gap by itself.
        if noun != "number" and column.takes_as_gaps(count, example):
            return
        raise column.refusal(
            f"should hold {noun}s but has {count:,} other {'cell' if count == 1 else 'cells'}, such as "
            f"{_shown(example)}",
            f"correct the file, or pass --na {_shown(example)} if that means missing{column.as_category}",
        )


def _refuse_untruths(column: Column) -> None:
    tally = column.tally
    words = tally.levels.keys() - tally.missing
    if strays := sorted(cell for cell in words | tally.numbers if cell.lower() not in TRUTHS):
        if column.takes_as_gaps(sum(tally.levels[cell] or 1 for cell in strays), strays[0]):
            return
        raise column.refusal(
            f"should hold true or false but has {_shown(strays[0])}", "correct the file, or pass it to --na"
        )


def _number_format(column: Column, kind: str, context: TableContext) -> Format:
    tally = column.tally
    percent = "%" in tally.units
    if len(tally.units if percent else tally.units - {""}) > 1:
        units = " and ".join(repr(unit) if unit else "bare numbers" for unit in sorted(tally.units))
        raise column.refusal(f"mixes {units}", f"write it in one unit{column.as_category}")
    for symbol in tally.units - {"", "%"}:
        currency = column.record["currency"] = SAME_CURRENCY.get(symbol, symbol)
        if (known := column.stored.get("currency", currency)) != currency:
            raise column.refusal(f"was in {known!r} when fitted but has {symbol!r}", "convert the cells")
    decimal = _decimal_mark(column, context)
    if percent:
        column.record["percent"] = True
        context.notices.append(f"column {column.name!r} is in percent: 50% is read as 0.5")
    elif column.stored.get("percent") and tally.units:
        context.notices.append(
            f"column {column.name!r} was in percent when the model was fitted and has no % here: "
            "0.5 is read as 50%"
        )
    grouped, fractional = Look.COMMA_OR_GROUP, Look.POINT_OR_GROUP
    if decimal == ",":
        grouped, fractional = fractional, grouped
    if tally.counts[grouped]:
        column.record["grouped"] = True
    if decimal:
        column.record["decimal"] = decimal
    is_whole = kind == "integer" and not (
        percent or tally.has_fraction or tally.count({fractional, Look.CODE})
    )
    return Format(
        "integer" if is_whole else "number",
        tally.missing,
        decimal=(decimal or ".") if tally.decorated or decimal == "," else None,
        percent=percent,
        has_unit="unit" in column.record,
        sentinels=sentinels(context.options.na),
    )


def _decimal_mark(column: Column, context: TableContext) -> str | None:
    tally, given = column.tally, context.options.decimal
    shown = _shown_by([tally], MARKS)
    if len(shown) > 1:
        raise column.refusal(
            f"mixes decimal points and commas ({_shown(tally.examples[Look.POINT])}, "
            f"{_shown(tally.examples[Look.COMMA])})",
            f"write it in one style{column.as_category}",
        )
    doubtful = tally.example({Look.POINT_OR_GROUP, Look.COMMA_OR_GROUP})
    if shown and doubtful and given and given not in shown:
        raise column.refusal(
            f"has {_shown(tally.examples[MARKS[shown[0]]])}, which contradicts --decimal {given!r}",
            "correct the file or the option",
        )
    if shown or not doubtful:
        return shown[0] if shown else None
    if given:
        return given
    mark = "." if "." in doubtful else ","
    stored: str | None = column.stored.get("decimal") or context.stored.get("decimal")
    is_as_fitted = context.stored.get("separator") == context.separator or (
        column.stored.get("grouped") and stored != mark
    )
    shown = _shown_by(context.all_tallies().values(), MARKS)
    if stored and is_as_fitted and not (len(shown) == 1 and _is_restyled(context, "decimal", MARKS)):
        return stored
    if len(shown) == 1:
        return shown[0]
    # A program that separates with commas writes decimal points, and so do those who put $ or £ in front.
    writes_points = context.separator == "," and (
        mark == "." or context.has_floats or "unit" in column.record
    )
    if not shown and (writes_points or doubtful.lstrip("-(")[0] in "$£"):
        if mark == "," and "unit" in column.record and not context.has_floats:
            context.notices.append(f"column {column.name!r}: commas are taken to mark thousands")
        return "."
    if stored and (stored == mark or column.stored.get("grouped")):
        return stored
    raise column.refusal(
        f"has numbers such as {_shown(doubtful)}, where {mark!r} may mark decimals or thousands",
        "give the decimal mark with --decimal . or --decimal ,",
    )


def _year_comes_first(column: Column, given: str | None, is_fitted: bool) -> bool:
    tally, order = column.tally, given or column.stored.get("date_order")
    short = [found for cell in tally.levels if (found := re.match(SHORT_DATE, cell))]
    # A few dates that are possible only with the year first may be slips, such as 31/04/23.
    if order == "ymd" or (not order and 2 * tally.counts[Look.YEAR_FIRST] > tally.filled):
        if short and tally.has_year_last:
            raise column.refusal(
                "should have the year first, but some of its dates cannot",
                f"correct them, or pass --date-order dmy or mdy{column.as_category}",
            )
        return bool(short)
    if tally.counts[Look.YEAR_FIRST]:
        raise column.refusal(
            f"has {_shown(tally.examples[Look.YEAR_FIRST])}, which is a date only if the year comes first",
            f"correct it, or pass --date-order ymd{column.as_category}",
        )
    if order or tally.has_year_last or not short:
        return False
    dates = [found.groups() for found in short]
    starts, ends = {first for first, _, _ in dates}, {last for _, _, last in dates}
    if starts <= {"01"} or _are_month_ends(dates):
        return False
    # A table has more days of the month than years. A model with no order of its own saw the year first.
    is_like_fitted = is_fitted and any(month.isdigit() for _, month, _ in dates)
    if len(ends) > max(len(starts), 2) or (is_like_fitted and len(starts) <= max(len(ends), 2)):
        raise column.refusal(
            f"has dates such as {_shown(short[0].string)}, where the year may come first or last",
            f"pass --date-order ymd, dmy or mdy{column.as_category}",
        )
    return False


def _are_month_ends(dates: list[tuple[str, ...]]) -> bool:
    return all(
        month.isdigit() and 1 <= int(month) <= 12 and int(day) >= monthrange(2023, int(month))[1]
        for day, month, _ in dates
    )


def _date_order(column: Column, context: TableContext) -> str:
    tally, given = column.tally, context.options.date_order
    if _year_comes_first(column, given, bool(context.stored)):
        column.record["date_order"] = "ymd"
        return "ymd"
    given = given if given in ORDERS else None
    shown = _shown_by([tally], ORDERS)
    if len(shown) > 1:
        raise column.refusal(
            f"has dates with the day first ({_shown(tally.examples[Look.DAY_FIRST])}) and with the month "
            f"first ({_shown(tally.examples[Look.MONTH_FIRST])})",
            f"write them in one order{column.as_category}",
        )
    if shown and given and given not in shown:
        raise column.refusal(
            f"has the date {_shown(tally.examples[ORDERS[shown[0]]])}, which contradicts "
            f"--date-order {given}",
            "correct the file or the option",
        )
    order = shown[0] if shown else given
    doubtful = tally.example({Look.EITHER_FIRST})
    if doubtful and not order:
        shown = _shown_by(context.all_tallies().values(), ORDERS)
        order = shown[0] if len(shown) == 1 else None
        stored = column.stored.get("date_order")
        if stored in ORDERS and not (order and _is_restyled(context, "date_order", ORDERS)):
            order = stored
        # Nobody who writes dates with dots puts the month first.
        order = order or ("dmy" if "." in doubtful[:3] else None)
        if not order:
            raise column.refusal(
                f"has dates such as {_shown(doubtful)}, where the day or the month may come first",
                f"pass --date-order dmy or --date-order mdy{column.as_category}",
            )
    if order:
        column.record["date_order"] = order
    return order or "dmy"


def _is_restyled(context: TableContext, key: str, styles: Mapping[str, Look]) -> bool:
    """Whether one of a model's columns is plainly written in another style than when it was fitted."""
    records = context.stored.get("columns", {})
    return any(
        records.get(name, {}).get(key, style) != style
        for name, tally in context.all_tallies().items()
        for style in _shown_by([tally], styles)
    )


def _shown_by(tallies: Iterable[Tally], styles: Mapping[str, Look]) -> list[str]:
    """The styles that columns of numbers or dates show beyond doubt."""
    tallies = [tally for tally in tallies if 2 * tally.count(NUMBERS | DATES) >= tally.filled]
    return [style for style, look in styles.items() if any(tally.counts[look] for tally in tallies)]


def _category_format(column: Column, context: TableContext) -> Format:
    tally, known = column.tally, column.stored.get("levels")
    missing = tally.missing & MISSING
    if column.stored.get("na_is_code") if column.stored else categories.na_is_a_code(tally.levels):
        missing.discard("NA")
        column.record["na_is_code"] = True
    missing = missing.difference(known or ()) | tally.missing & set(context.options.na)
    if "NA" in tally.missing - missing and not column.stored:
        context.notices.append(
            f"column {column.name!r} holds two-letter codes, so 'NA' is read as one; --na NA makes it missing"
        )
    if column.record.get("verbatim") or column.stored.get("verbatim"):
        return Format("category", missing)
    levels = Counter({level: count for level, count in tally.levels.items() if level not in missing})
    respellings = categories.respellings(levels, known)
    if respellings:
        context.notices.append(
            f"column {column.name!r}: spellings that differ only in case or spaces are one category"
        )
    return Format("category", missing, respellings=respellings)


def _shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
