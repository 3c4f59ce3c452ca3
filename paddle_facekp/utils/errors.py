"""The one exception that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class FacekpError(Exception):
    """Bad input or set-up. The message is one line that names the cause and the remedy."""


def make_unknown_name_error(kind: str, name: object, known: Iterable[str]) -> FacekpError:
    """The error for a mistyped name, suggesting the nearest right one."""
    choices = list(known)
    close = get_close_matches(str(name), choices, n=1)
    hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(choices)}"
    return FacekpError(f"unknown {kind} '{name}': {hint}")
