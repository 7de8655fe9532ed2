"""Who gets the threads: a pool for many small blocks, and BLAS only for large single calls.

Threaded BLAS is slower on small matrices, and far slower when its spinning threads meet other work, such as
that of the second BLAS which SciPy brings. So during a fit it has one thread, except within `large_call`.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, Literal, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Claim = tuple[Literal["fit", "call", "pool"], int]

# Fewer operations than this are over before threads pay.
LARGE_OPERATIONS = 2e9

_chosen: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _libraries(scipy_loaded: bool) -> list[Any]:
    """Finding them costs milliseconds, so it is done once before SciPy is loaded and once after."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Blas:
    """Its thread count is global, so overlapping claims are settled here, and the last one restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._claims: list[Claim] = []
        self._original: dict[str, int] = {}
        self._current: dict[str, int] = {}

    def allowed(self) -> int:
        with self._lock:
            counts = self._original.values() or [library.num_threads for library in self._loaded()]
            return min(counts) if counts else os.cpu_count() or 1

    @contextmanager
    def claimed(self, claim: Claim) -> Iterator[None]:
        self.settle(lambda: self._claims.append(claim))
        try:
            yield
        finally:
            self.settle(lambda: self._claims.remove(claim))

    def settle(self, change: Callable[[], None] = lambda: None) -> None:
        with self._lock:
            change()
            pooled = any(kind == "pool" for kind, _ in self._claims)
            count = 1 if pooled else max((count for _, count in self._claims), default=None)
            for library in self._loaded():
                if library.filepath not in self._original:
                    self._original[library.filepath] = library.num_threads
                wanted = count or self._original[library.filepath]
                if wanted != self._current.get(library.filepath, self._original[library.filepath]):
                    library.set_num_threads(wanted)
                    self._current[library.filepath] = wanted
            if not self._claims:
                self._original, self._current = {}, {}

    @staticmethod
    def _loaded() -> list[Any]:
        return _libraries("scipy.linalg" in sys.modules)


_blas = _Blas()
notice_scipy = _blas.settle
"""To be called once SciPy is loaded, so that a claim in force covers its BLAS too."""


def chosen_threads() -> int:
    """Those of the fit that is running; 1 outside a fit."""
    return _chosen.get() or 1


def thread_count() -> int:
    return _chosen.get() or _blas.allowed()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Give the block `count` threads; None stands for as many as BLAS is allowed."""
    token = _chosen.set(count or thread_count())
    try:
        with _blas.claimed(("fit", 1)):
            yield
    finally:
        _chosen.reset(token)


def large_call(operations: float) -> AbstractContextManager[None]:
    count = chosen_threads()
    return _blas.claimed(("call", count)) if count > 1 and operations > LARGE_OPERATIONS else nullcontext()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool = True
) -> list[Result]:
    """`function` of each item, in order. Jobs that are not `worthwhile` skip the pool."""
    workers = min(thread_count(), len(items)) if worthwhile and len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    # A worker's own share is one thread, so that nested calls do not start pools of their own.
    pool = ThreadPoolExecutor(workers, initializer=_chosen.set, initargs=(1,))
    with _blas.claimed(("pool", 1)):
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
