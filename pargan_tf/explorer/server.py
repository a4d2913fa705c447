"""Running the explorer as a local server."""

import os
import signal
import socket
import tempfile
import time
from pathlib import Path

import numpy as np

from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.utils.console import log_info

_STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


def check_port(port: int) -> None:
    """Raise ParganError unless a server can listen on `port` of 127.0.0.1."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ParganError(f"Cannot use port {port}: {reason}. Give another --port, or none for a free one.") from None


def run_server(model: BaseTranslator, port: int | None, open_browser: bool) -> None:
    """Serve the explorer on 127.0.0.1 until a termination signal arrives, then delete all uploads and results.

    This sets the process's signal handlers and Gradio's environment variables.

    Args:
        model: The translator.
        port: The TCP port, or None for the first free port from 7860.
        open_browser: Whether to open the page in the default browser.
    """
    if model.capabilities.fixed_size:
        raise ParganError("The explorer needs a model that takes any size. Export it without --size.")
    model.translate(np.zeros((16, 16, 3), np.uint8))  # Trace now, so that the first preview is not delayed.
    received_signals: list[int] = []
    for number in (getattr(signal, name) for name in _STOP_SIGNAL_NAMES if hasattr(signal, name)):
        # The handler does not raise, so a second signal cannot interrupt the deletion. nohup ignores SIGHUP.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: received_signals.append(received))
    with tempfile.TemporaryDirectory(prefix="pargan-explorer-") as directory:
        os.environ.update(GRADIO_TEMP_DIR=directory, GRADIO_ANALYTICS_ENABLED="False")
        from pargan_tf.explorer.app import build_page, launch_page  # Gradio reads both variables on import.

        page = build_page(model, Path(directory))
        address = launch_page(page, port, open_browser)
        log_info(f"The explorer is at {address}. Ctrl-C stops it.")
        while not received_signals:
            time.sleep(0.1)
        page.close(verbose=False)
