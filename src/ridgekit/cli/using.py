"""The commands that use a saved model: `predict`, `score`, `check`, `show` and `export`."""

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from ridgekit.cli.outputs import check_outputs, print_json, print_notices
from ridgekit.data.frames import Frame, label_text
from ridgekit.data.offsets import Offset
from ridgekit.data.row_numbers import counting_from
from ridgekit.data.rows import Inputs
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array
from ridgekit.losses.classification import probabilities
from ridgekit.model.checking import checked
from ridgekit.model.evaluation import measured
from ridgekit.model.explained_rows import Explanation, explainer_for, explanation_of
from ridgekit.model.explanation import Explainer
from ridgekit.model.export import export_model
from ridgekit.model.format.archive import load_model
from ridgekit.model.model import Model
from ridgekit.model.novelty import NewRows, Novelties, novelty_notice
from ridgekit.model.predicting import columns_read, new_rows
from ridgekit.report import wording
from ridgekit.report.check import Check
from ridgekit.report.curves import effects_data, effects_text
from ridgekit.report.summary import aligned, summary_data, summary_text

if TYPE_CHECKING:
    import polars as pl

    from ridgekit.tables.reading.table import Table

ODD_ROWS = {
    "rows_without_target": "Left out {} without a target.",
    "rows_of_unseen_classes": "Counted as wrong: {} of a class unseen in training.",
}


def run_predict(
    model: str,
    table: str,
    output: str | None,
    interval: float | None,
    weight: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    explain: bool = False,
    background: str | None = None,
    **reading: Any,
) -> None:
    from ridgekit.tables.writing import text_separator, write_table

    if weight is not None and interval is None:
        raise RidgekitError("--weight sets the width of intervals; add --interval, or leave it out")
    if background is not None and not explain:
        raise RidgekitError("--background is what explanations are measured against; add --explain")
    loaded = load_model(model)
    opened = _opened(loaded, table, reading)
    usual = None if background is None else _opened(loaded, background, reading)
    check_outputs([output], [model, *opened.paths, *(usual.paths if usual else ())])
    explainer = explainer_for(loaded, usual) if explain else None
    given = _offset(loaded, opened, offset, exposure)
    weight = weight and opened.find(weight)
    # A refusal discards a file, but cannot take back what was printed.
    batches = opened.batches_with_cells(
        columns_read(loaded, weight, given),
        separator=text_separator(output),
        may_refuse_late=output is not None,
    )
    write_table(_predicted(loaded, batches, interval, weight, given, explainer), output, opened)
    print_notices(opened.notices)


