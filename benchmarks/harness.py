"""Registering jobs, timing them, and the data that they share."""

import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

JOBS: dict[str, Callable[[], str]] = {}
TABLES = Path(os.environ.get("RIDGEKIT_TABLES", Path(__file__).parents[2] / "shared" / "data" / "tables"))
SECONDS_PER_TIMING, MOST_REPEATS = 2.0, 300
# Lets the threads of the previous contender stop spinning.
PAUSE = 0.3


def job(name, *arguments):
    def register(function):
        JOBS[name] = partial(function, *arguments)
        return function

    return register


def timed(function):
    """The best time of as many runs as fit in two seconds, and the result.

    A run under 5 s is made twice at least.
    """
    time.sleep(PAUSE)
    times = []
    while not times or (
        len(times) < MOST_REPEATS and sum(times) < (5 if len(times) < 2 else SECONDS_PER_TIMING)
    ):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def fastest(**peers):
    """The name, time and result of the fastest."""
    return min(((name, *timed(function)) for name, function in peers.items()), key=lambda peer: peer[1])


def duration(seconds):
    return (
        f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.3g} µs"
    )


def against(ours, peer, theirs):
    return f"{duration(ours)}, {peer} {duration(theirs)}, {theirs / ours:.3g}× as fast"


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def regression(rows, columns, targets=None, dtype=np.float64, noise=3.0):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), dtype=dtype)
    y = X @ random.standard_normal((columns, targets or 1), dtype=dtype) / columns**0.5
    y += noise * random.standard_normal(y.shape, dtype=dtype)
    return X, y if targets else y[:, 0]


def waves(rows, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 12), dtype=np.float32)
    y = np.sin(X[:, 0] * X[:, 1]) + np.abs(X[:, 2]) + np.cos(X[:, 3] + X[:, 4]) * X[:, 5]
    return X, y + 0.3 * random.standard_normal(rows, dtype=np.float32)


def real_table(name, train):
    """Shuffled training and test rows of a table whose target is `y`."""
    frame = pd.read_csv(TABLES / f"{name}.csv.gz").sample(frac=1, random_state=0)
    y, train = frame.pop("y").to_numpy(), round(train * len(frame)) if train < 1 else train
    return frame.to_numpy()[:train], y[:train], frame.to_numpy()[train:], y[train:]


def rmse(model, X, y):
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
