import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest
import slow
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import ridgekit as rk
from ridgekit.linalg import threads
from ridgekit.tuning.settings import Settings

on_linux = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
shared_limit = pytest.mark.skipif(
    not threads._loaded(per_thread=False), reason="BLAS limits each thread apart"
)


def blas_counts():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def in_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(30)


@contextmanager
def fit_in_another_thread():
    started, finished = threading.Event(), threading.Event()

    def fit():
        with threads.using_threads(2):
            started.set()
            finished.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(fit)
        started.wait()
        try:
            yield
        finally:
            finished.set()


def test_overlapping_fits_leave_blas_as_they_found_it():
    X, y = slow.table(30_000, 8)
    alone = rk.RidgeRegressor("linear").fit(X, y).alpha_
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        alphas = list(
            pool.map(
                lambda jobs: rk.RidgeRegressor("linear", n_jobs=jobs).fit(X, y).alpha_, [1, 2, None, -1] * 2
            )
        )
    assert [library["num_threads"] for library in threadpool_info()] == before
    assert set(alphas) == {alone}


@shared_limit
def test_any_thread_can_limit_blas_whoever_did_so_first():
    with threadpool_limits(2):
        with fit_in_another_thread():
            assert blas_counts() == {1}
        assert blas_counts() == {2}

    def limited():
        with threadpool_limits(1):
            return blas_counts()

    rk.RidgeRegressor("linear").fit(*slow.table(30, 2))
    assert in_thread(limited) == {1}


@shared_limit
def test_a_large_call_gets_threads_only_while_no_other_fit_runs():
    with threadpool_limits(2), threads.using_threads(2):
        with threads.large_call(1e12):
            assert blas_counts() == {2}
        with fit_in_another_thread(), threads.large_call(1e12):
            assert blas_counts() == {1}


def test_threaded_searches_and_failed_fits_restore_blas():
    X, y = slow.table(100, 3)
    with threadpool_limits(2), parallel_config("threading"):
        GridSearchCV(rk.RidgeRegressor("spline"), {"alpha": [0.1, 1, 10]}, n_jobs=3).fit(X, y)
        with pytest.raises(rk.RidgekitError):
            in_thread(lambda: rk.RidgeRegressor().fit(X, y[1:]))
        assert blas_counts() == {2}


def test_a_limit_for_each_thread_reaches_the_workers(monkeypatch):
    class Mkl(threading.local):
        internal_api, num_threads = "mkl", 8

        def set_num_threads(self, count):
            self.num_threads = count

    mkl = Mkl()
    monkeypatch.setattr(threads, "_libraries", lambda scipy_loaded: [mkl])
    with fit_in_another_thread():
        with threads.using_threads(2):
            assert mkl.num_threads == 1
            assert threads.parallel_map(lambda _: mkl.num_threads, range(4)) == [1] * 4
        assert mkl.num_threads == 8


@on_linux
def test_a_fork_during_a_fit_gets_its_threads_back():
    with threadpool_limits(2), fit_in_another_thread():
        assert in_fork(blas_counts) == {2}


def fit_file(path):
    return rk.RidgeRegressor("linear").fit(path, "y").alpha_


@on_linux
def test_a_fork_refuses_to_wait_for_polars(tmp_path):
    pl.DataFrame({"x": [1.0, 2, 4], "y": [1.0, 3, 2]}).write_csv(tmp_path / "t.csv")
    fit_file(tmp_path / "t.csv")
    with pytest.raises(rk.RidgekitError, match="spawn"):
        in_fork(fit_file, tmp_path / "t.csv")


@on_linux
def test_all_cores_are_those_of_the_affinity_mask(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {5})
    assert Settings(n_jobs=-1).threads() == threads.thread_count() == 1
