"""Splitting lines of text into fields, forgiving what people type, and finding the separator."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from ridgekit.data.reading.spellings import folded, is_number

ALIGNED = " "
# A file of one column has no separator, so it gets a character that text does not hold.
NO_SEPARATOR = "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", ALIGNED)  # ties go to the one least likely to be part of a cell
_LINES_JUDGED = 60


def split(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, after the number of lines up to its end."""
    if separator == ALIGNED:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:
        spaces_after_quote = re.compile(f'" +(?=[{separator}\n])')
        lines = (spaces_after_quote.sub('"', line) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for record in reader:
        yield reader.line_num, record


def find_separator(lines: Sequence[str], known: Collection[str]) -> str:
    """The separator that gives the most lines the same number of fields."""
    if declared := re.fullmatch(r'"?sep=([,;|\t:])"?\s*', lines[0]):
        return declared[1]
    lines = [line for line in lines if line.strip()][:_LINES_JUDGED]
    if not lines or folded(lines[0].strip('"\n')) in known:
        return NO_SEPARATOR
    shares = {separator: _agreement(lines, separator) for separator in _SEPARATORS}
    if shares[ALIGNED] and 2 * sum(map(_has_other_separator, lines)) > len(lines):
        shares[ALIGNED] = 0
    best = max(shares, key=shares.__getitem__)
    if shares[best] < 0.5 and not (best != ALIGNED and (best in lines[0] or best in lines[-1])):
        return NO_SEPARATOR
    # Under a header of one field, the commas of 1,5 and the spaces of dates and names are part of the cells.
    if best in (",", ALIGNED) and len(next(split(lines, best))[1]) == 1:
        if sum(best in line.strip() for line in lines) <= len(lines) / 2 and best == ALIGNED:
            return NO_SEPARATOR
        if all(_is_one_value(line.strip()) for line in lines[1:]):
            return NO_SEPARATOR
    return best


def _agreement(lines: Sequence[str], separator: str) -> float:
    if not any(separator in line for line in lines):
        return 0
    try:
        widths = [len(record) for _, record in split(lines, separator)]
    except csv.Error:
        return 0
    return max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)


def _has_other_separator(line: str) -> bool:
    words = re.sub('"[^"]*"', "", line).split()
    return any(re.search("[,;|]", word) and not is_number(word) for word in words[:_LINES_JUDGED])


def _is_one_value(line: str) -> bool:
    return is_number(line) or line.isalpha() or bool(re.fullmatch(r"[-/.0-9]{6,10} [0-9]+:[:.0-9]+", line))
