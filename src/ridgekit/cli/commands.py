"""The commands and their options. The work is imported only once a command runs."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from ridgekit.version import VERSION

Command = Callable[..., None]

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def offset_options(command: Command) -> Command:
    command = click.option("--exposure", metavar="COL", help="An offset by its logarithm, for a log link.")(
        command
    )
    return click.option("--offset", metavar="COL", help="Added to the linear predictor.")(command)


def reading_options(command: Command) -> Command:
    options = [
        click.option("--encoding", default="utf-8", metavar="NAME", help="Of a text file, if not UTF-8."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is unclear."),
        click.option(
            "--date-order",
            type=click.Choice(["dmy", "mdy", "ymd"]),
            help="What comes first, if it is unclear.",
        ),
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
        click.option("--na", multiple=True, metavar="TEXT", help="Another spelling of a missing value."),
    ]
    return _with_options(command, options)


def scoring_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        click.argument("model"),
        click.argument("table"),
        click.option(
            "-t",
            "--target",
            "targets",
            multiple=True,
            metavar="COL",
            help="The target, if it has another name here.",
        ),
        click.option("--weight", metavar="COL", help="The rows' weights."),
        offset_options,
        as_json,
        reading_options,
    ]
    return _with_options(command, options)


def _with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="ridgekit")
def ridgekit() -> None:
    """Ridge regression that tunes itself: bring a table and name a column."""


@ridgekit.command()
@click.argument("table")
@click.argument("more_targets", nargs=-1, metavar="")
@click.option(
    "-t", "--target", "targets", multiple=True, required=True, metavar="COL...", help="What to predict."
)
@click.option("-o", "--output", metavar="MODEL", help="Save the model here.")
@click.option("--report", metavar="PAGE.html", help="Write a page about the model.")
@as_json
@click.option("--drop", multiple=True, metavar="COL", help="Leave a column out.")
@click.option("--features", multiple=True, metavar="COL", help="Use only the columns named so.")
@click.option("--category", multiple=True, metavar="COL", help="Treat a column of codes as a category.")
@click.option("--task", type=click.Choice(["auto", "regression", "classification"]), default="auto")
@click.option(
    "--basis",
    default="auto",
    metavar="NAMES",
    help="linear, polynomial, spline, rbf, kernel or trees; or a,b to compare.",
)
@click.option(
    "--alpha",
    default="auto",
    metavar="VALUES",
    help="The penalty, values such as 0.1,1,10 to search, or 1se.",
)
@click.option(
    "--l1-ratio", metavar="VALUES", help="An elastic net: 1 for the lasso, values to search, or auto."
)
@click.option("--knots", type=int, metavar="COUNT", help="Of each curve, with --basis spline.")
@click.option(
    "--monotone", multiple=True, metavar="COL=1", help="Never fall with a column; with -1, never rise."
)
@click.option("--cv", default="auto", metavar="HOW", help="loo, gcv, evidence or a number of folds.")
@click.option(
    "--loss",
    default="squared",
    metavar="NAME",
    help="huber, poisson, gamma, tweedie:1.5, quantile:0.9, logistic or squared_hinge.",
)
@click.option(
    "--effort", type=click.Choice(["normal", "quick"]), default="normal", help="How much the default tries."
)
@click.option(
    "--threshold", default="0.5", metavar="P", help="Two classes: a probability, or a measure such as f1."
)
@click.option("--private", is_flag=True, help="Keep no training row in the model.")
@click.option("--weight", metavar="COL", help="The rows' weights.")
@click.option("--group", metavar="COL", help="Hold out whole groups of rows.")
@click.option("--time", metavar="COL", help="Predict later rows from earlier ones.")
@offset_options
@reading_options
@click.option("--memory", metavar="SIZE", help="A budget, such as 2GB. Larger files are streamed.")
@click.option("--device", metavar="NAME", help="cuda, to fit on a GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Fit Parquet files on this Dask cluster.")
def fit(**options: Any) -> None:
    """Fit and tune a model. TABLE is a file, a quoted glob, or - for standard input."""
    from ridgekit.cli.fitting import run_fit

    run_fit(**options)


@ridgekit.command()
@click.argument("model")
@click.argument("table")
@click.option(
    "-o", "--output", metavar="FILE", help="Write .csv, .tsv, .parquet or .xlsx, not standard output."
)
@click.option("--interval", type=float, metavar="LEVEL", help="Add bounds at a level such as 0.9.")
@click.option("--weight", metavar="COL", help="The rows' weights, if those are precisions, for the bounds.")
@click.option("--explain", is_flag=True, help="Add each column's contribution to the prediction.")
@click.option("--background", metavar="TABLE", help="Explain against these rows, not typical ones.")
@offset_options
@reading_options
def predict(**options: Any) -> None:
    """Write TABLE's rows with a prediction added to each."""
    from ridgekit.cli.using import run_predict

    run_predict(**options)


@ridgekit.command()
@scoring_options
def score(**options: Any) -> None:
    """Measure a model on rows whose target is known."""
    from ridgekit.cli.using import run_score

    run_score(**options)


@ridgekit.command()
@scoring_options
def check(**options: Any) -> None:
    """Show how TABLE differs from the training rows, and whether the stated error holds."""
    from ridgekit.cli.using import run_check

    run_check(**options)


@ridgekit.command()
@click.argument("model")
@click.option("--coefficients", is_flag=True, help="List the coefficients of a linear or polynomial model.")
@click.option("--effects", is_flag=True, help="List the curves of a spline model; in full with --json.")
@click.option("--report", metavar="PAGE.html", help="Write a page about the model.")
@as_json
def show(**options: Any) -> None:
    """Describe a saved model."""
    from ridgekit.cli.using import run_show

    run_show(**options)


@ridgekit.command()
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="FILE", help="A name that ends in .onnx or .sql.")
@click.option("--allow-rows", is_flag=True, help="Even if the model holds training rows.")
def export(**options: Any) -> None:
    """Write a saved model as an ONNX graph or an SQL query."""
    from ridgekit.cli.using import run_export

    run_export(**options)


@ridgekit.command()
@click.option("--report", metavar="PAGE.html", help="Write a page about the model.")
@click.pass_context
def demo(context: click.Context, report: str | None) -> None:
    """Fit the diabetes table that comes with scikit-learn."""
    from ridgekit.cli.demo import demo_table

    with demo_table() as path:
        click.echo(
            "Diabetes progression in 442 patients (Efron, Hastie, Johnstone and Tibshirani, 2004).", err=True
        )
        click.echo(f"$ ridgekit fit {path.name} --target progression\n", err=True)
        arguments = [str(path), "--target", "progression", *(["--report", report] if report else [])]
        with fit.make_context("fit", arguments, context) as inner:
            fit.invoke(inner)
