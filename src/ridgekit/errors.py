"""The errors that a user can cause and mend. Each message is one line: the cause, then the remedy."""

import difflib
from collections.abc import Iterable

NAMES_SHOWN = 8


class RidgekitError(ValueError):
    """Something about the input or the settings that the caller has to change."""


class TooLargeError(RidgekitError):
    """A request that does not fit the memory budget or a stated limit."""


class ModelFileError(RidgekitError):
    """A model file that is damaged, too new or not a model."""


class ConvergenceError(RidgekitError):
    """An iterative solver diverged or stopped short of the solution."""


class RidgekitWarning(UserWarning):
    """Something in the rows that deserves a second look. The command line prints it as a notice."""


class ConvergenceWarning(UserWarning):
    """Gradient descent took the steps that it was given, and they did not reach the minimum."""


def listed(names: Iterable[object]) -> str:
    """The first few names, quoted, and a count of the rest."""
    quoted = [repr(name) for name in names]
    rest = len(quoted) - NAMES_SHOWN
    return ", ".join(quoted[:NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def unknown(kind: str, name: object, known: Iterable[object]) -> RidgekitError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    known = list(known)
    folded = {str(other).casefold(): other for other in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    remedy = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"choose from {listed(known)}"
    return RidgekitError(f"there is no {kind} {name!r}; {remedy}")
