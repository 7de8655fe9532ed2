"""Many rows: Nyström kernels, files beyond memory, and Dask."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import TABLES, against, duration, job, peak_bytes, real_table, rmse, timed, waves
from kernels import beside, catboost
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import ridgekit as rk

FILE_ROWS, FILE_COLUMNS, FILE_COUNT = 2_000_000, 20, 32
READ_ONLY = """import sys, glob, polars
for path in sorted(glob.glob(sys.argv[1])):
    for batch in polars.scan_parquet(path).collect_batches(chunk_size=200_000): pass"""
WITH_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


@job("large kernel, 200,000 × 12, 4,000 centres")
def nystrom():
    ours = rk.RidgeRegressor(rk.Kernel("gaussian", 3.0, centers=4000), alpha=0.02)
    peer = make_pipeline(Nystroem(gamma=1 / 18, n_components=4000, random_state=0), Ridge(0.02))
    X, y = waves(200_000, 0)
    return (
        f"{beside(ours, 'Nystroem', peer, X, y, *waves(20_000, 1))}; "
        f"peak {peak_bytes(lambda: ours.fit(X, y)) / 1e9:.2f} GB"
    )


@job("large default fit, 64% of kin40k", "kin40k")
@job("large default fit, 64% of elevators", "elevators")
@job("large default fit, 64% of pol", "pol")
def published(name):
    X, y, X_test, y_test = real_table(name, 0.64)
    seconds, model = timed(lambda: rk.RidgeRegressor().fit(X, y))
    return (
        f"{duration(seconds)}; test RMSE {rmse(model, X_test, y_test) / y.std():.4f} of the target's "
        f"deviation"
    )


@job("large default fit, 64% of flights")
def flights():
    frame = (
        pd.read_parquet(TABLES / "flights.parquet").dropna(subset="arr_delay").sample(frac=1, random_state=0)
    )
    frame = frame.drop(columns=["year", "arr_time", "air_time", "flight", "tailnum", "time_hour"])
    y, train = frame.pop("arr_delay").to_numpy(), round(0.64 * len(frame))
    peer = catboost().set_params(cat_features=list(frame.select_dtypes(exclude="number")))
    return beside(rk.RidgeRegressor(), "CatBoost", peer, frame[:train], y[:train], frame[train:], y[train:])


def write_parquet_files(folder, count):
    for number in range(count):
        X = np.random.default_rng(number).standard_normal((FILE_ROWS, FILE_COLUMNS))
        X[:, -1] += X[:, :-1].sum(axis=1) / 4
        pl.from_numpy(X, [*(f"x{k}" for k in range(FILE_COLUMNS - 1)), "y"]).write_parquet(
            Path(folder, f"{number:02}.parquet")
        )
    return str(Path(folder, "*.parquet"))


@job("large files, 10 GB of Parquet, 5 folds")
def files():
    with tempfile.TemporaryDirectory() as folder:
        pattern = write_parquet_files(folder, FILE_COUNT)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        options = ["--target", "y", "--basis", "linear", "--cv", "5", "--memory", "1GB"]
        command = [
            sys.executable,
            "-c",
            WITH_PEAK,
            sys.executable,
            "-m",
            "ridgekit",
            "fit",
            pattern,
            *options,
        ]
        reading = timed(lambda: subprocess.run([sys.executable, "-c", READ_ONLY, pattern], check=True))[0]
        ours, peak = timed(lambda: int(subprocess.check_output(command)))
    return f"{size / 1e9:.1f} GB: {against(ours, 'only reading', reading)}; peak {peak / 1e9:.2f} GB"


@job("large Dask array, one worker and two")
def dask_workers():
    import dask.array
    from distributed import Client, LocalCluster

    X = dask.array.random.default_rng(0).standard_normal((20_000_000, 50), chunks=(250_000, 50))
    times = []
    for workers in (1, 2):
        with (
            LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as cluster,
            Client(cluster),
        ):
            times.append(timed(lambda: rk.RidgeRegressor("linear", cv=5).fit(X, X[:, 0] + X[:, 1] ** 2))[0])
    return against(times[1], "one worker", times[0])
