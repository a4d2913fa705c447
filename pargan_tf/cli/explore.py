"""`pargan explore`."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

import pargan_tf
from pargan_tf.cli.options import ModelPath
from pargan_tf.errors import ParganError


def explore(
    model: ModelPath,
    port: Annotated[int | None, Option(min=1, max=65535, help="Default: the first free port from 7860.")] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Adjust the parameters on your own photos, in a local web page."""
    if not find_spec("gradio"):
        raise ParganError('The explorer needs Gradio. In the project directory, run: pip install ".[explore]"')
    from pargan_tf.explorer.server import check_port, run_server

    if port:
        check_port(port)
    run_server(pargan_tf.load(model), port, browser)
