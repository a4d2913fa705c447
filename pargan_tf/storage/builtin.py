"""The names of the models that are code, and so have no files."""

from os import PathLike, fspath

from pargan_tf.errors import ParganError

BUILTIN_NIGHT = "builtin:night"


def is_builtin(location: str | PathLike) -> bool:
    """Whether `location` is `builtin:night`. Any other `builtin:NAME` raises ParganError."""
    if (text := fspath(location)).startswith("builtin:") and text != BUILTIN_NIGHT:
        raise ParganError(f"There is no model {text}. The built-in model is {BUILTIN_NIGHT}.")
    return text == BUILTIN_NIGHT
