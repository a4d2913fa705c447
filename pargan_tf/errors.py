"""Exceptions that the command line reports without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class ParganError(ValueError):
    """A problem the user can fix. The command line prints it without a traceback."""


class TrainingInterrupted(KeyboardInterrupt):
    """Training saved a checkpoint and stopped on the signal `signal_number`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class TrainingAborted(KeyboardInterrupt):
    """A second signal stopped training without a checkpoint. The current step may still be running in its thread."""


def require_modules(extra: str, *names: str) -> None:
    """Raise ParganError unless the modules `names`, which the package's `extra` provides, are installed."""
    for name in names:
        if not find_spec(name):
            raise ParganError(f'This needs {name}. In the project directory, run: pip install ".[{extra}]"')


def suggest_name(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest of `choices` to `word`, or with all of them if none is close."""
    names = list(choices)
    close = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names) or '(none)'}."
