"""Splitting lines of text into fields, forgiving what people type, and finding the separator."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from ridgekit.tables.reading.options import MAX_LINE_CHARACTERS
from ridgekit.tables.reading.spellings import folded, is_number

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
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for record in reader:
        yield reader.line_num, record


def find_separator(lines: Sequence[str], known: Collection[str]) -> str:
    """The separator that gives the most lines the same number of fields."""
    if declared := re.fullmatch(r'"?sep=([,;|\t:])"?\s*', lines[0]):
        return declared[1]
    lines = [line for line in lines if line.strip()][:_LINES_JUDGED]
    shares = {separator: _agreement(lines, separator) for separator in _SEPARATORS}
    if shares[ALIGNED] and 2 * sum(map(_has_other_separator, lines)) > len(lines):
        shares[ALIGNED] = 0
    best = max(shares, key=shares.__getitem__)
    if not shares[best] or (shares[best] < 0.5 and (best == ALIGNED or best not in lines[0] + lines[-1])):
        return NO_SEPARATOR
    return NO_SEPARATOR if _is_one_column([line.strip() for line in lines], best, known) else best


def _is_one_column(lines: Sequence[str], separator: str, known: Collection[str]) -> bool:
    """Whether the commas or spaces of a file are part of its cells, as in 1,5 or New York."""
    header, *body = lines
    if separator not in (",", ALIGNED) or not body:
        return False
    if folded(header.strip('"')) in known:
        return not any(folded(cell) in known for line in body for cell in line.split(separator))
    if separator == ALIGNED and 2 * sum(len(line.split()) > 1 for line in body) < len(body):
        return True
    if separator == ALIGNED and " " not in header and all(line.replace(" ", "").isalpha() for line in lines):
        return True
    is_timestamp = re.compile(r"[-/.0-9]{6,10} [0-9]+:[:.0-9]+").fullmatch
    return separator not in header and all(is_number(line) or is_timestamp(line) for line in body)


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
