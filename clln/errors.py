"""The errors that users meet. Each message gives the place, the value and the remedy."""

import difflib
from collections.abc import Iterable, Sequence


class CllnError(Exception):
    """The base of this package's errors. The command line prints one as a single line."""


class InputError(CllnError, ValueError):
    """An argument or a file is not valid."""


class ConvergenceError(CllnError, RuntimeError):
    """The solver found no operating point."""


class StoreError(CllnError, OSError):
    """A result cannot be written or read."""


class ExistsError(StoreError, FileExistsError):
    """Writing would replace a stored result."""


def remedy_for(value: object, choices: Iterable[str]) -> str:
    names = list(choices)
    close = difflib.get_close_matches(str(value).lower(), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from {', '.join(names)}."


def listed(items: Sequence[object], most: int = 6) -> str:
    """`5`, `5 and 9`, or `1, 2, 3, 4, 5, 6 and 40 more`."""
    words = [repr(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
