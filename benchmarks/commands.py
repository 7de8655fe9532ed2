"""The command line, as whole processes."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import TABLES, against, duration, job, regression, timed

RIDGEKIT = str(Path(sys.executable).with_name("ridgekit"))
FIT = """import pickle, sys, numpy, pandas
from sklearn.linear_model import RidgeCV
table = pandas.read_csv(sys.argv[1])
model = RidgeCV(numpy.logspace(-1, 6, 30)).fit(table.drop(columns="y"), table.y)
pickle.dump(model, open(sys.argv[2], "wb"))"""
OPEN = """import pickle, sys, polars
table, model = polars.read_csv(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
"""
PREDICT = OPEN + 'table.with_columns(prediction=model.predict(table.drop("y"))).write_csv(sys.argv[3])'
SCORE = OPEN + 'print(model.score(table.drop("y"), table["y"]))'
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


def commands(rows, columns):
    with csv_file(rows, columns) as (table, model, output):
        pickled, ours = model.with_name("pickled"), partial(seconds, RIDGEKIT)

        def script(text, *arguments):
            return seconds(sys.executable, "-c", text, *arguments)

        fitting = ours("fit", table, "--target", "y", "--basis", "linear", "-o", model)
        lines = [f"fit {against(fitting, 'pandas and RidgeCV', script(FIT, table, pickled))}"]
        predicting = ours("predict", model, table, "-o", output)
        scoring = ours("score", model, table)
        lines += [
            f"predict {against(predicting, 'polars and RidgeCV', script(PREDICT, table, pickled, output))}",
            f"a copy by polars {duration(script(COPY, table, output))}",
            f"--interval {duration(ours('predict', model, table, '-o', output, '--interval', '0.9'))}",
            f"score {against(scoring, 'polars and RidgeCV', script(SCORE, table, pickled))}",
            f"show {duration(ours('show', model))}",
            f"show --report {duration(ours('show', model, '--report', output.with_name('page.html')))}",
        ]
        return "; ".join(lines)


for shape in ((100, 20), (10_000, 20), (1_000_000, 20), (10_000, 2000)):
    job("each command, linear basis, {:,} × {:,} CSV".format(*shape), *shape)(commands)


@job("the report, 5,000 rows of kin8nm")
def report():
    with tempfile.TemporaryDirectory() as folder:
        pl.read_csv(TABLES / "kin8nm.csv.gz")[:5000].write_csv(table := Path(folder, "t.csv"))
        plain = seconds(RIDGEKIT, "fit", table, "--target", "y")
        added = (
            seconds(RIDGEKIT, "fit", table, "--target", "y", "--report", Path(folder, "page.html")) - plain
        )
    return f"adds {duration(added)} to {duration(plain)}"
