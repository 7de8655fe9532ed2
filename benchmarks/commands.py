"""The command line, as whole processes."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from harness import TABLES, against, duration, job, regression, timed

RIDGEKIT = str(Path(sys.executable).with_name("ridgekit"))
SCRIPT = """import sys, numpy, pandas
from sklearn.linear_model import RidgeCV
table = pandas.read_csv(sys.argv[1])
RidgeCV(numpy.logspace(-1, 6, 30)).fit(table.drop(columns="y"), table.y)"""
COPY = "import sys, polars; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"


def seconds(*command):
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


@contextmanager
def csv_file(rows, columns):
    X, y = regression(rows, columns)
    names = [*(f"x{k}" for k in range(columns)), "y"]
    with tempfile.TemporaryDirectory() as folder:
        pl.from_numpy(np.c_[X, y + np.sin(2 * X[:, 0])], names).write_csv(
            Path(folder, "t.csv"), float_precision=6
        )
        yield Path(folder, "t.csv"), Path(folder, "model"), Path(folder, "out.csv")


@job("--help")
def start_up():
    return against(seconds(RIDGEKIT, "--help"), "import numpy", seconds(sys.executable, "-c", "import numpy"))


@job("fit, default basis, 1,000 × 20 CSV")
def small_fit():
    with csv_file(1000, 20) as (table, model, _):
        return duration(seconds(RIDGEKIT, "fit", table, "--target", "y", "-o", model))


@job("fit, predict and score, linear basis, 1,000,000 × 20 CSV")
def large_fit():
    with csv_file(1_000_000, 20) as (table, model, output):
        ours = seconds(RIDGEKIT, "fit", table, "--target", "y", "--basis", "linear", "-o", model)
        fitting = against(ours, "pandas and RidgeCV", seconds(sys.executable, "-c", SCRIPT, table))
        copying = seconds(sys.executable, "-c", COPY, table, output)
        predicting = against(
            seconds(RIDGEKIT, "predict", model, table, "-o", output), "a copy by polars", copying
        )
        return (
            f"fit {fitting}; predict {predicting}; score {duration(seconds(RIDGEKIT, 'score', model, table))}"
        )


@job("the report, 5,000 rows of kin8nm")
def report():
    with tempfile.TemporaryDirectory() as folder:
        pl.read_csv(TABLES / "kin8nm.csv.gz")[:5000].write_csv(table := Path(folder, "t.csv"))
        plain = seconds(RIDGEKIT, "fit", table, "--target", "y")
        added = (
            seconds(RIDGEKIT, "fit", table, "--target", "y", "--report", Path(folder, "page.html")) - plain
        )
    return f"adds {duration(added)} to {duration(plain)}"
