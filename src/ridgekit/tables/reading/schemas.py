"""Matching columns: between the files of one table, and between a file and a fitted model."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl

from ridgekit.errors import RidgekitError, listed
from ridgekit.tables.reading.converting import FAMILY, NUMERIC
from ridgekit.tables.reading.spellings import folded
from ridgekit.tables.reading.table_parts import TablePart


def matched_names(names: Sequence[str], known: Collection[str]) -> list[str]:
    """`names`, each in its `known` spelling where that differs only by case or stray spaces."""
    present = set(names)
    absent = {folded(name): name for name in known if name not in present}
    if not absent:
        return list(names)
    rivals = Counter(folded(name) for name in names if name not in known)
    return [
        name if name in known or rivals[folded(name)] > 1 else absent.get(folded(name), name)
        for name in names
    ]


def shared_schema(parts: Sequence[TablePart]) -> tuple[list[list[str]], list[pl.DataType]]:
    """Each part's spelling of the first part's columns, and a type for each column that suits every part."""
    first = parts[0]
    dtypes = dict(first.schema)
    spellings = [list(first.schema)]
    for part in parts[1:]:
        own = dict(zip(matched_names(list(part.schema), first.schema), part.schema))
        if changed := sorted(own.keys() ^ dtypes.keys()):
            raise RidgekitError(
                f"{part.label} and {first.label} differ in the columns {listed(changed)}; "
                "give every file the same columns"
            )
        for name, dtype in dtypes.items():
            other = part.schema[own[name]]
            kinds = {_natural_type(dtype), _natural_type(other)}
            if pl.Null() not in (dtype, other) and len({FAMILY.get(kind or "", kind) for kind in kinds}) > 1:
                raise RidgekitError(
                    f"column {name!r} is {other} in {part.label} but {dtype} in the files before it; "
                    "give it one type in every file"
                )
            if dtype == pl.Null or _natural_type(other) in ("number", "datetime"):
                dtypes[name] = other
        spellings.append([own[name] for name in dtypes])
    return spellings, list(dtypes.values())


def kept_type(name: str, dtype: pl.DataType, asked: str | None) -> str | None:
    """The type of a column whose stored values serve as they are. None if it has to be typed as text."""
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise RidgekitError(f"column {name!r} holds {dtype.base_type()} values; leave it out with --drop")
    natural = _natural_type(dtype)
    if asked is None or natural is None:
        return natural
    if natural == "time" and asked in NUMERIC:
        return "number"  # a sheet's durations pass for times of day while they are all short
    if FAMILY.get(asked, asked) != FAMILY.get(natural, natural):
        return None
    return "number" if natural == "number" else asked


def _natural_type(dtype: pl.DataType) -> str | None:
    if dtype.is_integer():
        return "number" if dtype in (pl.UInt64, pl.Int128) else "integer"
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    kinds = ((pl.Boolean, "boolean"), (pl.Date, "date"), (pl.Datetime, "datetime"), (pl.Time, "time"))
    return next((kind for base, kind in kinds if dtype == base), None)
