"""One line and an exit status for errors, out-of-memory failures and Ctrl-C. It imports no third-party package."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from pargan_tf.errors import ParganError, TrainingAborted, TrainingInterrupted

_INTERRUPTED_MESSAGE = "Interrupted."
_INTERRUPTED_STATUS = 128 + signal.SIGINT
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def report_failures() -> Iterator[None]:
    """Turn the block's expected failures into SystemExit. Any other exception is a bug and keeps its traceback."""
    try:
        with _handle_sigint():
            yield
    except KeyboardInterrupt as interrupt:
        exit_interrupted(interrupt)
    except Exception as error:
        if (message := _describe_error(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)


def exit_interrupted(interrupt: KeyboardInterrupt) -> NoReturn:
    """Exit with 128 plus the signal number. Training has already reported where it saved."""
    if isinstance(interrupt, TrainingInterrupted):
        sys.exit(128 + interrupt.signal_number)
    if isinstance(interrupt, TrainingAborted):  # Finalization could crash the running step.
        _exit_immediately(2)
    print(_INTERRUPTED_MESSAGE, file=sys.stderr)
    sys.exit(_INTERRUPTED_STATUS)


def _describe_error(error: Exception) -> str | None:
    if isinstance(error, ParganError | OSError):
        return str(error)
    # By name, because importing TensorFlow takes seconds. It raises this type for a full disk too.
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        if "No space left on device" in str(error):
            return "No space left on device."
        return "Out of memory. Use smaller images or a smaller --size; in training, also a smaller batch_size."
    return None


@contextmanager
def _handle_sigint() -> Iterator[None]:
    """The first Ctrl-C unwinds the stack, so that partial files are removed. The second exits immediately."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted, previous_hook = False, sys.unraisablehook
    stderr_descriptor = os.dup(2)  # Descriptor 2 is redirected while TensorFlow is imported.

    def handle_signal(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        if interrupted or _is_importing(frame):
            _exit_immediately(stderr_descriptor)
        interrupted = True
        raise KeyboardInterrupt

    def handle_unraisable(event: Any) -> None:
        if isinstance(event.exc_value, KeyboardInterrupt):  # Raised in a finalizer, where it would be ignored.
            _exit_immediately(stderr_descriptor)
        previous_hook(event)

    signal.signal(signal.SIGINT, handle_signal)
    sys.unraisablehook = handle_unraisable
    try:
        yield
    except Exception:
        if interrupted:  # A library wrapped the interrupt in an exception of its own.
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = previous_hook
        os.close(stderr_descriptor)


def _is_importing(frame: FrameType | None) -> bool:
    """Extension modules swallow an exception raised during their import, or abort the process."""
    return any(caller.f_code.co_name == "_find_and_load" for caller, _ in traceback.walk_stack(frame))


def _exit_immediately(stderr_descriptor: int) -> NoReturn:
    prefix = _SHOW_CURSOR if os.isatty(stderr_descriptor) else ""  # A progress bar hides the cursor.
    os.write(stderr_descriptor, f"{prefix}{_INTERRUPTED_MESSAGE}\n".encode())
    os._exit(_INTERRUPTED_STATUS)
