"""The `fit` command."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from ridgekit.bases.specs import Spline
from ridgekit.cli.outputs import check_outputs, print_json, print_notices
from ridgekit.data.offsets import Offset
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import FileParts
from ridgekit.errors import RidgekitError
from ridgekit.losses.loss import Loss
from ridgekit.losses.regression import Quantile
from ridgekit.losses.tweedie import Tweedie
from ridgekit.model.format.archive import save_model
from ridgekit.model.model import Model
from ridgekit.report import wording
from ridgekit.report.progress import progress_bar
from ridgekit.report.summary import summary_data, summary_text
from ridgekit.solvers.elastic.elastic_net import ElasticNet
from ridgekit.tables.reading.options import ReadOptions
from ridgekit.tables.reading.table import Table, open_table
from ridgekit.tuning.fit import fit
from ridgekit.tuning.settings import Settings

TASK_OF_LOSS = {"logistic": "classification", "squared_hinge": "classification", "squared": None}
LOSSES_WITH_A_NUMBER: dict[str, tuple[Callable[[float], Loss], float, str]] = {
    "quantile": (Quantile, 0.5, "quantile, written as quantile:0.9"),
    "tweedie": (Tweedie, 1.5, "power, written as tweedie:1.5"),
}


def run_fit(table: str, output: str | None, report: str | None, as_json: bool, **options: Any) -> None:
    reading = {name: options[name] for name in ("encoding", "decimal", "sheet", "na", "date_order")}
    opened = open_table(table, ReadOptions(**reading, text=options["category"]))
    check_outputs([output, report], opened.paths)
    model = _fitted(opened, options)
    if output is not None:
        save_model(model, output)
    if report is not None:
        from ridgekit.report.page import write_report

        write_report(model, report)
    if as_json:
        print_json(summary_data(model))
        print_notices(wording.notes(model))
    else:
        click.echo(summary_text(model))
    print_notices(f"Wrote {path}" for path in (output, report) if path is not None)


def _fitted(table: Table, options: dict[str, Any]) -> Model:
    targets = _columns(table, [*options["targets"], *options["more_targets"]])
    dropped = set(_columns(table, options["drop"]))
    if both := dropped.intersection(targets):
        raise RidgekitError(f"{both.pop()!r} is both a target and dropped; leave out one of the two")
    features = tuple(
        name for name in _columns(table, options["features"]) or table.names if name not in dropped
    )
    y = targets[0] if len(targets) == 1 else targets
    inputs = Inputs(table, y, options["weight"], options["group"], options["time"], features)
    inputs = inputs.with_offset(Offset.given(options["offset"], options["exposure"]))
    task = TASK_OF_LOSS.get(options["loss"], "regression") if options["task"] == "auto" else options["task"]
    with ExitStack() as stack:
        if options["scheduler"] is not None:
            from ridgekit.cli.cluster import on_cluster

            if options["na"] or options["category"]:
                raise RidgekitError(
                    "--scheduler takes the files' own types, so not --na or --category; "
                    "store those columns with nulls or as text"
                )
            found = FileParts.of(table, inputs)
            inputs = replace(
                found.inputs, X=stack.enter_context(on_cluster(options["scheduler"], table, found.columns))
            )
        progress = stack.enter_context(progress_bar(sys.stderr.isatty()))
        return fit(replace(_spec(table, options), progress=progress), inputs, task)  # type: ignore[arg-type]


def _columns(table: Table, names: Sequence[str]) -> list[str]:
    """A name that is no column's may be a list with commas."""
    found: list[str] = []
    for name in names:
        try:
            found.append(table.find(name))
        except RidgekitError:
            found += map(table.find, name.split(","))
    return list(dict.fromkeys(found))


def _spec(table: Table, options: dict[str, Any]) -> Settings:
    basis, alpha, cv, loss = (options[name] for name in ("basis", "alpha", "cv", "loss"))
    ratio = options["l1_ratio"]
    return Settings(
        basis=_bases(basis, options["knots"]),
        monotone=dict(_direction(table, text) for text in options["monotone"]) or None,
        alpha=_numbers("--alpha", alpha, "auto", "1se"),
        penalty=None if ratio is None else ElasticNet(_numbers("--l1-ratio", ratio, "auto")),
        cv=int(cv) if cv.isdecimal() else cv,
        loss=_loss(loss),
        effort=options["effort"],
        private=options["private"],
        threshold=_number_or_word(options["threshold"]),
        device=options["device"],
        memory=options["memory"],
    )


def _bases(text: str, knots: int | None) -> Any:
    if knots is not None and "spline" not in text.split(","):
        raise RidgekitError("--knots needs --basis spline")
    bases = [Spline(knots) if name == "spline" and knots is not None else name for name in text.split(",")]
    return bases if len(bases) > 1 else bases[0]


def _direction(table: Table, text: str) -> tuple[str, int]:
    name, _, sign = text.rpartition("=")
    if not name or sign not in ("1", "+1", "-1"):
        raise RidgekitError(f"--monotone takes a column and 1 or -1, as in price=-1, not {text!r}")
    return table.find(name), int(sign)


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _loss(text: str) -> Any:
    if (name := next(filter(text.startswith, LOSSES_WITH_A_NUMBER), None)) is None:
        return text
    kind, usual, example = LOSSES_WITH_A_NUMBER[name]
    try:
        number = usual if text == name else float(text.removeprefix(f"{name}:"))
    except ValueError:
        raise RidgekitError(f"--loss takes one {example}, not {text!r}") from None
    return kind(number)


def _numbers(option: str, text: str, *words: str) -> str | list[float]:
    try:
        return text if text in words else [float(part) for part in text.split(",")]
    except ValueError:
        raise RidgekitError(f"{option} takes numbers, such as 0.5, not {text!r}") from None
