"""Which words after a number are its unit, and which spellings are the same unit."""

import re
from dataclasses import replace

from ridgekit.tables.reading.spellings import MISSING_AMONG_VALUES, QUANTITY, UNIT_SYMBOL, is_number
from ridgekit.tables.reading.tallies import FRACTIONS, NUMBERS, Look, Tally

SAME_CURRENCY = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}


def units_of(tally: Tally) -> list[str]:
    """The units of a column in which every word is a number with a unit. Otherwise none."""
    amounts = tally.amounts
    if not amounts or amounts.count({*NUMBERS, Look.MISSING}) != tally.counts[Look.WORD]:
        return []
    are_units = all(suffix[0].isspace() or re.fullmatch(UNIT_SYMBOL, suffix) for suffix in tally.suffixes)
    if not amounts.count(FRACTIONS) and (amounts.counts[Look.CODE] or not are_units):
        return []
    return sorted(set(map(_standard, tally.suffixes)))


def without_units(tally: Tally) -> Tally:
    """The tally that the column would have with its units taken off."""
    assert tally.amounts is not None
    counts = tally.counts.copy()
    del counts[Look.WORD]
    return replace(tally, counts=counts).merge(tally.amounts)


def has_unit(cell: str, unit: str | None) -> bool:
    """Whether the cell is a number, or a gap, followed by that unit."""
    if not (found := re.match(QUANTITY, cell)):
        return False
    amount = found[1].strip()
    return _standard(found[2]) == unit and (is_number(amount) or amount.lower() in MISSING_AMONG_VALUES)


def _standard(suffix: str) -> str:
    """Dots, plurals and letter case make no other unit, except in the likes of mW and MW, or Mb and MB."""
    unit = re.sub("(?<=[a-zA-Z]{2})[sS]$", "", suffix.strip().replace(".", ""))
    return unit if re.fullmatch("[mM][WVAJ]h?|[kKMGT][bB]", unit) else unit.casefold()