def run_score(
    model: str,
    table: str,
    targets: tuple[str, ...],
    weight: str | None,
    offset: str | None,
    exposure: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    loaded = load_model(model)
    if not (names := list(targets or loaded.target.names or ())):
        raise RidgekitError("the model does not know its target's name; give it with --target")
    opened = _opened(loaded, table, reading)
    found = measured(
        loaded, Inputs(opened, names, weight).with_offset(_offset(loaded, opened, offset, exposure))
    )
    counts = {name: found.pop(name) for name in list(found) if name.startswith("rows")}
    by_target = {name: {key: np.atleast_1d(found[key])[k] for key in found} for k, name in enumerate(names)}
    if as_json:
        means = {key: float(np.mean(value)) for key, value in found.items()}
        each = {"targets": by_target} if len(names) > 1 else {}
        print_json({"task": loaded.target.task, **counts, **means, **each})
    else:
        rows = [
            [wording.printable(name), *(wording.number(value, 4) for value in values.values())]
            for name, values in by_target.items()
        ]
        lines = aligned([["target", *map(wording.MEASURES.__getitem__, found)], *rows])
        click.echo("\n".join([f"On {wording.counted(counts['rows'], 'row')}:", *lines]))
    print_notices(opened.notices)
    print_notices(
        notice.format(wording.counted(counts[key], "row"))
        for key, notice in ODD_ROWS.items()
        if counts.get(key)
    )


def run_check(
    model: str,
    table: str,
    targets: tuple[str, ...],
    weight: str | None,
    offset: str | None,
    exposure: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    loaded = load_model(model)
    opened = _opened(loaded, table, reading)
    inputs = Inputs(opened, list(targets) or None, weight).with_offset(Offset.given(offset, exposure))
    found = checked(loaded, inputs)
    if as_json:
        print_json(found)
    else:
        click.echo(Check(found))
    print_notices(opened.notices)


def run_show(model: str, coefficients: bool, effects: bool, report: str | None, as_json: bool) -> None:
    loaded = load_model(model)
    check_outputs([report], [model])
    if report is not None:
        from ridgekit.report.page import write_report

        write_report(loaded, report)
    if as_json:
        print_json(
            summary_data(loaded, coefficients) | ({"effects": effects_data(loaded)} if effects else {})
        )
    else:
        click.echo(
            summary_text(loaded, coefficients or None) + (f"\n\n{effects_text(loaded)}" if effects else "")
        )


def run_export(model: str, output: str, allow_rows: bool) -> None:
    check_outputs([output], [model])
    export_model(load_model(model), output, allow_rows)


def _opened(model: Model, table: str, reading: dict[str, Any]) -> "Table":
    from ridgekit.data.sources.parts import opened
    from ridgekit.tables.reading.options import ReadOptions

    return opened(table, model.column_formats, ReadOptions(**reading))


def _offset(model: Model, table: "Table", offset: str | None, exposure: str | None) -> Offset | None:
    fitted, given = model.target.offset, Offset.given(offset, exposure)
    if given is None and fitted is not None and fitted.column is None:
        raise RidgekitError(
            f"this model was fitted with an {fitted.role}; name its column with --{fitted.role}"
        )
    return (given := model.target.offset_for(given)) and given.in_file(table.find)


def _predicted(
    model: Model,
    batches: Iterator[tuple[Any, "pl.DataFrame"]],
    level: float | None,
    weight: str | None,
    offset: Offset | None,
    explainer: Explainer | None,
) -> Iterator[Any]:
    """Each batch's cells, with the results beside them."""
    import polars as pl

    novelties, first_row = Novelties(), 0
    for cells, typed in batches:
        with counting_from(first_row):
            rows = new_rows(model, typed, weight, typed=True, offset=offset)
        first_row += len(cells)
        added = _columns(model, rows, level)
        if explainer is not None:
            added |= _contributions(model, explanation_of(model, explainer, Frame(typed), rows))
        novelties += rows.novelties
        # An input that already has such a column, as an earlier output does, keeps it under a longer name.
        renamed = {
            name: _free_name(f"{name}_input", {*cells.columns, *added})
            for name in added
            if name in cells.columns
        }
        cells = cells.rename(renamed) if renamed else cells
        yield cells.hstack([pl.Series(name, values) for name, values in added.items()])
    print_notices([novelty_notice(novelties)] if novelties else [])


def _columns(model: Model, rows: NewRows, level: float | None) -> dict[str, Array]:
    target = model.target
    if target.classes is not None and level is None:
        logits = model.predictions(rows)
        names = [f"probability_{label_text(label)}" for label in target.classes.tolist()]
        return {"prediction": model.labels(logits).tolist()} | dict(zip(names, probabilities(logits).T))
    parts = {"prediction": model.predictions(rows)}
    if level is not None:
        parts["lower"], parts["upper"] = model.interval(rows, level, parts["prediction"])
    suffixes = [""] if target.count == 1 else [f"_{label}" for label in target.labels]
    return {
        name + suffix: values[:, k] for k, suffix in enumerate(suffixes) for name, values in parts.items()
    }


def _contributions(model: Model, explanation: Explanation) -> dict[str, Array]:
    values, bases = np.atleast_3d(explanation.values), explanation.base_values.reshape(-1, model.target.count)
    suffixes = [""] if model.target.count == 1 else [f"_{name}" for name in explanation.output_names or ()]
    columns: dict[str, Array] = {}
    for k, suffix in enumerate(suffixes):
        columns[f"base_value{suffix}"] = bases[:, k]
        for place, name in enumerate(explanation.feature_names):
            if name not in model.encoding.left_out:
                columns[_free_name(f"contribution_{name}{suffix}", columns)] = values[:, place, k]
    return columns


def _free_name(name: str, taken: Container[str]) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
