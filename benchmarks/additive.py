"""Additive models beside mgcv. It needs R with mgcv: `Rscript` on the path, or named by $RSCRIPT."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import against, job, timed

import ridgekit as rk

SEEDS = 20
SHAPES = {
    "Gu and Wahba's example": (
        2.0,
        np.random.Generator.uniform,
        [
            lambda x: 2 * np.sin(np.pi * x),
            lambda x: np.exp(2 * x),
            lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
            lambda x: 0 * x,
        ],
    ),
    "a kink, a threshold, a line and a wave": (
        1.0,
        np.random.Generator.uniform,
        [
            lambda x: 4 * np.abs(x - 0.4),
            lambda x: np.tanh(12 * (x - 0.6)),
            lambda x: 2 * x,
            lambda x: np.sin(4 * np.pi * x),
        ],
    ),
    "skewed columns": (
        0.5,
        lambda random, size: random.lognormal(0, 0.6, size),
        [np.log, lambda x: 3 * x / (1 + x), lambda x: 2 * np.exp(-2 * (x - 1) ** 2), lambda x: 0 * x],
    ),
}
FIT = """
suppressMessages(library(mgcv))
size <- as.integer(commandArgs(TRUE)[1:3])
tables <- array(readBin("tables", "double", prod(size)), size)
formula <- reformulate(sprintf("s(X%d)", 2:size[1]), "X1")
fitted <- apply(tables, 3, function(rows) {
    table <- data.frame(t(rows))
    seconds <- system.time(model <- {call})[["elapsed"]]
    c(seconds, fitted(model))
})
writeBin(c(fitted), "fitted")
"""


def mgcv(call, tables):
    """The seconds that each fit took, and its fitted values."""
    stacked = np.array([np.column_stack([y, X]) for X, y, _ in tables])
    with tempfile.TemporaryDirectory() as folder:
        stacked.tofile(Path(folder, "tables"))
        Path(folder, "fit.R").write_text(FIT.replace("{call}", call))
        command = [os.environ.get("RSCRIPT", "Rscript"), "fit.R", *map(str, stacked.shape[::-1])]
        subprocess.run(command, cwd=folder, check=True)
        found = np.fromfile(Path(folder, "fitted")).reshape(len(tables), -1)
    return found[:, 0], found[:, 1:]


def table(shape, seed, rows=400, columns=4):
    noise, draw, curves = SHAPES[shape]
    random = np.random.default_rng(seed)
    X = draw(random, size=(rows, columns))
    truth = sum(curves[place % len(curves)](x) for place, x in enumerate(X.T))
    return X, truth + noise * random.standard_normal(rows), truth


def miss(fitted, tables):
    return np.mean([np.sqrt(np.mean((one - truth) ** 2)) for one, (*_, truth) in zip(fitted, tables)])


def coverage(model, X, curves):
    """The share of rows at which a band holds the true curve, which is centred as the effect is."""
    inside = []
    for effect, x, curve in zip(model.effects().values(), X.T, curves):
        low, high = (np.interp(x, effect.grid, side) for side in (effect.low, effect.high))
        truth = curve(x) - curve(x).mean()
        inside.append((low <= truth) & (truth <= high))
    return np.mean(inside)


def accuracy(shape):
    tables = [table(shape, seed) for seed in range(SEEDS)]
    fits = [(rk.RidgeRegressor("spline").fit(X, y), X) for X, y, _ in tables]
    ours = miss([model.predict(X) for model, X in fits], tables)
    theirs = miss(mgcv('gam(formula, data=table, method="REML")', tables)[1], tables)
    covered = np.mean([coverage(model, X, SHAPES[shape][2]) for model, X in fits])
    return f"RMSE to the truth {ours:.3f}, mgcv's REML {theirs:.3f}; 95% bands cover {covered:.1%}"


for name in SHAPES:
    job(f"{name}, 400 rows, {SEEDS} seeds", name)(accuracy)


@job("additive model, 100,000 × 10")
def large():
    X, y, _ = rows = table("Gu and Wahba's example", 0, 100_000, 10)
    ours, model = timed(lambda: rk.RidgeRegressor("spline").fit(X, y))
    seconds, fitted = mgcv(f"bam(formula, data=table, discrete=TRUE, nthreads={os.cpu_count()})", [rows] * 3)
    misses = f"{miss([model.predict(X)], [rows]):.3f} against {miss(fitted, [rows]):.3f}"
    return f"{against(ours, 'bam', seconds.min())}; RMSE to the truth {misses}"
