"""The `pargan` command. Each module parses, calls and prints, and imports TensorFlow only after its checks pass."""

import os
import sys
import warnings

from pargan_tf.cli.failures import report_failures


def main(*command: str) -> None:
    """Run the command line with `command` before `sys.argv[1:]`, and exit with its status."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The command owns its process, unlike the library.
    warnings.filterwarnings("ignore", "Image size .* decompression bomb")  # The reader has its own limit.
    with report_failures():
        from pargan_tf.cli.application import app  # Inside the block, so that Ctrl-C during imports is handled.

        app([*command, *sys.argv[1:]], prog_name="pargan")
