"""A thread pool that takes over BLAS's threads: on small blocks it beats threaded BLAS."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_chosen: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _blas(scipy_loaded: bool) -> Any:
    """One controller is reused, as making it costs milliseconds. SciPy brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """BLAS's thread count is global, so overlapping holds restore it once, when the last one ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holds: list[int] = []
        self._original: dict[Any, int] = {}

    def allowed(self) -> int:
        with self._lock:
            counts = list(self._original.values()) or [library.num_threads for library in self._libraries()]
        return min(counts, default=os.cpu_count() or 1)

    @contextmanager
    def at(self, count: int) -> Iterator[None]:
        with self._lock:
            known = {library.filepath for library in self._original}
            self._original |= {lib: lib.num_threads for lib in self._libraries() if lib.filepath not in known}
            self._holds.append(count)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._holds.remove(count)
                self._apply()

    def _apply(self) -> None:
        for library, original in self._original.items():
            library.set_num_threads(min(self._holds, default=original))
        if not self._holds:
            self._original = {}

    @staticmethod
    def _libraries() -> list[Any]:
        return list(_blas("scipy.linalg" in sys.modules).lib_controllers)


_hold = _BlasHold()


def thread_count() -> int:
    return _chosen.get() or _hold.allowed()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Run the block on `count` threads; None leaves it to what BLAS is allowed."""
    if count is None:
        yield
        return
    token = _chosen.set(count)
    try:
        with _hold.at(count):
            yield
    finally:
        _chosen.reset(token)


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool = True
) -> list[Result]:
    """`function` of each item, in order, with BLAS held to one thread meanwhile. Small jobs skip the pool."""
    workers = min(thread_count(), len(items)) if worthwhile and len(items) > 1 else 1
    if workers == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    # A worker's own share is one thread, so that nested calls do not start pools of their own.
    pool = ThreadPoolExecutor(workers, initializer=_chosen.set, initargs=(1,))
    with _hold.at(1):
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
