"""The error that reknit raises for a user's mistake."""

import difflib
from collections.abc import Iterable


class ReknitError(ValueError):
    """Bad input. The message names the cause and the remedy, and never quotes a patient's data."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that suggests the known name closest to a misspelt one."""
    names = {str(candidate).casefold(): str(candidate) for candidate in known}
    close = difflib.get_close_matches(str(name).casefold(), names, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from {listing(names.values())}."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
