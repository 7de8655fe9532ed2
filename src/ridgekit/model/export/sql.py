"""A model as one SQL query, in what SQLite and DuckDB have in common."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgekit.data.frames import label_text
from ridgekit.errors import RidgekitError, listed
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.model.export.graph import Columns, Graph, Operand, Spellings
from ridgekit.model.export.prediction import FORMULAS, outputs_of
from ridgekit.model.export.sql_text import INDENT, Expression, number, quoted, select
from ridgekit.model.model import Model

# A NULL in the first operand stays one.
TEMPLATES = {
    "Add": "({0} + {1})",
    "Sub": "({0} - {1})",
    "Mul": "({0} * {1})",
    "Div": "({0} / {1})",
    "Neg": "(-{0})",
    "Reciprocal": "(1e0 / {0})",
    "Max": "CASE WHEN {0} < {1} THEN {1} ELSE {0} END",
    "Min": "CASE WHEN {0} > {1} THEN {1} ELSE {0} END",
    "Less": "CAST({0} < {1} AS INTEGER)",
    "Greater": "CAST({0} > {1} AS INTEGER)",
    "Exp": "EXP({0})",
    "Log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "Sin": "SIN({0})",
    "Floor": "FLOOR({0})",
}
FOLDED: dict[str, Any] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}
# SQLite limits the depth of an expression, and a sum is as deep as it is long.
TERMS_IN_BRACKETS = 100


@dataclass(frozen=True)
class Lookup:
    """A number for each place. Arithmetic on these is done at once, so a category is one CASE."""

    place: Expression
    values: Floats


Cell = Expression | Lookup | float


def query(model: Model) -> str:
    if others := [one for one in model.predictor.members if type(one.features) not in FORMULAS]:
        raise RidgekitError(
            f"SQL takes linear, polynomial and spline models, but this one has "
            f"{others[0].basis.name!r} features; export it as .onnx, or fit it with one of those bases"
        )
    if any(fit.predictor.repeats for fit in model.fits):
        raise RidgekitError(
            "this model recognises training rows that come again, which SQL cannot; export it as .onnx, "
            "or fit it with private=True (--private)"
        )
    found, target = outputs_of(graph := SqlGraph(), model, FORMULAS), model.target
    names, cells = ["prediction"], found.prediction.handle
    if found.probabilities is not None and target.classes is not None:
        labels = target.classes.tolist()
        names += [f"probability_{label_text(label)}" for label in labels]
        cells = [_case(_part(cells[0]), enumerate(map(_label, labels)), "NULL"), *found.probabilities.handle]
    elif target.count > 1:
        names = [f"prediction_{label}" for label in target.labels]
    written = [name if name == "prediction" else quoted(name, '"') for name in names]
    counts = Counter(name.lower() for name in graph.inputs)
    if alike := [name for name in sorted(graph.inputs) if counts[name.lower()] > 1]:
        raise RidgekitError(f"SQL cannot tell the columns {listed(alike)} apart; rename one and fit again")
    return select({name: _made("{0}", cell) for name, cell in zip(written, cells)}, graph.inputs)


class SqlGraph(Graph):
    """A handle is a list of cells, one for each column."""

    def __init__(self) -> None:
        self.inputs: set[str] = set()

    def numbers(self, names: Sequence[str], fill: Floats) -> tuple[Columns, Columns]:
        # SQLite casts any text to 0, so the letters are looked at first. Unknown ones give NULL.
        text = "LTRIM(COALESCE(NULLIF(LOWER(CAST({0} AS TEXT)), ''), 'nan'), '0123456789.e+- ')"
        value = (
            f"CASE {text} WHEN '' THEN CAST({{0}} AS DOUBLE PRECISION) WHEN 'true' THEN 1 "
            "WHEN 'false' THEN 0 WHEN 'nan' THEN {1} WHEN 'na' THEN {1} END"
        )
        given = list(map(self._input, names))
        gaps = (_made(f"CAST({text} IN ('nan', 'na') AS INTEGER)", one) for one in given)
        return self._columns(_made(value, *pair) for pair in zip(given, fill.tolist())), self._columns(gaps)

    def date(self, name: str) -> Columns:
        given = _made("NULLIF(CAST({0} AS TEXT), '')", self._input(name))
        text = _made(
            "CASE WHEN {0} IS NULL THEN '1970-01-01' WHEN {0} LIKE '____-__-__%' THEN RTRIM({0}, 'Z') "
            "WHEN {0} LIKE '__:__%' THEN '1970-01-01 ' || {0} END",
            given,
        )
        after = _made("SUBSTR({0}, 12)", text)
        zone = _made("LTRIM({0}, '0123456789:.')", after)
        clock = _made("SUBSTR({0}, 1, LENGTH({0}) - LENGTH({1}))", after, zone)
        sign = _made("CASE WHEN {0} LIKE '-%' THEN -1 ELSE 1 END", zone)
        seconds = self._fields(clock, (1, 2), (4, 2), (7, 12)) @ np.array([[3600], [60], [1]])
        ahead = self._fields(zone, (2, 2), (5, 2)) @ np.array([[3600], [60]]) * self._columns([sign])
        gap = self._columns([_made("CAST({0} IS NULL AS INTEGER)", given)])
        return self.joined([self._fields(text, (1, 4), (6, 2), (9, 2)), seconds - ahead, gap])

    def level(self, name: str, spellings: Spellings) -> Expression:
        text = _made("COALESCE(CAST({0} AS TEXT), '')", self._input(name))
        loose, exact = (
            [(quoted(one, "'"), str(place)) for one, place in found.items()]
            for found in (spellings.loose, spellings.exact)
        )
        otherwise = _case(_made("LOWER(TRIM({0}))", text), loose, str(spellings.unseen))
        return replace(_case(text, exact, otherwise), is_repeated=True)

    def piece(self, column: Columns, knots: Floats) -> Expression:
        tests = " ".join(f"WHEN {{0}} <= {number(knot)} THEN {k}" for k, knot in enumerate([*knots, np.inf]))
        return _made(f"CASE {tests} END", *column.handle, is_repeated=True)

    def looked_up(self, place: Any, table: Floats) -> Columns:
        return self._columns(_lookup(place, values) for values in table.T)

    def joined(self, parts: Sequence[Columns]) -> Columns:
        return self._columns(cell for part in parts for cell in part.handle)

    def applied(self, operation: str, *operands: Operand) -> list[Cell]:
        cells = (
            one.handle if isinstance(one, Columns) else np.asarray(one, float).tolist() for one in operands
        )
        return [_applied(operation, *row) for row in np.broadcast(*(np.array(one, object) for one in cells))]

    def product(self, columns: Columns, matrix: Floats) -> list[Cell]:
        return [
            _sum([_applied("Mul", cell, factor) for cell, factor in zip(columns.handle, factors) if factor])
            for factors in matrix.T.astype(float).tolist()
        ]

    def taken(self, columns: Columns, places: Indices) -> list[Cell]:
        return [columns.handle[place] for place in places]

    def _input(self, name: str) -> str:
        # SQLite takes an unknown name in quotes for a text, unless it is qualified.
        self.inputs.add(name)
        return "input." + quoted(name, '"')

    def _columns(self, cells: Iterable[Cell]) -> Columns:
        return Columns(self, handle := list(cells), len(handle))

    def _fields(self, text: Expression, *spans: tuple[int, int]) -> Columns:
        template = "CAST('0' || SUBSTR({0}, {1}, {2}) AS DOUBLE PRECISION)"
        return self._columns(_made(template, text, str(start), str(length)) for start, length in spans)


def _made(template: str, *parts: Cell | str, **flags: bool) -> Expression:
    return Expression(template, tuple(map(_part, parts)), **flags)


def _part(cell: Cell | str) -> Expression | str:
    if isinstance(cell, Lookup):
        usual = Counter(cell.values.tolist()).most_common(1)[0][0]
        others = [(place, number(cell.values[place])) for place in np.flatnonzero(cell.values != usual)]
        return _case(cell.place, others, number(usual))
    return cell if isinstance(cell, Expression | str) else number(cell)


def _case(subject: Expression | str, branches: Iterable[tuple[Any, str]], otherwise: Any) -> Expression:
    tests = " ".join(f"WHEN {when} THEN {then}" for when, then in branches)
    return _made("CASE {0} {1} ELSE {2} END", subject, tests, otherwise) if tests else _made("{0}", otherwise)


def _lookup(place: Expression, values: Floats) -> Cell:
    return Lookup(place, values) if np.ptp(values) else float(values[0])


def _applied(operation: str, *cells: Cell) -> Cell:
    places = {cell.place for cell in cells if isinstance(cell, Lookup)}
    if operation in FOLDED and len(places) <= 1 and not any(isinstance(cell, Expression) for cell in cells):
        values = FOLDED[operation](*(cell.values if isinstance(cell, Lookup) else cell for cell in cells))
        return _lookup(places.pop(), values) if places else float(values)
    if isinstance(last := cells[-1], float) and last == {"Add": 0, "Sub": 0, "Mul": 1}.get(operation):
        return cells[0]
    return _made(TEMPLATES[operation], *cells, is_cheap=operation == "Mul")


def _sum(cells: list[Cell]) -> Cell:
    by_place: dict[Expression | None, Any] = {}
    for cell in cells:
        if not isinstance(cell, Expression):
            key = cell.place if isinstance(cell, Lookup) else None
            by_place[key] = _applied("Add", cell, by_place.get(key, 0.0))
    terms = [*(cell for cell in cells if isinstance(cell, Expression)), *by_place.values()]
    while len(terms) > 1:
        groups = (terms[start:][:TERMS_IN_BRACKETS] for start in range(0, len(terms), TERMS_IN_BRACKETS))
        terms = [
            _made(f"({f'{INDENT}  + '.join(f'{{{k}}}' for k in range(len(one)))})", *one) for one in groups
        ]
    return terms[0] if terms else 0.0


def _label(label: Any) -> str:
    return str(label).upper() if isinstance(label, int | float) else quoted(label_text(label), "'")
