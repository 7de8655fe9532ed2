"""Counting what the cells of each column look like, one block at a time."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from itertools import islice

import polars as pl

from ridgekit.tables.reading import spellings as spelt
from ridgekit.tables.reading.dates import parse_moments

MAX_LEVELS = 20_000
MAX_SUFFIXES = 20
DISTINCT = {"column": pl.String, "cell": pl.String, "len": pl.Int64}
_GROUPED_INTEGER = "^[^.,]*(?:(?:,[0-9]{2,3}){2,}|(?:[.][0-9]{3}){2,})[^.,0-9]*$"


class Look(StrEnum):
    MISSING = auto()
    INTEGER = auto()
    CODE = auto()  # digits that a number would not keep: leading zeros, or too many
    POINT = auto()  # 1.5 or 1,200.5
    COMMA = auto()  # 1,5 or 1.200,5
    POINT_OR_GROUP = auto()  # 1.200
    COMMA_OR_GROUP = auto()  # 1,200
    FLOAT = auto()  # 1e5 or inf
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    YEAR_FIRST = auto()  # 98-01-31
    TIME = auto()
    BOOLEAN = auto()
    WORD = auto()


FRACTIONS = {Look.POINT, Look.COMMA, Look.POINT_OR_GROUP, Look.COMMA_OR_GROUP, Look.FLOAT}
NUMBERS = FRACTIONS | {Look.INTEGER, Look.CODE}
MARKS = {".": Look.POINT, ",": Look.COMMA}
DATES = {Look.DATE, Look.DAY_FIRST, Look.MONTH_FIRST, Look.EITHER_FIRST, Look.YEAR_FIRST}


@dataclass
class Tally:
    """What has been seen of one column."""

    counts: Counter[Look] = field(default_factory=Counter)
    examples: dict[Look, str] = field(default_factory=dict)
    levels: Counter[str] = field(default_factory=Counter)  # of the cells that are not plainly numbers
    numbers: set[str] = field(default_factory=set)  # the first few
    missing: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)  # "" stands for numbers without one
    decorated: bool = False  # some number needs more than a cast
    has_fraction: bool = False  # beyond doubt, which 1.200 is not
    has_clock: bool = False
    has_year_last: bool = False  # some date cannot start with its year
    suffixes: set[str] = field(default_factory=set)  # of words such as "5 kg": a few of the endings,
    amounts: "Tally | None" = None  # and what comes before the endings

    def merge(self, other: "Tally") -> "Tally":
        ours, theirs = self.amounts, other.amounts
        return Tally(
            self.counts + other.counts,
            other.examples | self.examples,
            self.levels + other.levels if len(self.levels) < MAX_LEVELS else self.levels,
            self.numbers | other.numbers,
            self.missing | other.missing,
            self.units | other.units,
            self.decorated or other.decorated,
            self.has_fraction or other.has_fraction,
            self.has_clock or other.has_clock,
            self.has_year_last or other.has_year_last,
            self.suffixes | other.suffixes,
            ours.merge(theirs) if ours and theirs else ours or theirs,
        )

    def count(self, looks: Iterable[Look]) -> int:
        return sum(self.counts[look] for look in looks)

    def example(self, looks: Collection[Look]) -> str:
        return next((cell for look, cell in self.examples.items() if look in looks), "")

    @property
    def filled(self) -> int:
        return self.counts.total() - self.counts[Look.MISSING]


def tally_block(block: pl.DataFrame, tallies: dict[str, Tally], na: Collection[str], decimal: str) -> None:
    """Add a block to the tallies. Its columns are text, or numbers already parsed with that decimal mark."""
    texts = []
    for column in block.iter_columns():
        if column.dtype == pl.String:
            texts.append(column)
        elif filled := len(column) - column.null_count():
            tally = tallies[column.name]
            look = Look.INTEGER if column.dtype.is_integer() else MARKS[decimal]
            tally.counts[look] += filled
            tally.has_fraction |= look is not Look.INTEGER
            if look not in tally.examples:
                tally.examples[look] = str(
                    (column.drop_nulls() if column.has_nulls() else column)[0]
                ).replace(".", decimal)
            tally.units.add("")
    if not texts:
        return
    # One long frame of distinct cells keeps the number of polars calls the same for any number of columns.
    cells = pl.DataFrame(texts).unpivot(variable_name="column", value_name="cell").drop_nulls()
    cells = cells.group_by("column", spelt.trimmed(pl.col("cell")), maintain_order=True).len()
    tally_distinct(cells, tallies, na)


def tally_distinct(cells: pl.DataFrame, tallies: dict[str, Tally], na: Collection[str]) -> None:
    """Add rows of a `column`, a trimmed `cell`, and the `len` that says how often it occurs."""
    cells = _with_dates(_with_looks(cells, na))
    _count(cells, tallies)
    quantities = cells.filter(pl.col("look") == Look.WORD.value, pl.col("cell").str.contains(spelt.QUANTITY))
    if len(quantities):
        parts = quantities["cell"].str.extract_groups(spelt.QUANTITY).struct.unnest()
        quantities = quantities.with_columns(cell=parts["1"].str.strip_chars(), suffix=parts["2"])
        amounts = {}
        suffixes = pl.col("suffix").unique(maintain_order=True).head(MAX_SUFFIXES)
        for key, found in quantities.group_by("column").agg(suffixes).iter_rows():
            tallies[key].suffixes.update(found)
            amounts[key] = tallies[key].amounts = tallies[key].amounts or Tally()
        _count(_with_looks(quantities, na), amounts)


def with_gaps(tally: Tally, gaps: set[str], na: Collection[str]) -> Tally:
    """The tally that the column would have if these cells, none of which is a plain number, were missing."""
    rows = [("", cell, count) for cell, count in tally.levels.items() if cell not in gaps]
    others = {"": Tally()}
    tally_distinct(pl.DataFrame(rows, DISTINCT, orient="row"), others, na)
    counts = Counter({look: tally.counts[look] for look in NUMBERS})
    numbers = replace(tally, counts=counts, levels=Counter(), suffixes=set(), amounts=None)
    return replace(numbers, missing=tally.missing | gaps).merge(others[""])


def tally_of_words(cells: Counter[str], na: Collection[str]) -> Tally:
    """Of trimmed cells that are known to make a category."""
    missing = {cell for cell in cells if cell.lower() in spelt.MISSING_AMONG_VALUES or cell in na}
    gaps = sum(cells[cell] for cell in missing)
    counts = Counter({Look.MISSING: gaps, Look.WORD: cells.total() - gaps})
    return Tally(counts, levels=Counter(dict(islice(cells.items(), MAX_LEVELS))), missing=missing)


def _count(cells: pl.DataFrame, tallies: dict[str, Tally]) -> None:
    cell = pl.col("cell")
    # A bare zero goes with any unit.
    unit = pl.when(cell != "0").then(cell.str.extract(f"({spelt.UNIT})").fill_null(""))
    groups = cells.group_by("column", "look", unit.alias("unit"), maintain_order=True).agg(
        pl.col("len").sum().alias("count"),
        cell.cast(pl.Float64, strict=False).is_null().any().alias("decorated"),
        (~cell.str.contains(_GROUPED_INTEGER)).any().alias("has_fraction"),
        pl.col("has_clock", "has_year_last").any(),
        cell.head(MAX_LEVELS),
        pl.col("len").head(MAX_LEVELS),
    )
    for row in groups.iter_rows():
        key, name, unit_text, count, decorated, has_fraction, has_clock, has_year_last, levels, sizes = row
        tally, look = tallies[key], Look(name)
        tally.counts[look] += count
        tally.examples.setdefault(look, levels[0])
        tally.has_clock |= has_clock
        tally.has_year_last |= has_year_last and look in DATES
        if look is Look.MISSING:
            tally.missing.update(levels)
        if look in NUMBERS:
            tally.decorated |= decorated
            tally.has_fraction |= look is Look.FLOAT or (has_fraction and look in MARKS.values())
            tally.numbers.update(levels[:3])
            tally.units |= {unit_text} - {None}
        elif len(tally.levels) < MAX_LEVELS:
            tally.levels.update(dict(zip(levels, sizes)))


def _with_looks(cells: pl.DataFrame, na: Collection[str]) -> pl.DataFrame:
    cell, point, comma, lower = pl.col("cell"), pl.col("point"), pl.col("comma"), pl.col("lower")
    too_long = cell.str.contains("^-?[0-9]{19,}$") & cell.cast(pl.Int64, strict=False).is_null()
    tests = {
        Look.MISSING: lower.is_in(spelt.MISSING_AMONG_VALUES) | cell.is_in(list(na)),
        Look.CODE: cell.str.contains(spelt.whole(spelt.LEADING_ZERO)) | too_long,
        Look.POINT: point & ~comma,
        Look.COMMA: comma & ~point,
        Look.POINT_OR_GROUP: point & cell.str.contains(".", literal=True),
        Look.COMMA_OR_GROUP: point & cell.str.contains(",", literal=True),
        Look.FLOAT: (point & lower.str.contains("[0-9]e[^u]|[0-9]{19}.|[^-][0-9]{19}"))
        | cell.str.contains(spelt.whole(spelt.INFINITY)),
        Look.INTEGER: point,
        Look.BOOLEAN: lower.is_in(["true", "false"]),
        Look.DATE: cell.str.contains(spelt.whole(spelt.MOMENT)),
    }
    cells = cells.with_columns(
        point=cell.str.contains(spelt.whole(spelt.NUMBER["."])),
        comma=cell.str.contains(spelt.whole(spelt.NUMBER[","])),
        lower=cell.str.to_lowercase(),
    )
    return cells.select(
        "column", "cell", "len", look=_first_that_holds(tests), has_clock=False, has_year_last=False
    )


def _with_dates(cells: pl.DataFrame) -> pl.DataFrame:
    """Tell the cells that are shaped like a date or a time apart, by parsing them."""
    shaped = cells["look"] == Look.DATE.value
    if not shaped.any():
        return cells
    dmy, mdy, time = pl.col("dmy"), pl.col("mdy"), pl.col("time")
    dates = cells.filter(shaped).drop("has_clock")
    dates = dates.hstack(parse_moments(dates["cell"]))
    tests = {
        Look.WORD: pl.col("has_clock") & time.is_null(),
        Look.TIME: ~pl.col("has_day"),
        Look.DATE: dmy == mdy,
        Look.EITHER_FIRST: dmy != mdy,
        Look.DAY_FIRST: dmy.is_not_null(),
        Look.MONTH_FIRST: mdy.is_not_null(),
        Look.YEAR_FIRST: pl.col("ymd").is_not_null(),
    }
    dates = dates.with_columns(
        look=_first_that_holds(tests),
        has_clock=((time.cast(pl.Int64) > 0) | (pl.col("offset").cast(pl.Int64) != 0)).fill_null(False),
        has_year_last=pl.col("ymd").is_null(),
    )
    return pl.concat([cells.filter(~shaped), dates.select(cells.columns)])


def _first_that_holds(tests: dict[Look, pl.Expr]) -> pl.Expr:
    found = [pl.when(test).then(pl.lit(look.value)) for look, test in tests.items()]
    return pl.coalesce(*found, pl.lit(Look.WORD.value))
