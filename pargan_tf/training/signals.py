"""Stopping a run on SIGINT or SIGTERM without losing the current step."""

import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from pargan_tf.errors import TrainingAborted
from pargan_tf.utils.console import log_info


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that receives the first signal's number. A second signal raises `TrainingAborted` at once."""
    received: list[int] = []

    def handle_signal(number: int, _: object) -> None:
        if received:
            raise TrainingAborted
        received.append(number)
        log_info("Stopping after this step. Press Ctrl-C again to exit now, without saving.")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle_signal) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def run_in_worker_thread(function: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """Yield a function that calls `function` in one daemon thread and waits for the result.

    Python handles signals only in the main thread, and not while that is inside TensorFlow, which can be minutes.
    An executor's thread would delay the exit for as long.
    """
    requests: queue.SimpleQueue[Future[Any] | None] = queue.SimpleQueue()

    def serve_requests() -> None:
        while future := requests.get():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    def call() -> Any:
        requests.put(future := Future[Any]())
        return future.result()

    threading.Thread(target=serve_requests, daemon=True).start()
    try:
        yield call
    finally:
        requests.put(None)
