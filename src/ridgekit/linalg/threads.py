"""Who gets the threads: a pool for many small blocks, and BLAS only for large single calls.

Threaded BLAS is slower on small matrices, and far slower when its spinning threads meet other work, such as
that of the second BLAS which SciPy brings. So during a fit it has one thread, except within `large_call`.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ridgekit.errors import RidgekitError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Fewer operations than this are over before threads pay.
LARGE_OPERATIONS = 2e9

_chosen: ContextVar[int | None] = ContextVar("threads", default=None)


def usable_cores() -> int:
    """A batch job or `taskset` may leave the process fewer cores than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries(scipy_loaded: bool) -> list[Any]:
    """Finding them costs milliseconds, so it is done once before SciPy is loaded and once after."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _loaded(per_thread: bool) -> list[Any]:
    return [
        one for one in _libraries("scipy.linalg" in sys.modules) if _limits_each_thread(one) == per_thread
    ]


def _limits_each_thread(library: Any) -> bool:
    """MKL and OpenBLAS on OpenMP keep a limit for each calling thread. The others have one for all."""
    api = library.internal_api
    return bool(api == "mkl" or (api == "openblas" and library.threading_layer == "openmp"))


def _limit(library: Any, count: int) -> None:
    # For OpenBLAS the public method obeys only the first thread that ever called it, and shuts out the rest.
    if library.num_threads != count:
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _SharedLimit:
    """The least that any thread asks for holds, and the last to leave restores what the first found."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked: dict[int, int] = {}  # by thread
        self._original: dict[str, int] = {}  # by library

    @property
    def asked(self) -> int | None:
        return self._asked.get(threading.get_ident())

    def unlimited(self) -> list[int]:
        with self._lock:
            return [self._original.get(one.filepath) or one.num_threads for one in _loaded(per_thread=False)]

    def ask(self, count: int | None) -> None:
        """None withdraws this thread's request."""
        with self._lock:
            if count is None:
                self._asked.pop(threading.get_ident(), None)
            else:
                self._asked[threading.get_ident()] = count
            for library in _loaded(per_thread=False):
                original = self._original.setdefault(library.filepath, library.num_threads)
                _limit(library, min(self._asked.values(), default=original))
            if not self._asked:
                self._original = {}

    def after_fork(self) -> None:
        """Only the forking thread lives on, so the others will never withdraw or unlock."""
        self._lock, asked, self._asked = threading.Lock(), self.asked, {}
        if self._original:
            self.ask(asked)


_shared = _SharedLimit()


@contextmanager
def _blas_threads(count: int) -> Iterator[None]:
    asked, own = _shared.asked, [(library, library.num_threads) for library in _loaded(per_thread=True)]
    try:
        _shared.ask(count)
        for library, _ in own:
            _limit(library, count)
        yield
    finally:
        _shared.ask(asked)
        for library, before in own:
            _limit(library, before)


def notice_scipy() -> None:
    """To be called once SciPy is loaded, so that a limit in force covers its BLAS too."""
    _shared.ask(_shared.asked)


def chosen_threads() -> int:
    """Those of the fit that is running; 1 outside a fit."""
    return _chosen.get() or 1


def thread_count() -> int:
    if chosen := _chosen.get():
        return chosen
    own: list[int] = [library.num_threads for library in _loaded(per_thread=True)]
    return min([usable_cores(), *_shared.unlimited(), *own])


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Give the block `count` threads; None stands for as many as BLAS is allowed."""
    token = _chosen.set(count or thread_count())
    try:
        with _blas_threads(1):
            yield
    finally:
        _chosen.reset(token)


def large_call(operations: float) -> AbstractContextManager[None]:
    count = chosen_threads()
    return _blas_threads(count) if count > 1 and operations > LARGE_OPERATIONS else nullcontext()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool = True
) -> list[Result]:
    """`function` of each item, in order. Jobs that are not `worthwhile` skip the pool."""
    workers = min(thread_count(), len(items)) if worthwhile and len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, initializer=_start_worker)
    with _blas_threads(1):
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A worker's own share is one thread, so that nested calls do not start pools of their own."""
    _chosen.set(1)
    for library in _loaded(per_thread=True):
        _limit(library, 1)


class _PolarsPool:
    """Its threads do not survive a fork, and the child would wait for them for ever."""

    running = lost = False

    def before_fork(self) -> None:
        with suppress(OSError):
            names = Path("/proc/self/task").glob("*/comm") if "polars" in sys.modules else ()
            self.running = self.running or any(name.read_text() == "polars-0\n" for name in names)

    def after_fork(self) -> None:
        self.lost = self.running


_polars = _PolarsPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.after_fork)
    os.register_at_fork(before=_polars.before_fork, after_in_child=_polars.after_fork)


def require_live_polars() -> None:
    if _polars.lost:
        raise RidgekitError(
            "polars, which reads tables, would hang in this process, because it was forked from one that had "
            "used polars; start workers with multiprocessing.get_context('spawn'), or with joblib"
        )
