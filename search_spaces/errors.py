"""The error for anything that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and is shown without a traceback."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or all of them if none is near."""
    choices = list(known)
    near = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(choices)}."
