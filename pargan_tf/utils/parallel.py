"""Thread pools whose memory use does not grow with the number of items."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
# `os.cpu_count` also counts the cores that a batch scheduler or a container's cpuset withholds.
CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKER_COUNT = min(CORE_COUNT, 8)
CORE_FLOPS = 30e9  # Sustained, as measured with AVX2.


def map_in_threads(
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Generator[R, None, None]:
    """Yield `function(item)` in order, with at most `workers` items in flight. Closing it joins the threads."""
    workers = workers or WORKER_COUNT
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class WeightedSemaphore:
    """Admits threads while the sum of their costs is at most `total`. A cost above `total` runs alone."""

    def __init__(self, total: int) -> None:
        self._total, self._reserved, self._condition = total, 0, threading.Condition()

    @contextmanager
    def reserve(self, cost: int) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: not self._reserved or self._reserved + cost <= self._total)
            self._reserved += cost
        try:
            yield
        finally:
            with self._condition:
                self._reserved -= cost
                self._condition.notify_all()
